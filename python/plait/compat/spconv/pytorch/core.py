from plait.compat.spconv._tensor import ConvAlgo, IndiceData, SparseConvTensor

__all__ = ["ConvAlgo", "IndiceData", "SparseConvTensor"]
