from plait.compat.minuet.nn import activations, functional, normalizations, pooling
from plait.compat.minuet.nn.convolutions import KernelMapCache, SparseConv, SparseConv3d
from plait.nn import BatchNorm, LeakyReLU, ReLU, ReLU6

__all__ = [
    "BatchNorm",
    "KernelMapCache",
    "LeakyReLU",
    "ReLU",
    "ReLU6",
    "SparseConv",
    "SparseConv3d",
    "activations",
    "functional",
    "normalizations",
    "pooling",
]
