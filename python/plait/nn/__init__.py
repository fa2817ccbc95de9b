"""Sparse tensors and layers for PyTorch, with Minuet's names and conventions."""

from plait.nn import functional
from plait.nn._convolution import SparseConv, SparseConv3d
from plait.nn._pointwise import (
    GELU,
    BatchNorm,
    Dropout,
    LayerNorm,
    LeakyReLU,
    Linear,
    Pointwise,
    ReLU,
    ReLU6,
    SiLU,
)
from plait.nn._pooling import AvgPool, GlobalAvgPool, GlobalMaxPool, GlobalSumPool, MaxPool, SumPool
from plait.nn._tensor import SparseTensor
from plait.nn.functional import cat

__all__ = [
    "GELU",
    "AvgPool",
    "BatchNorm",
    "Dropout",
    "GlobalAvgPool",
    "GlobalMaxPool",
    "GlobalSumPool",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "MaxPool",
    "Pointwise",
    "ReLU",
    "ReLU6",
    "SiLU",
    "SparseConv",
    "SparseConv3d",
    "SparseTensor",
    "SumPool",
    "cat",
    "functional",
]
