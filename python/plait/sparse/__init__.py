"""Sparse tensors in any format, with the names of nvmath-python's universal sparse tensor."""

from plait.sparse._algebra.slots import SlotCoordinates
from plait.sparse._format import TensorFormat
from plait.sparse._levels import (
    Dimension,
    LevelExpr,
    LevelFormat,
    LevelProperty,
    is_ordered,
    is_unique,
)
from plait.sparse._matmul import Matmul, matmul
from plait.sparse._named import NamedFormats
from plait.sparse._sampled import sddmm, softmax
from plait.sparse._tensor import Tensor

__all__ = [
    "Dimension",
    "LevelExpr",
    "LevelFormat",
    "LevelProperty",
    "Matmul",
    "NamedFormats",
    "SlotCoordinates",
    "Tensor",
    "TensorFormat",
    "is_ordered",
    "is_unique",
    "matmul",
    "sddmm",
    "softmax",
]
