"""Sparse tensors in any format, with the names of nvmath-python's universal sparse tensor."""

from plait.sparse._format import Dimension, LevelFormat, LevelProperty, TensorFormat
from plait.sparse._matmul import Matmul, matmul
from plait.sparse._named import NamedFormats
from plait.sparse._tensor import Tensor

__all__ = [
    "Dimension",
    "LevelFormat",
    "LevelProperty",
    "Matmul",
    "NamedFormats",
    "Tensor",
    "TensorFormat",
    "matmul",
]
