"""The basic operations of each subject."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import plait
from plait.sparse import NamedFormats, Tensor

Operation = Callable[[], Sequence[Any]]
ToArray = Callable[[NDArray[Any]], Any]


def basic_operations(array: ToArray, count: int, seed: int) -> dict[str, Operation]:
    """Each call works on about `count` rows and gives its arrays. `array` picks their device."""
    random = np.random.default_rng(seed)
    side = round((4 * count) ** (1 / 3))
    cloud = random.random((count, 3), np.float32) * side
    points, rows = array(cloud), array(cloud.astype(np.int32))
    cells, offsets = plait.voxelize(points, 1).coordinates, plait.kernel_offsets(3, 3)
    table = plait.query_sorted_index_with_offsets(cells, cells, offsets)
    plan, keys = plait.ConvPlan(table, len(cells)), plait.curve_keys(rows, 16)
    features, weights, events, landmarks = (
        array(random.random(shape, np.float32))
        for shape in ((len(cells), 16), (27, 16, 16), (count, 16), (64, 16))
    )
    layout = plait.train_som(landmarks, (8, 8), epochs=0).layout
    places = array(random.integers(count, size=(4 * count, 2), dtype=np.int32))
    values = array(random.random(4 * count, np.float32))
    csr = Tensor.from_coo(places, values, (count, count)).convert(NamedFormats.CSR)
    index = plait.KnnIndex(landmarks)

    def stored(tensor: Tensor) -> Sequence[Any]:
        return tensor.crd(1), tensor.val

    def planned() -> Sequence[Any]:
        return [plait.sparse_conv(features, weights, plait.ConvPlan(table, len(cells)))]

    return {
        "voxelize": lambda: plait.voxelize(points, 1, features=points)[:4],
        "sort": lambda: [plait.arg_sort_coordinates(rows)],
        "unique": lambda: plait.unique_coordinates(cells),
        "downsample": lambda: plait.downsample(rows, 2)[:2],
        "window_outputs": lambda: plait.window_outputs(cells, 3, 2)[:1],
        "kernel map": lambda: [plait.query_sorted_index_with_offsets(cells, cells, offsets)],
        "curve_keys": lambda: [plait.curve_keys(rows, 16)],
        "curve_coordinates": lambda: [plait.curve_coordinates(keys, 3, 16)],
        "permute": lambda: [plait.permute(events, (1, 0))],
        "knn, 3-D graph": lambda: plait.knn(points, points, 8, algorithm="spatial"),
        "knn, insertion": lambda: plait.knn(events, landmarks, 8, algorithm="insertion"),
        "knn, bitonic": lambda: plait.knn(events, landmarks, 8, algorithm="bitonic"),
        "knn, filter": lambda: plait.knn(events, landmarks, 8, algorithm="filter"),
        "KnnIndex.radius": lambda: index.radius(events, 1.5, 8),
        "train_som": lambda: plait.train_som(events, (3, 3), epochs=1),
        "embedsom": lambda: [plait.embedsom(events, landmarks, layout)],
        "from_coo": lambda: stored(Tensor.from_coo(places, values, (count, count))),
        "convert": lambda: stored(csr.convert(NamedFormats.CSC)),
        "matmul": lambda: [csr @ events],
        "ConvPlan, sparse_conv": planned,
        "input gradient": lambda: [plait.sparse_conv_input_grad(features, weights, plan)],
        "weight gradient": lambda: [plait.sparse_conv_weight_grad(features, features, plan)],
    }
