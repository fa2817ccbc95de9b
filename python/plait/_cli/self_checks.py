"""One small operation of each subject, checked against NumPy, for `plait doctor`.

A check takes `place`, which puts a NumPy array on the device to try, and returns whether the
answer was right. Inputs are small whole numbers, so that sums are exact in any order.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import plait
from plait._network_file import Operand, network_file
from plait.sparse import NamedFormats, Tensor

Place = Callable[[NDArray[Any]], Any]

_DLPACK_CPU = 1
# A convolution of size and stride 2 along one axis, with a bias and a ReLU.
_GRAPH = """input axes=1 duplicates=1
features channels=8 dtype=float32
downsample from=0 stride=2
map sources=0 targets=1 offsets=0,1
operand shape=2,8,16
operand shape=16
conv in=0 map=0 channels=16 weight=0 bias=1
activation in=1 function=relu
result node=2"""


def _whole_numbers(below: int, shape: tuple[int, ...], dtype: Any = np.float32) -> NDArray[Any]:
    return np.random.default_rng(shape).integers(below, size=shape).astype(dtype)


def _same(found: Any, wanted: NDArray[Any]) -> bool:
    return np.array_equal(np.asarray(found), wanted)


def _coordinate_sort(place: Place) -> bool:
    rows = _whole_numbers(30, (5000, 3), np.int32)
    return _same(plait.arg_sort_coordinates(place(rows)), np.lexsort(rows.T[::-1]))


def _kernel_map(place: Place) -> bool:
    cells = np.unique(_whole_numbers(8, (200, 3), np.int32), axis=0)
    offsets = plait.kernel_offsets(3, 3)
    hits = ((offsets[:, None] + cells)[:, :, None] == cells).all(axis=3)
    found = plait.query_sorted_index_with_offsets(place(cells), place(cells), offsets)
    return _same(found, np.where(hits.any(axis=2), hits.argmax(axis=2), -1))


def _convolution(place: Place) -> bool:
    kernel_map = _whole_numbers(101, (27, 150), np.int32) - 1
    features, weights = _whole_numbers(2, (100, 32)), _whole_numbers(2, (27, 32, 64))
    wanted = (np.pad(features, ((0, 1), (0, 0)))[kernel_map] @ weights).sum(axis=0)
    plan = plait.ConvPlan(place(kernel_map), len(features))
    return all(
        _same(
            plait.sparse_conv(place(features.astype(dtype)), place(weights.astype(dtype)), plan),
            wanted,
        )
        for dtype in (np.float32, np.float16)
    )


def _network(place: Place) -> bool:
    features, weights = _whole_numbers(3, (100, 8)), _whole_numbers(3, (2, 8, 16))
    bias = -_whole_numbers(20, (16,))
    operands = [Operand(None, "float32", array.shape, array.tobytes()) for array in (weights, bias)]
    content = network_file(_GRAPH, operands, {"stride": [1], "returns": [0]})
    rows = place(features[::-1].copy())
    kind, number = rows.__dlpack_device__()
    network = plait.Network(content, "cpu" if kind == _DLPACK_CPU else number)
    found = network(rows, place(np.arange(99, -1, -1)[:, None])).features
    return _same(found, np.maximum(features.reshape(50, 16) @ weights.reshape(16, 16) + bias, 0))


def _neighbors(place: Place) -> bool:
    # Each algorithm has kernels of its own. The spatial one is for few dimensions.
    for algorithm, columns in {"insertion": 8, "bitonic": 8, "filter": 32, "spatial": 3}.items():
        queries, references = (_whole_numbers(20, (rows, columns)) for rows in (70, 600))
        squares = ((queries[:, None] - references) ** 2).sum(axis=2)
        options: dict[str, Any] = {"algorithm": algorithm}
        found = plait.knn(place(queries), place(references), 5, **options)
        if not _same(found.indices, squares.argsort(axis=1, kind="stable")[:, :5]):
            return False
    return True


def _embedsom(place: Place) -> bool:
    # Where the layout is the landmarks' own plane, a point is embedded at its own position.
    grid = np.indices((6, 6)).reshape(2, -1).T.astype(np.float32, order="C")
    points = 1 + _whole_numbers(300, (100, 2)) / np.float32(100)
    found = plait.embedsom(place(points), place(grid), place(grid))
    return np.allclose(np.asarray(found), points, atol=0.05)


def _curves(place: Place) -> bool:
    # Hilbert's curve visits every cell of a cube, a step at a time.
    keys = np.arange(8**3, dtype=np.int64)
    cells = np.asarray(plait.curve_coordinates(place(keys), 3, 3))
    steps = abs(np.diff(cells, axis=0)).sum(axis=1)
    return bool((steps == 1).all()) and _same(plait.curve_keys(place(cells), 3), keys)


def _permutation(place: Place) -> bool:
    values = _whole_numbers(1000, (33, 20, 70))
    return _same(plait.permute(place(values), (2, 0, 1)), values.transpose(2, 0, 1))


def _matrix(place: Place) -> tuple[Tensor, NDArray[Any]]:
    # The matrix has over 1,025 columns, so that a GPU takes its transpose for wide matrices.
    shape = (300, 2000)
    entries = np.stack(np.divmod(_whole_numbers(300 * 2000, (8000,), np.int32), 2000), axis=1)
    values = 1 + _whole_numbers(9, (len(entries),))
    dense = np.zeros(shape, np.float32)
    np.add.at(dense, (entries[:, 0], entries[:, 1]), values)
    return Tensor.from_coo(place(entries), place(values), shape).convert(NamedFormats.CSR), dense


def _sparse_conversion(place: Place) -> bool:
    csr, dense = _matrix(place)
    csc = csr.convert(NamedFormats.CSC)
    columns, rows = dense.T.nonzero()
    return (
        _same(csc.pos(1), np.searchsorted(columns, np.arange(dense.shape[1] + 1)))
        and _same(csc.crd(1), rows)
        and _same(csc.val, dense[rows, columns])
    )


def _sparse_product(place: Place) -> bool:
    csr, dense = _matrix(place)
    other = _whole_numbers(9, (dense.shape[1], 8))
    return _same(csr @ place(other), dense @ other)


CHECKS: dict[str, Callable[[Place], bool]] = {
    "coordinate sort": _coordinate_sort,
    "kernel map": _kernel_map,
    "convolution": _convolution,
    "network": _network,
    "neighbours": _neighbors,
    "EmbedSOM": _embedsom,
    "curves": _curves,
    "permutation": _permutation,
    "sparse conversion": _sparse_conversion,
    "sparse product": _sparse_product,
}
