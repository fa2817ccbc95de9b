"""Everyday algebra on CSR, beside SciPy on a CPU and CuPy on a GPU."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from bench.harness import Bench, Call, Rival, Row
from bench.workloads.matrices import SPARSE
from plait.sparse import NamedFormats, Tensor

# A function of a matrix, a vector of factors and a vector of distinct subscripts in random order.
Operation = Callable[[Any, Any, Any], Any]


def triangle(a: Any) -> Any:
    if isinstance(a, Tensor):
        return a.tril()
    module = "scipy.sparse" if scipy.sparse.issparse(a) else "cupyx.scipy.sparse"
    return importlib.import_module(module).tril(a, format="csr")


def times(a: Any, b: Any) -> Any:
    return a * b if isinstance(a, Tensor) else a.multiply(b)


OPERATIONS: dict[str, Operation] = {
    "a + a.T": lambda a, d, picks: a + a.T,
    "a * a.T": lambda a, d, picks: times(a, a.T),
    "2 * a": lambda a, d, picks: 2 * a,
    "a * column": lambda a, d, picks: times(a, d[:, None]),
    "sum": lambda a, d, picks: a.sum(),
    "sum of each row": lambda a, d, picks: a.sum(1),
    "sum of each column": lambda a, d, picks: a.sum(0),
    "diagonal": lambda a, d, picks: a.diagonal(),
    "tril": lambda a, d, picks: triangle(a),
    "a[:n/2, n/4:]": lambda a, d, picks: a[: len(d) // 2, len(d) // 4 :],
    "a[:, ::2]": lambda a, d, picks: a[:, ::2],
    "a[rows]": lambda a, d, picks: a[picks],
    "a[:, columns]": lambda a, d, picks: a[:, picks],
}


def on_host(result: Any) -> Any:
    """Any library's result as a SciPy matrix or a flat NumPy array."""
    if isinstance(result, Tensor):
        result = result.to("cpu").to_package("scipy")
    result = result.get() if hasattr(result, "get") else result
    if scipy.sparse.issparse(result):
        return scipy.sparse.csr_array(result)
    return np.ravel(result.cpu() if hasattr(result, "cpu") else result)


def agrees(expected: Any, result: Any) -> bool:
    found = on_host(result)
    if scipy.sparse.issparse(expected):
        return bool(found.shape == expected.shape and (found != expected).nnz == 0)
    return bool(np.allclose(found, expected, rtol=1e-3))  # the rivals sum in float32


def in_cupy(operation: Operation, matrix: Any, *vectors: Any) -> Call:
    cupy = importlib.import_module("cupy")
    theirs = importlib.import_module("cupyx.scipy.sparse").csr_matrix(matrix)
    return partial(operation, theirs, *map(cupy.asarray, vectors))


def run(bench: Bench) -> Iterator[Row]:
    for name, (shape, coordinates, values) in bench.workloads(SPARSE):
        coo = Tensor.from_coo(bench.array(coordinates), bench.array(values), shape.tolist())
        a = coo.convert(NamedFormats.CSR)
        matrix = on_host(a.clone())  # an export would add a check to each operation
        random, n = np.random.default_rng(0), a.shape[0]
        vectors = 1 + random.random(n, np.float32), random.permutation(n)[: n // 4].astype(np.int32)
        for label, operation in OPERATIONS.items():
            theirs = partial(operation, matrix, *vectors)
            rivals: dict[str, Call | Rival] = (
                {"CuPy": Rival(partial(in_cupy, operation, matrix, *vectors))}
                if bench.cuda
                else {"SciPy": theirs}
            )
            ours = partial(operation, a, *map(bench.array, vectors))
            yield bench.row(label, name, ours, partial(agrees, on_host(theirs())), rivals=rivals)
