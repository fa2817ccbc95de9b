"""Permutation of types that Plait lacks, such as float8 or datetime64.

Their elements are moved as those of a known type of the same size, the carrier.
"""

import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from plait._arguments import checked
from plait._tracing import expect_plain_values

_CARRIERS = {1: "uint8", 2: "int16", 4: "int32", 8: "int64", 16: "complex128"}
_KNOWN = {"bool", "bfloat16", "float16", "float32", "float64", "complex64", "complex128"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def canonical(dtype: Any) -> Any:
    """A dtype of NumPy or PyTorch, or None for anything else."""
    if isinstance(dtype, np.dtype) or type(dtype).__module__ == "torch":
        return dtype
    try:
        return None if dtype is None else np.dtype(dtype)
    except TypeError:
        return None


def name_of(dtype: Any) -> str:
    return str(canonical(dtype)).removeprefix("torch.")


@lru_cache(maxsize=256)
def _carrier(dtype: Any) -> Any:
    if isinstance(dtype, np.dtype):
        plain = dtype.name in _KNOWN or dtype.hasobject
        return None if plain else _CARRIERS.get(dtype.itemsize)
    name = name_of(dtype)
    if dtype is None or name in _KNOWN or name.startswith(("qint", "quint")):
        return None
    return getattr(sys.modules["torch"], _CARRIERS[dtype.itemsize])


def carrier_of(dtype: Any) -> Any:
    """The type to move `dtype` as. None if Plait knows `dtype`, or cannot move it."""
    return _carrier(canonical(dtype))


def expect_plain_move(
    operation: str, dtype: Any, op: Any, alpha: Any, result: Any, beta: Any = 0
) -> None:
    name = name_of(dtype)
    if str(op).lower() != "identity" or not np.array_equal(alpha, 1):
        raise ValueError(f"{operation}: {name} takes only identity and an alpha of 1")
    if not np.array_equal(beta, 0):
        raise ValueError(f"{operation}: beta must be 0 for {name}, got {beta!r}")
    if result is not None and name_of(result) != name:
        raise TypeError(f"{operation}: cannot convert {name} to {result}")


def as_carrier(operation: str, argument: str, array: Any, dtype: Any) -> Any:
    found = getattr(array, "dtype", None)
    if name_of(found) != name_of(dtype):
        got = type(array).__name__ if found is None else found
        raise TypeError(f"{operation}: {argument} must be {name_of(dtype)}, got {got}")
    if type(found).__module__ == "torch":  # a view as integers would hide any derivative
        checked(f"{operation}: {argument}", expect_plain_values, array)
    # Types of under a byte change the shape, or raise. So do lazy conjugates and other libraries.
    with suppress(AttributeError, RuntimeError, ValueError):
        if (carried := array.view(carrier_of(found))).shape == array.shape:
            return carried
    raise TypeError(
        f"{operation}: {argument} must be a plain array of whole-byte elements, got "
        f"{type(array).__name__} of {found}"
    )
