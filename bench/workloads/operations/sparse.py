"""Sparse algebra and products."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.workloads.operations.basic import Operation, ToArray
from plait.sparse import Matmul, NamedFormats, Tensor, matmul, sddmm, softmax


def sparse_matrix(array: ToArray, count: int, random: np.random.Generator) -> Tensor:
    places = array(random.integers(count, size=(4 * count, 2), dtype=np.int32))
    values = array(random.random(4 * count, np.float32))
    return Tensor.from_coo(places, values, (count, count)).convert(NamedFormats.CSR)


def sparse_operations(array: ToArray, count: int, seed: int) -> dict[str, Operation]:
    random = np.random.default_rng(seed)
    a, b = (sparse_matrix(array, count, random) for _ in range(2))
    x, picked = array(random.random((count, 8), np.float32)), random.integers(count, size=8)
    pairs = Tensor.from_package(array(np.tile(np.array([0, 1, 2, 0], np.float32), (count, 2))))

    def stored(tensor: Tensor) -> Sequence[Any]:
        return tensor.pos(1), tensor.crd(1), tensor.val

    def planned() -> Sequence[Any]:
        """Threads may not share a `Matmul`, so each call makes its own."""
        with Matmul(a, b) as plan:
            return [plan.execute().val for _ in range(2)]

    return {
        "a + a.T": lambda: stored(a + a.T),
        "a * b": lambda: stored(a * b),
        "a * dense": lambda: [(a * x[:, 0]).val],
        "abs(a) / 2": lambda: [(abs(a) / 2).val],
        "sum": lambda: [a.sum(axis=0)],
        "diagonal": lambda: [a.diagonal()],
        "tril": lambda: stored(a.tril()),
        "indexing": lambda: stored(a[picked, 1:]),
        "coordinates": a.coordinates,
        "convert, structured": lambda: [pairs.convert(NamedFormats.Structured(2, 4)).val],
        "rmatmat": lambda: [a.rmatmat(x)],
        "SpGEMM": lambda: stored(a @ b),
        "SpGEMM, masked": lambda: stored(matmul(a, a, mask=a, semiring="min_plus")),
        "SpGEMM, planned": planned,
        "sddmm": lambda: [sddmm(a, x, x)],
        "softmax": lambda: [softmax(a.with_values(a.val)).val],
    }
