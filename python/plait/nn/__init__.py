"""Sparse tensors and layers for PyTorch, with Minuet's names and conventions."""

# ruff: noqa: E402

from plait._extras import require as _require
from plait._pickled import publish as _publish

_require("torch", "nn")

from plait.nn import functional
from plait.nn._batch_norm import BatchNorm, SyncBatchNorm
from plait.nn._convolution import SparseConv, SparseConv3d
from plait.nn._pointwise import GELU, LeakyReLU, Pointwise, ReLU, ReLU6, SiLU
from plait.nn._pooling import AvgPool, GlobalAvgPool, GlobalMaxPool, GlobalSumPool, MaxPool, SumPool
from plait.nn._tensor import SparseTensor
from plait.nn.functional import cat

__all__ = [
    "GELU",
    "AvgPool",
    "BatchNorm",
    "GlobalAvgPool",
    "GlobalMaxPool",
    "GlobalSumPool",
    "LeakyReLU",
    "MaxPool",
    "Pointwise",
    "ReLU",
    "ReLU6",
    "SiLU",
    "SparseConv",
    "SparseConv3d",
    "SparseTensor",
    "SumPool",
    "SyncBatchNorm",
    "cat",
    "functional",
]

_publish(__name__)
