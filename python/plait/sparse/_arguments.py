"""Checks of the arguments that a tensor's methods take."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from plait import _exchange
from plait._arguments import checked
from plait._extras import require
from plait.sparse._format import TensorFormat

Array = Any


def expect_format(operation: str, value: Any) -> None:
    """Refuses a `value` that is no TensorFormat."""
    if not isinstance(value, TensorFormat):
        raise TypeError(
            f"Tensor.{operation}: tensor_format must be a TensorFormat, such as NamedFormats.CSR "
            f"or one from TensorFormat.parse, got {value!r}"
        )


def array_of(argument: str, values: Any, empty_type: str = "int64") -> Array:
    """Returns `values` as an array that a tensor can hold.

    A list becomes a NumPy array, of `empty_type` if it is empty. An array whose memory does not
    hold its values plainly, such as a big-endian one or a lazy conjugate, is copied.
    """
    name = f"Tensor.{argument}"
    if isinstance(values, list | tuple):
        return checked(name, _exchange.host_array, values) if values else np.empty(0, empty_type)
    library = checked(name, _exchange.library_of, values)
    if isinstance(library, _exchange.NumPy):
        return library.describe(np.asarray(values)).owner
    if isinstance(library, _exchange.PyTorch):
        return values.resolve_conj().resolve_neg()
    return values


def by_level(name: str, arrays: Any, levels: int) -> list[Array]:
    """Returns the list or dict `arrays` as a list with an array, or None, for each level."""
    if isinstance(arrays, Mapping):
        if not set(arrays) <= set(range(levels)):
            raise ValueError(f"Tensor.from_levels: {name} must have levels below {levels} as keys")
        arrays = [arrays.get(level) for level in range(levels)]
    if not isinstance(arrays, list | tuple):
        raise TypeError(f"Tensor.from_levels: {name} must be a list with one item for each level")
    return [
        None if isinstance(a, list | tuple) and not a else array_of(f"from_levels: {name}", a)
        for a in arrays
    ]


def keeps_type(argument: str, dtype: Any, own: str) -> bool:
    """Returns whether `dtype`, an argument of `convert`, leaves the type named `own` as it is."""
    return dtype is None or own == checked(
        f"Tensor.convert: {argument}", _exchange.dtype_name, dtype
    )


def expect_library_has(like: Array, argument: str, dtype: Any) -> None:
    """Refuses a type that the library of `like` would narrow, or does not know."""
    if dtype is None:
        return
    name = checked(f"Tensor.convert: {argument}", _exchange.dtype_name, dtype)
    library = _exchange.library_of(like)
    if name == "bfloat16" and isinstance(library, _exchange.NumPy | _exchange.CuPy):
        require("ml_dtypes")
    if name in ("int64", "float64", "complex128") and library and not library.has_int64():
        raise ValueError(
            f"Tensor.convert: {argument} is {name}, which JAX has only with jax_enable_x64"
        )
