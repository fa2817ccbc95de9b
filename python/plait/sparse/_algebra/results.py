"""Tensors and arrays from what the C++ algebra returns."""

from typing import Any

import numpy as np

from plait.sparse._arrays import Array, reshaped, type_name
from plait.sparse._format import TensorFormat
from plait.sparse._storage import Storage, T


def tensor_result(like: T, tensor_format: TensorFormat, fields: Any) -> T:
    """Returns a tensor of the class of `like`, which owns the arrays in `fields`."""
    storage = Storage(tensor_format, *fields)
    dtype = type_name(storage.arrays[-1])  # JAX narrows 64-bit types without jax_enable_x64
    return like._of(storage._replace(dtype=dtype or storage.dtype))


def dense_result(array: Array, shape: tuple[int, ...]) -> Array:
    """Returns `array` in that shape. With no axes, NumPy's becomes a scalar, as its own sums do."""
    array = reshaped(array, shape)
    return array[()] if isinstance(array, np.ndarray) and not shape else array
