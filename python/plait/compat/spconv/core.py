from plait.compat.spconv.pytorch.core import ConvAlgo, SparseConvTensor

__all__ = ["ConvAlgo", "SparseConvTensor"]
