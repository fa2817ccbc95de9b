"""Further searches and permutations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import plait
from bench.workloads.operations.basic import Operation, ToArray
from plait.cytometry import logicle


def searches(array: ToArray, count: int, seed: int) -> dict[str, Operation]:
    random = np.random.default_rng(seed)
    points, rows, few = (
        array(random.random(shape, np.float32)) for shape in ((count, 3), (count, 16), (32, 16))
    )
    halves = array(random.random((count, 16)).astype(np.float16))
    allowed, index = array(np.arange(32) % 3 > 0), plait.KnnIndex(few, metric="cosine")
    radius = count ** (-1 / 3)

    def added() -> Sequence[Any]:
        grown = plait.KnnIndex(few)
        grown.add(few)
        return grown.query(rows, 4)

    return {
        "knn, cosine": lambda: index.query(rows, 4),
        "knn, inner product": lambda: plait.knn(rows, few, 4, metric="inner_product"),
        "knn, float16": lambda: plait.knn(halves, halves[:16], 4),
        "knn, allowed": lambda: plait.knn(rows, few, 4, allowed=allowed),
        "KnnIndex.add": added,
        "radius_graph": lambda: plait.radius_graph(points, points, radius),
        "KnnIndex.radius_graph": lambda: index.radius_graph(rows, 0.2),
        "farthest_points": lambda: plait.farthest_points(points, 8),
        "kmeans": lambda: plait.kmeans(rows, 3, iterations=2)[:2],
        "metacluster": lambda: [plait.metacluster(few, 4)],
        "logicle": lambda: [logicle(points)],
    }


def permutations(array: ToArray, count: int, seed: int) -> dict[str, Operation]:
    random = np.random.default_rng(seed)
    a, old = array(random.random((count, 16), np.float32)), array(np.ones((16, count), np.float32))
    pixels = array(random.integers(256, size=(count, 16), dtype=np.uint8))
    return {
        "permute, beta": lambda: [
            plait.permute(a, (1, 0), beta=0.5, out=plait.permute(old, (0, 1)))
        ],
        "permute, uint8": lambda: [plait.permute(pixels, (1, 0), dtype="float32")],
    }
