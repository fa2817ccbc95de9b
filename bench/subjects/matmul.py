"""Sparse products, beside PyTorch, cuSPARSE and nvmath on a GPU and SciPy on a CPU."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bench.harness import Bench, Call, Rival, Row
from bench.rivals import cusparse
from bench.workloads import DATA
from bench.workloads.matrices import SPARSE
from plait.sparse import Matmul, NamedFormats, Tensor, matmul

STRUCTURED = {
    "stencil27": ("DIA", NamedFormats.DIAJ),
    "blocks": ("BSR 8x8", NamedFormats.BSRRight((8, 8))),
}


def products(bench: Bench, name: str, csr: Tensor, columns: int) -> Iterator[Row]:
    shape = (csr.shape[1], columns) if columns > 1 else (csr.shape[1],)
    b = bench.array(np.random.default_rng(0).random(shape, np.float32))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch calls its sparse tensors a beta
        theirs = csr.clone().to_package()  # an export would add a check to each product
    expected = theirs @ b
    c = expected * 0

    def is_right(answer: Any) -> bool:
        return bool((abs(cusparse.from_cupy(answer) - expected) <= 1e-3 * expected).all())

    def row(label: str, a: Tensor, call: Any) -> Row:
        c[...] = -1
        arrays = [get(level) for level in range(a.num_levels) for get in (a.pos, a.crd)]
        moved = sum(array.nbytes for array in [*arrays, a.val, b, c])
        rivals: dict[str, Call | Rival] = {"PyTorch" if bench.cuda else "SciPy": lambda: theirs @ b}
        if bench.cuda and columns == 1:
            rivals["cuSPARSE"] = Rival(partial(cusparse.csr_times_vector, theirs, b))
            if label == "DIA":
                rivals["nvmath"] = Rival(partial(cusparse.dia_times_vector, a, b))
        operation = f"{label} @ {f'{columns} columns' if columns > 1 else 'vector'}"
        return bench.row(operation, name, call, is_right, floor_bytes=moved, rivals=rivals)

    def planned(label: str, a: Tensor) -> Row:
        result = row(label, a, Matmul(a, b, c).execute)
        result.plan_ms = bench.time(lambda: Matmul(a, b, c).plan(), seconds=0.02)[0]
        return result

    yield planned("CSR", csr)
    if columns == 1:
        yield row("CSR, no plan", csr, lambda: csr @ b)
    if name in STRUCTURED:
        label, tensor_format = STRUCTURED[name]
        yield planned(label, csr.convert(tensor_format))
    if name == "uniform" and columns == 1:
        yield planned("CSC", csr.convert(NamedFormats.CSC))


def obvious_calls(bench: Bench, name: str, coo: Tensor) -> Iterator[Row]:
    """A tensor as it comes from a file, and SciPy's own matrix, times a vector on a CPU."""
    theirs = coo.convert(NamedFormats.CSR).to_package()
    b = np.random.default_rng(0).random(coo.shape[1]).astype(coo.dtype)
    expected, scale = theirs @ b, abs(theirs) @ b
    c = np.empty_like(expected)  # with which a tensor keeps no plan

    def is_right(answer: Any) -> bool:
        return bool((abs(answer - expected) <= 1e-3 * scale).all())

    calls: dict[str, Call] = {
        "COO @ vector": lambda: coo @ b,
        "COO @ vector, no plan": lambda: matmul(coo, b, c),
        "SciPy's CSR @ vector": lambda: matmul(theirs, b),
    }
    for operation, call in calls.items():
        yield bench.row(operation, name, call, is_right, rivals={"SciPy": lambda: theirs @ b})


def run(bench: Bench) -> Iterator[Row]:
    for name, (shape, coordinates, values) in bench.workloads(SPARSE):
        coo = Tensor.from_coo(bench.array(coordinates), bench.array(values), shape.tolist())
        csr = coo.convert(NamedFormats.CSR)
        for columns in (1, 64):
            yield from products(bench, name, csr, columns)
        if not bench.cuda:
            yield from obvious_calls(bench, name, coo)
    for name in ("bcsstk13", "ca-GrQc"):
        path = DATA / "sparse" / f"{name}.mtx"
        if not bench.cuda and bench.only.search(name) and path.exists():
            yield from obvious_calls(bench, name, Tensor.from_file(path))
