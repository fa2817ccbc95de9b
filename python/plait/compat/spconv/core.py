from plait.compat._unsupported import refusing as _refusing
from plait.compat.spconv.pytorch.core import ConvAlgo, SparseConvTensor

__all__ = ["ConvAlgo", "SparseConvTensor"]
__getattr__ = _refusing("spconv.core", {"AlgoHint": "the layers, which choose their own kernels"})
