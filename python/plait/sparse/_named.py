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
    """Common formats, and functions that build those with parameters.

    In a name, Right means row-major and Left column-major. D before CSR or CSC means that empty
    rows or columns are left out too. CROW and CCOL store their occupied rows or columns whole. The
    I or J of a diagonal format says whether a diagonal has a slot for each row or for each column,
    and Skew formats store anti-diagonals. Compact ones leave out the slots that lie outside the
    matrix. `i`, `j`, `k` and `b` are the formats' dimensions.
    """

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
    DIAICompact = _named("DIAICompact")
    DIAJCompact = _named("DIAJCompact")
    SkewDIAICompact = _named("SkewDIAICompact")
    SkewDIAJCompact = _named("SkewDIAJCompact")
    BatchedCSR = _named("BatchedCSR")
    BatchedDIAINonUniform = _named("BatchedDIAINonUniform")
    BatchedDIAIUniform = _named("BatchedDIAIUniform")

    @staticmethod
    def BlockVector(blocksize: int) -> TensorFormat:
        """Describes a vector that stores only its occupied blocks.

        Args:
            blocksize: The length of a block.

        Returns:
            The format.
        """
        return _named("BlockVector", blocksize)

    @staticmethod
    def BSRRight(blocksize: Sequence[int]) -> TensorFormat:
        """Describes block sparse rows (BSR), with row-major blocks.

        Args:
            blocksize: The height and width of a block.

        Returns:
            The format.
        """
        return _blocked("BSRRight", 2, blocksize)

    @staticmethod
    def BSRLeft(blocksize: Sequence[int]) -> TensorFormat:
        """Describes block sparse rows (BSR), with column-major blocks.

        Args:
            blocksize: The height and width of a block.

        Returns:
            The format.
        """
        return _blocked("BSRLeft", 2, blocksize)

    @staticmethod
    def BSCRight(blocksize: Sequence[int]) -> TensorFormat:
        """Describes block sparse columns (BSC), with row-major blocks.

        Args:
            blocksize: The height and width of a block.

        Returns:
            The format.
        """
        return _blocked("BSCRight", 2, blocksize)

    @staticmethod
    def BSCLeft(blocksize: Sequence[int]) -> TensorFormat:
        """Describes block sparse columns (BSC), with column-major blocks.

        Args:
            blocksize: The height and width of a block.

        Returns:
            The format.
        """
        return _blocked("BSCLeft", 2, blocksize)

    @staticmethod
    def BSR3(blocksize: Sequence[int]) -> TensorFormat:
        """Describes a tensor of rank 3 that stores only its occupied blocks.

        Args:
            blocksize: The three extents of a block.

        Returns:
            The format.
        """
        return _blocked("BSR3", 3, blocksize)

    @staticmethod
    def DELTA(delta: int) -> TensorFormat:
        """Describes CSR that stores the gaps between columns in place of the columns.

        Args:
            delta: The bits of each gap, from 1 to 32.

        Returns:
            The format.
        """
        return _named("DELTA", delta)

    @staticmethod
    def Structured(N: int, M: int) -> TensorFormat:
        """Describes a matrix with N:M structured sparsity, such as the 2:4 of pruned networks.

        Args:
            N: The most non-zeros that a strip may hold, from 1 to M.
            M: The number of neighbouring columns in each strip of a row.

        Returns:
            The format.
        """
        return _named("Structured", N, M)

    @staticmethod
    def ConstJagged(dim: int, offset: int = 0) -> TensorFormat:
        """Describes a tensor whose rows all begin at one coordinate, and end at their last entry.

        Args:
            dim: The number of dimensions.
            offset: The first coordinate of each dimension but the first.

        Returns:
            The format.
        """
        return _named("ConstJagged", dim, offset)

    @staticmethod
    def VarJagged(dim: int) -> TensorFormat:
        """Describes a tensor whose rows run from their first entry to their last, as in a skyline.

        Args:
            dim: The number of dimensions.

        Returns:
            The format.
        """
        return _named("VarJagged", dim)

    @staticmethod
    def DensedRight(dim: int) -> TensorFormat:
        """Describes a dense tensor whose last dimension varies fastest.

        Args:
            dim: The number of dimensions.

        Returns:
            The format.
        """
        return _named("DensedRight", dim)

    @staticmethod
    def DensedLeft(dim: int) -> TensorFormat:
        """Describes a dense tensor whose first dimension varies fastest.

        Args:
            dim: The number of dimensions.

        Returns:
            The format.
        """
        return _named("DensedLeft", dim)

    @staticmethod
    def CSFd(dim: int) -> TensorFormat:
        """Describes compressed sparse fibres (CSF), in which every level is compressed.

        Args:
            dim: The number of dimensions.

        Returns:
            The format.
        """
        return _named("CSFd", dim)

    @staticmethod
    def COOd(sparse_dim: int, dense_dim: int = 0) -> TensorFormat:
        """Describes a list of coordinates (COO) of any rank.

        Args:
            sparse_dim: The number of leading dimensions whose coordinates are stored.
            dense_dim: The number of trailing dimensions that are stored whole for each entry.

        Returns:
            The format.
        """
        return _named("COOd", sparse_dim, dense_dim)

    @staticmethod
    def CSRd(batch_dim: int = 0, dense_dim: int = 0) -> TensorFormat:
        """Describes PyTorch's CSR, which may have batches and dense slices.

        Args:
            batch_dim: The number of leading dimensions that count matrices.
            dense_dim: The number of trailing dimensions that are stored whole for each entry.

        Returns:
            The format.
        """
        return _named("CSRd", batch_dim, dense_dim)

    @staticmethod
    def CSCd(batch_dim: int = 0, dense_dim: int = 0) -> TensorFormat:
        """Describes PyTorch's CSC, which may have batches and dense slices.

        Args:
            batch_dim: The number of leading dimensions that count matrices.
            dense_dim: The number of trailing dimensions that are stored whole for each entry.

        Returns:
            The format.
        """
        return _named("CSCd", batch_dim, dense_dim)

    @staticmethod
    def BSRRightd(blocksize: Sequence[int], batch_dim: int = 0, dense_dim: int = 0) -> TensorFormat:
        """Describes PyTorch's BSR, which may have batches and dense slices.

        Args:
            blocksize: The height and width of a block.
            batch_dim: The number of leading dimensions that count matrices.
            dense_dim: The number of trailing dimensions that are stored whole for each entry.

        Returns:
            The format.
        """
        return _blocked("BSRRightd", 2, blocksize, batch_dim, dense_dim)

    @staticmethod
    def BSCRightd(blocksize: Sequence[int], batch_dim: int = 0, dense_dim: int = 0) -> TensorFormat:
        """Describes PyTorch's BSC, which may have batches and dense slices.

        Args:
            blocksize: The height and width of a block.
            batch_dim: The number of leading dimensions that count matrices.
            dense_dim: The number of trailing dimensions that are stored whole for each entry.

        Returns:
            The format.
        """
        return _blocked("BSCRightd", 2, blocksize, batch_dim, dense_dim)
