"""MinkowskiEngine.MinkowskiOps: `cat` and the other operations on whole tensors."""

from plait.compat.minkowski._functions import cat, to_sparse
from plait.compat.minkowski._layers import MinkowskiLinear, MinkowskiToFeature
from plait.compat.minkowski._tensors import SparseTensor, TensorField

__all__ = [
    "MinkowskiLinear",
    "MinkowskiToFeature",
    "SparseTensor",
    "TensorField",
    "cat",
    "to_sparse",
]
