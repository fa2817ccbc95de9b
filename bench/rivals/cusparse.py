"""NVIDIA's sparse libraries: cuSPARSE through CuPy, and nvmath. The arguments are PyTorch's."""

from functools import partial
from typing import Any

from bench.harness import Call
from plait.sparse import Tensor


def from_cupy(array: Any) -> Any:
    """A CuPy array as a PyTorch tensor. Any other array is returned as it is."""
    if not type(array).__module__.startswith("cupy"):
        return array
    import torch

    return torch.from_dlpack(array)


def _csr_matrix(csr: Any) -> Any:
    """PyTorch's CSR tensor as CuPy's CSR matrix, with int32 indices."""
    from cupy import from_dlpack
    from cupyx.scipy.sparse import csr_matrix

    arrays = csr.values(), csr.col_indices().int(), csr.crow_indices().int()
    return csr_matrix(tuple(map(from_dlpack, arrays)), shape=tuple(csr.shape))


def coo_to_csr(coordinates: Any, values: Any, shape: tuple[int, int]) -> Call:
    from cupy import from_dlpack
    from cupyx.scipy.sparse import coo_matrix

    rows, columns = (from_dlpack(axis.contiguous()) for axis in coordinates.T)
    return partial(coo_matrix((from_dlpack(values), (rows, columns)), shape=shape).tocsr)


def csr_to_csc(csr: Any) -> Call:
    return partial(_csr_matrix(csr).tocsc)


def dense_to_csr(dense: Any) -> Call:
    """CuPy wants column-major arrays, so this converts the transpose, which needs no copy."""
    from cupy import from_dlpack
    from cupyx.cusparse import denseToSparse

    transpose = from_dlpack(dense).T
    return lambda: denseToSparse(transpose, "csc").T


def csr_to_dense(csr: Any) -> Call:
    """CuPy writes column-major arrays, so this converts the transpose."""
    from cupyx.cusparse import sparseToDense

    transpose = _csr_matrix(csr).T
    return lambda: sparseToDense(transpose).T


def csr_times_vector(csr: Any, vector: Any) -> Call:
    """cuSPARSE's default algorithm, into an array that exists already."""
    from cupy import from_dlpack, zeros
    from cupyx.cusparse import spmv

    x = from_dlpack(vector)
    return partial(spmv, _csr_matrix(csr), x, zeros(csr.shape[0], x.dtype))


def dia_times_vector(dia: Tensor, vector: Any) -> Call:
    """nvmath's planned product of a matrix in the format DIAJ, which is also CuPy's."""
    from cupy import from_dlpack, zeros
    from cupyx.scipy.sparse import dia_matrix
    from nvmath.sparse import Matmul, ust

    diagonals = from_dlpack(dia.val).reshape(-1, dia.shape[1])
    a = dia_matrix((diagonals, from_dlpack(dia.crd(0))), shape=dia.shape)
    x, y = from_dlpack(vector), zeros(dia.shape[0], diagonals.dtype)
    product = Matmul(*map(ust.Tensor.from_package, (a, x, y)), beta=1.0)
    product.plan()

    def multiply() -> Any:
        product.execute()  # nvmath only adds to y, so it is the first call that gives the product
        return y

    return multiply
