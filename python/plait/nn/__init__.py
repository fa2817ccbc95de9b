"""Sparse tensors and layers for PyTorch, with Minuet's names and conventions."""

# ruff: noqa: E402

from plait._extras import require as _require
from plait._pickled import publish as _publish

_version = _require("torch", "nn").__version__
if _version < "2.4.0a0":  # PyTorch's version compares by release, not as text
    raise ImportError(f"plait.nn needs PyTorch 2.4 or later, but {_version} is installed")

from plait.nn import functional
from plait.nn._batch_norm import BatchNorm, SyncBatchNorm
from plait.nn._compiled.module import CompiledModule, compile
from plait.nn._convolution import SparseConv, SparseConv3d
from plait.nn._instance_norm import InstanceNorm
from plait.nn._offset_convolution import OffsetConv
from plait.nn._pointwise import GELU, LeakyReLU, Pointwise, ReLU, ReLU6, SiLU
from plait.nn._pooling import (
    AvgPool,
    GlobalAvgPool,
    GlobalMaxPool,
    GlobalSumPool,
    MaxPool,
    SumPool,
    Unpool,
)
from plait.nn._tensor import SparseTensor
from plait.nn.functional import cat

__all__ = [
    "GELU",
    "AvgPool",
    "BatchNorm",
    "CompiledModule",
    "GlobalAvgPool",
    "GlobalMaxPool",
    "GlobalSumPool",
    "InstanceNorm",
    "LeakyReLU",
    "MaxPool",
    "OffsetConv",
    "Pointwise",
    "ReLU",
    "ReLU6",
    "SiLU",
    "SparseConv",
    "SparseConv3d",
    "SparseTensor",
    "SumPool",
    "SyncBatchNorm",
    "Unpool",
    "cat",
    "compile",
    "functional",
]

_publish(__name__)
