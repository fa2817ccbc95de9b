"""Sparse algebra and SpGEMM on matrices that no other benchmark has, beside an ordinary matrix.

A row's rival is the ordinary matrix's time, scaled to the same work. Under 0.5x is a cliff.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from bench.harness import Bench, Row
from bench.subjects.cliffs import Case, compared, host
from plait.sparse import NamedFormats, Tensor, matmul, sddmm, softmax

Matrix = Any  # SciPy's CSR


def matrix_of(rows: Any, columns: Any, shape: tuple[int, int]) -> Matrix:
    """Its values are small and whole, so that every sum is exact."""
    matrix = sp.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)
    matrix.data[:] = 1
    return matrix


def drawn(shape: tuple[int, int], count: int) -> Matrix:
    random = np.random.default_rng(count)
    return matrix_of(
        random.integers(shape[0], size=count), random.integers(shape[1], size=count), shape
    )


def tensor_of(bench: Bench, matrix: Matrix) -> Tensor:
    index_type = np.int32 if max(matrix.shape) < 2**31 else np.int64
    pos, crd = ({1: bench.array(x.astype(index_type))} for x in (matrix.indptr, matrix.indices))
    view = Tensor.from_levels(NamedFormats.CSR, matrix.shape, pos, crd, bench.array(matrix.data))
    return view.clone()


def shapes(count: int) -> Iterator[tuple[str, Matrix]]:
    side = count // 4
    yield "even rows", drawn((side, side), count)
    half = np.arange(count // 2)
    full = drawn((side, len(half)), len(half)) + matrix_of(half * 0, half, (side, len(half)))
    yield "a full row", full.sign()
    yield "a full column", full.sign().T.tocsr()
    yield "rows of 400", drawn((count // 400, side), count)
    yield "16 rows", drawn((16, count), count)
    yield "16 columns", drawn((count, 16), count)


def algebra(bench: Bench, matrix: Matrix) -> dict[str, tuple[Callable[[], Any], float]]:
    """Each operation, with the sum of the values that it should give."""
    a, count = tensor_of(bench, matrix), matrix.nnz
    x, y = (bench.array(np.ones((extent, 8), np.float32)) for extent in matrix.shape)
    rows, columns = (bench.array(np.random.default_rng(0).permutation(n)) for n in matrix.shape)
    return {
        "a + a": (lambda: a + a, 2 * count),
        "a * dense": (lambda: a * x[:, :1], count),
        "sum of rows": (partial(a.sum, 1), count),
        "sum of columns": (partial(a.sum, 0), count),
        "tril": (a.tril, sp.tril(matrix).nnz),
        "a[rows]": (lambda: a[rows], count),
        "a[:, columns]": (lambda: a[:, columns], count),
        "softmax": (partial(softmax, a), int(np.count_nonzero(np.diff(matrix.indptr)))),
        "sddmm": (partial(sddmm, a, x, y), 8 * count),
    }


def has_total(total: float, answer: Any) -> bool:
    values = host(answer.val if isinstance(answer, Tensor) else answer)
    return bool(np.isclose(values.sum(dtype=np.float64), total, rtol=1e-4))


def algebra_rows(bench: Bench, count: int) -> Iterator[Row]:
    cases: dict[str, list[Case]] = {}
    for name, matrix in shapes(count):
        for operation, (call, total) in algebra(bench, matrix).items():
            case = Case(name, matrix.nnz, call, partial(has_total, total))
            cases.setdefault(operation, []).append(case)
    for operation, alike in cases.items():
        yield from compared(bench, operation, alike)


def product_rows(bench: Bench, side: int) -> Iterator[Row]:
    """The work of a product is its terms."""

    def case(name: str, a: Matrix, b: Matrix) -> Case:
        terms = int(np.diff(b.indptr)[a.indices].sum())
        call = partial(matmul, tensor_of(bench, a), tensor_of(bench, b))
        return Case(name, terms, call, partial(has_total, terms))

    even, tall, nodes = drawn((side, side), 4 * side), drawn((side, 16), 4 * side), np.arange(side)
    products = [
        case("even rows", even, even),
        case("4 full rows", sp.csr_array(np.ones((4, side), np.float32)), even),
        case("Gram of 16", tall.T.tocsr(), tall),
        case("2^40 columns", even, drawn((side, 2**40), 4 * side)),
        case("rows of 200", drawn((side // 50, side), 4 * side), even),
    ]
    yield from compared(bench, "SpGEMM", products)

    def triangles(name: str, graph: Matrix, total: int) -> Case:
        a = tensor_of(bench, graph)
        return Case(name, graph.nnz, partial(matmul, a, a, mask=a), partial(has_total, total))

    rim = nodes[1:]
    wheel = matrix_of(np.r_[rim * 0, rim], np.r_[rim, np.roll(rim, 1)], (side, side))
    graphs = [
        triangles("even rows", even, int(((even @ even) * even).sum())),
        triangles("a wheel", wheel + wheel.T, 6 * len(rim)),
    ]
    yield from compared(bench, "SpGEMM, masked", graphs)


def run(bench: Bench) -> Iterator[Row]:
    count = 1 << (22 if bench.cuda else 19)
    parts = {"algebra": algebra_rows(bench, count), "products": product_rows(bench, count // 4)}
    for name in filter(bench.only.search, parts):
        yield from parts[name]
