"""The formats that have names."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from plait import _core
from plait.sparse._format import Dimension, TensorFormat


def _named(name: str, *arguments: int) -> TensorFormat:
    return TensorFormat._of(_core.named_format(name, arguments))


def _blocked(name: str, rank: int, blocksize: Any, *arguments: int) -> TensorFormat:
    if np.shape(blocksize) != (rank,):
        raise TypeError(f"{name}: blocksize must be {rank} integers, got {blocksize!r}")
    return _named(name, *blocksize, *arguments)


@lru_cache
def coo_of_rank(rank: int) -> TensorFormat:
    return _named("COOd", rank)


class NamedFormats:
    """Common formats, and builders of them. Right is row-major, and Left column-major."""

    i = Dimension("i")
    j = Dimension("j")
    k = Dimension("k")
    b = Dimension("batch")

    Scalar = _named("Scalar")
    DenseVector = _named("DenseVector")
    SparseVector = _named("SparseVector")
    DenseMatrixRight = _named("DenseMatrixRight")
    DenseMatrixLeft = _named("DenseMatrixLeft")
    COO = _named("COO")
    CSR = _named("CSR")
    CSC = _named("CSC")
    DCSR = _named("DCSR")
    DCSC = _named("DCSC")
    CROW = _named("CROW")
    CCOL = _named("CCOL")
    DIAI = _named("DIAI")
    DIAJ = _named("DIAJ")
    SkewDIAI = _named("SkewDIAI")
    SkewDIAJ = _named("SkewDIAJ")
    BatchedCSR = _named("BatchedCSR")
    BatchedDIAINonUniform = _named("BatchedDIAINonUniform")
    BatchedDIAIUniform = _named("BatchedDIAIUniform")

    @staticmethod
    def BlockVector(blocksize: int) -> TensorFormat:
        """The occupied blocks of a vector."""
        return _named("BlockVector", blocksize)

    @staticmethod
    def BSRRight(blocksize: Sequence[int]) -> TensorFormat:
        """Rows of row-major blocks."""
        return _blocked("BSRRight", 2, blocksize)

    @staticmethod
    def BSRLeft(blocksize: Sequence[int]) -> TensorFormat:
        """Rows of column-major blocks."""
        return _blocked("BSRLeft", 2, blocksize)

    @staticmethod
    def BSCRight(blocksize: Sequence[int]) -> TensorFormat:
        """Columns of row-major blocks."""
        return _blocked("BSCRight", 2, blocksize)

    @staticmethod
    def BSCLeft(blocksize: Sequence[int]) -> TensorFormat:
        """Columns of column-major blocks."""
        return _blocked("BSCLeft", 2, blocksize)

    @staticmethod
    def BSR3(blocksize: Sequence[int]) -> TensorFormat:
        """Blocks of a tensor of rank 3."""
        return _blocked("BSR3", 3, blocksize)

    @staticmethod
    def DELTA(delta: int) -> TensorFormat:
        """CSR that stores the gaps between columns, in `delta` bits."""
        return _named("DELTA", delta)

    @staticmethod
    def DensedRight(dim: int) -> TensorFormat:
        """Dense, with the last dimension fastest."""
        return _named("DensedRight", dim)

    @staticmethod
    def DensedLeft(dim: int) -> TensorFormat:
        """Dense, with the first dimension fastest."""
        return _named("DensedLeft", dim)

    @staticmethod
    def CSFd(dim: int) -> TensorFormat:
        """Every level compressed."""
        return _named("CSFd", dim)

    @staticmethod
    def COOd(sparse_dim: int, dense_dim: int = 0) -> TensorFormat:
        """Coordinates, each with a dense slice."""
        return _named("COOd", sparse_dim, dense_dim)

    @staticmethod
    def CSRd(batch_dim: int = 0, dense_dim: int = 0) -> TensorFormat:
        """PyTorch's batched and hybrid CSR."""
        return _named("CSRd", batch_dim, dense_dim)

    @staticmethod
    def CSCd(batch_dim: int = 0, dense_dim: int = 0) -> TensorFormat:
        """PyTorch's batched and hybrid CSC."""
        return _named("CSCd", batch_dim, dense_dim)

    @staticmethod
    def BSRRightd(blocksize: Sequence[int], batch_dim: int = 0, dense_dim: int = 0) -> TensorFormat:
        """PyTorch's batched and hybrid BSR."""
        return _blocked("BSRRightd", 2, blocksize, batch_dim, dense_dim)

    @staticmethod
    def BSCRightd(blocksize: Sequence[int], batch_dim: int = 0, dense_dim: int = 0) -> TensorFormat:
        """PyTorch's batched and hybrid BSC."""
        return _blocked("BSCRightd", 2, blocksize, batch_dim, dense_dim)
