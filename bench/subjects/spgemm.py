"""Products of sparse matrices and the sampled product, beside PyTorch and, on a CPU, SciPy."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bench.harness import Arrays, Bench, Call, Rival, Row
from bench.workloads.matrices import SPARSE, powerlaw
from plait.sparse import Matmul, NamedFormats, Tensor, matmul, sddmm

DEPTH = 64


def _small_powerlaw() -> Arrays:
    shape, row, column, values = powerlaw(16)
    return np.array(shape), np.stack([row, column], axis=1), values


# The square of the full powerlaw matrix would not fit in memory.
SQUARED: dict[str, Callable[[], Arrays]] = {
    "stencil27": SPARSE["stencil27"],
    "powerlaw16": _small_powerlaw,
    "uniform": SPARSE["uniform"],
}


def squares(bench: Bench, name: str, a: Tensor) -> Iterator[Row]:
    """On a GPU, PyTorch's product is cuSPARSE's. SciPy leaves each row's columns unsorted."""
    theirs = a.clone().to_package()  # an export would add a check to each product
    x = bench.array(np.random.default_rng(0).random(a.shape[1], np.float32))
    expected = a @ (a @ x)

    def is_right(square: Any) -> bool:
        return bool((abs(square @ x - expected) <= 1e-3 * expected).all())

    rivals = {"PyTorch" if bench.cuda else "SciPy": lambda: theirs @ theirs}
    yield bench.row("A @ A", name, lambda: matmul(a, a), is_right, rivals=rivals)
    with Matmul(a, a) as plan:
        yield bench.row("A @ A, planned", name, plan.execute, is_right)


def sampled(bench: Bench, name: str, a: Tensor) -> Row:
    random = np.random.default_rng(0)
    x, y = (bench.array(random.random((extent, DEPTH), np.float32)) for extent in a.shape)
    ones = bench.array(np.ones(a.shape[1], np.float32))
    expected = (x * (a.with_values(a.val / a.val) @ y)).sum(1)

    def is_right(values: Any) -> bool:
        return bool((abs(a.with_values(values) @ ones - expected) <= 1e-3 * expected).all())

    def pytorch() -> Call:
        import torch

        theirs, left, right = a.clone().to_package(torch), torch.as_tensor(x), torch.as_tensor(y)

        def call() -> Any:
            values = torch.sparse.sampled_addmm(theirs, left, right.T, beta=0).values()
            return values if bench.cuda else values.numpy()

        return call

    moved = x.nbytes + y.nbytes + 2 * a.val.nbytes
    return bench.row(
        f"sampled, {DEPTH} columns",
        name,
        lambda: sddmm(a, x, y),
        is_right,
        floor_bytes=moved,
        rivals={"PyTorch": Rival(pytorch)},
    )


def run(bench: Bench) -> Iterator[Row]:
    warnings.filterwarnings("ignore", "Sparse")  # PyTorch calls its sparse tensors a beta
    for name, (shape, coordinates, values) in bench.workloads({**SPARSE, **SQUARED}):
        coo = Tensor.from_coo(bench.array(coordinates), bench.array(values), shape.tolist())
        csr = coo.convert(NamedFormats.CSR)
        if name in SQUARED:
            yield from squares(bench, name, csr)
        if name in SPARSE:
            yield sampled(bench, name, csr)
