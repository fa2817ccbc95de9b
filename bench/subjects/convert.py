"""Sparse format conversion, beside SciPy on the CPU and PyTorch and cuSPARSE on the GPU."""

import itertools
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

from bench.harness import Bench, Call, Rival, Row
from bench.rivals import cusparse
from bench.workloads import matrices
from plait.sparse import NamedFormats, Tensor, TensorFormat

CSR = NamedFormats.CSR
BSR = NamedFormats.BSRRight((8, 8))
ELL = TensorFormat.parse("[i, j] -> (i: dense, j: structured(16))")
PAIRED = [
    *(getattr(NamedFormats, name) for name in ("COO", "CSR", "CSC", "DCSR", "DCSC")),
    NamedFormats.DELTA(16),
    NamedFormats.BSRRight((2, 2)),
    NamedFormats.BSCLeft((3, 3)),
]
ALSO_PAIRED = {"stencil27": [NamedFormats.DIAI, NamedFormats.DIAJ, BSR], "blocks": [BSR]}


def arrays_of(matrix: Any) -> tuple[Any, ...]:
    """Offsets, indices and flat values of any library's compressed matrix."""
    if isinstance(matrix, Tensor):
        return matrix.pos(1), matrix.crd(1), matrix.val
    if hasattr(matrix, "indptr"):
        matrix = matrix.sorted_indices()
        return tuple(map(cusparse.from_cupy, (matrix.indptr, matrix.indices, matrix.data.ravel())))
    if "csc" in str(matrix.layout):
        return matrix.ccol_indices(), matrix.row_indices(), matrix.values().ravel()
    return matrix.crow_indices(), matrix.col_indices(), matrix.values().ravel()


def equal(arrays: tuple[Any, ...], others: tuple[Any, ...]) -> bool:
    return all(a.shape == b.shape and (a == b).all() for a, b in zip(arrays, others, strict=True))


def is_same_csr(expected: Tensor, answer: Tensor) -> bool:
    return equal(arrays_of(answer), arrays_of(expected))


def rivals_for(bench: Bench, rival: Call, through_cupy: Call) -> dict[str, Call | Rival]:
    return {"PyTorch": rival, "cuSPARSE": Rival(through_cupy)} if bench.cuda else {"SciPy": rival}


def compared(
    bench: Bench, names: tuple[str, str], call: Call, rival: Call, through_cupy: Call, read: int
) -> Row:
    """A conversion that reads `read` bytes, checked against the answer of `rival`."""
    expected = arrays_of(rival())
    return bench.row(
        *names,
        call,
        lambda answer: equal(arrays_of(answer), expected),
        floor_bytes=read + stored_bytes(call()),
        rivals=rivals_for(bench, rival, through_cupy),
    )


def stored_bytes(tensor: Tensor) -> int:
    levels = range(tensor.num_levels)
    return int(tensor.val.nbytes + sum(tensor.pos(n).nbytes + tensor.crd(n).nbytes for n in levels))


def round_trip(bench: Bench, names: tuple[str, str], csr: Tensor, to: TensorFormat) -> Row:
    return bench.row(
        *names,
        partial(csr.convert, to),
        lambda answer: is_same_csr(csr, answer.convert(CSR)),
        floor_bytes=stored_bytes(csr) + stored_bytes(csr.convert(to)),
    )


def slowest_pair(bench: Bench, name: str, csr: Tensor) -> Row:
    tensors = [csr.convert(to) for to in PAIRED + ALSO_PAIRED.get(name, [])]
    rows = []
    for source, target in itertools.product(tensors, repeat=2):
        call = partial(source.convert, target.tensor_format)
        pair = f"{source.tensor_format.name} to {target.tensor_format.name}"
        if not equal(arrays_of(call()), arrays_of(target)):
            raise SystemExit(f"{pair} on {name} gave a wrong answer")
        rows.append(Row(pair, name, *bench.time(call, seconds=0)))
    return max(rows, key=lambda row: row.median_ms)


def sparse_rows(bench: Bench, name: str, shape: Any, places: Any, values: Any) -> Iterator[Row]:
    def ours() -> Tensor:
        return Tensor.from_coo(places, values, shape).convert(CSR)

    if bench.cuda:
        by_axis = places.T.long().contiguous()

        def theirs() -> Any:
            return bench.torch.sparse_coo_tensor(by_axis, values, shape).coalesce().to_sparse_csr()

        other = theirs()
        to_csc = other.to_sparse_csc
    else:
        from scipy.sparse import coo_array

        by_axis = tuple(places.T.copy())

        def theirs() -> Any:
            return coo_array((values, by_axis), shape).tocsr()

        other = theirs()
        to_csc = other.tocsc

    csr = ours()
    from_coo = partial(cusparse.coo_to_csr, places, values, shape)
    yield compared(bench, ("shuffled COO to CSR", name), ours, theirs, from_coo, 12 * len(values))
    transpose, from_csr = (
        partial(csr.convert, NamedFormats.CSC),
        partial(cusparse.csr_to_csc, other),
    )
    yield compared(bench, ("CSR to CSC", name), transpose, to_csc, from_csr, stored_bytes(csr))
    if name == "blocks":
        yield round_trip(bench, ("CSR to BSR 8x8", name), csr, BSR)
    if name == "stencil27":
        yield round_trip(bench, ("CSR to DIAI", name), csr, NamedFormats.DIAI)
        yield round_trip(bench, ("CSR to DIAJ", name), csr, NamedFormats.DIAJ)
        yield round_trip(bench, ("CSR to DIAICompact", name), csr, NamedFormats.DIAICompact)
    if name == "uniform":
        yield round_trip(bench, ("CSR to ELL", name), csr, ELL)
    if bench.cuda:
        yield slowest_pair(bench, name, csr)


def dense_rows(bench: Bench, name: str, array: Any) -> Iterator[Row]:
    dense = Tensor.from_levels(NamedFormats.DenseMatrixRight, array.shape, {}, {}, array)
    if bench.cuda:
        theirs = array.to_sparse_csr
    else:
        from scipy.sparse import csr_array

        theirs = partial(csr_array, array)
    ours, from_dense = partial(dense.convert, CSR), partial(cusparse.dense_to_csr, array)
    yield compared(bench, ("dense to CSR", name), ours, theirs, from_dense, array.nbytes)
    csr, other = ours(), theirs()
    to_dense = other.to_dense if bench.cuda else other.toarray
    yield bench.row(
        "CSR to dense",
        name,
        csr.to_dense,
        lambda answer: equal((cusparse.from_cupy(answer),), (array,)),
        floor_bytes=stored_bytes(csr) + array.nbytes,
        rivals=rivals_for(bench, to_dense, partial(cusparse.csr_to_dense, other)),
    )


def padded_rows(bench: Bench, name: str, array: Any) -> Iterator[Row]:
    """Conversions of `array` to jagged rows, and to 2:4 once every other column is cleared."""
    pruned = array * 1
    pruned[:, ::2] = 0
    for values, to in ((array, NamedFormats.VarJagged(2)), (pruned, NamedFormats.Structured(2, 4))):
        dense = Tensor.from_levels(NamedFormats.DenseMatrixRight, values.shape, {}, {}, values)
        csr = dense.convert(CSR)
        yield round_trip(bench, (f"CSR to {to.name}", name), csr, to)
        padded = csr.convert(to)
        yield bench.row(
            f"{to.name} to CSR",
            name,
            partial(padded.convert, CSR),
            partial(is_same_csr, csr),
            floor_bytes=stored_bytes(padded) + stored_bytes(csr),
        )


def run(bench: Bench) -> Iterator[Row]:
    warnings.filterwarnings("ignore", "Sparse ")  # PyTorch calls its support a beta
    for name, (shape, places, values) in bench.workloads(matrices.SPARSE):
        yield from sparse_rows(
            bench, name, tuple(shape.tolist()), bench.array(places), bench.array(values)
        )
    for name, (array,) in bench.workloads(matrices.DENSE):
        yield from dense_rows(bench, name, bench.array(array))
        yield from padded_rows(bench, name, bench.array(array))
