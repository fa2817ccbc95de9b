"""Random tensors in random formats, each beside the dense arrays that say what it holds."""

import random as randoms
from typing import NamedTuple

import numpy as np
from sparse_reference import build, layout, random_format_of_any_kind

from plait.sparse import NamedFormats as N
from plait.sparse import Tensor

DTYPES = ["float16", "float32", "float64", "complex64", "complex128", "int32", "int64"]


class Case(NamedTuple):
    tensor: Tensor
    dense: np.ndarray
    present: np.ndarray  # where the entries are, which an explicit zero is too


def entries_of(dense, present):
    return {tuple(at.tolist()): dense[tuple(at)].item() for at in np.argwhere(present)}


def is_padded(tensor_format):
    last = list(tensor_format.levels.values())[-1]
    return (last[0] if isinstance(last, tuple) else last).name not in ("COMPRESSED", "SINGLETON")


class Cases:
    """A seeded source of cases. Values are small whole numbers, so all arithmetic is exact."""

    def __init__(self, on, seed):
        self.on, self.random, self.numbers = on, randoms.Random(seed), np.random.default_rng(seed)

    def shapes(self, count, ranks=(1, 2, 2, 2, 3, 3, 4)):
        for _ in range(count if self.on.device == "cpu" else count // 3):
            rank = self.random.choice(ranks)
            yield tuple(
                self.random.choice([0] + [1, 2, 3, 4, 5, 9 - rank] * 5) for _ in range(rank)
            )

    def values(self, shape, dtype=None):
        dtype = dtype or self.random.choice(DTYPES)
        values = self.numbers.integers(-3, 4, shape)
        if "complex" in dtype:
            values = values + 1j * self.numbers.integers(-3, 4, shape)
        return np.asarray(values).astype(dtype)

    def format(self, rank):
        if rank == 2 and self.random.random() < 0.4:  # the levels that have steps of their own
            return self.random.choice([N.CSR, N.CSC])
        return random_format_of_any_kind(self.random, rank)

    def case(self, shape, dtype=None):
        while True:
            tensor_format = self.format(len(shape))
            density = self.random.choice([0, 0.1, 0.4, 0.4, 0.7, 1])
            present = self.numbers.random(shape[self.random.random() < 0.3 :]) < density
            present = np.broadcast_to(present, shape)
            dense = self.values(shape, dtype)
            dense[~present] = 0
            if is_padded(tensor_format):
                present = dense != 0
            if build(tensor_format, shape, entries_of(dense, present)) is not None:
                break
        coo = Tensor.from_coo(self.on(np.argwhere(present)), self.on(dense[present]), shape)
        index_type = self.random.choice(["int32", "int32", "int64"])
        return Case(coo.convert(tensor_format, index_type), dense, present)


def expect(on, compute, tensor_format, dense, present):
    """Checks that compute() has just the arrays that the format's rules give for these entries."""
    if is_padded(tensor_format) and "STRUCTURED" in str(tensor_format):
        present = dense != 0  # a zero takes no slot there
    arrays = build(tensor_format, dense.shape, entries_of(dense, present))
    story = f"{tensor_format}, {dense.shape}"
    if arrays is None:
        with np.testing.assert_raises_regex(ValueError, "equal counts|has too many|lies before"):
            compute()
        return
    result = compute()
    assert (result.tensor_format, result.shape) == (tensor_format, dense.shape), story
    assert result.dtype == dense.dtype.name, story
    assert layout(on, result) == arrays, story
