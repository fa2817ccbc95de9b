"""The elementwise operators of a tensor."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from plait import _core, _exchange
from plait._arguments import checked, reals
from plait.sparse._algebra.results import tensor_result
from plait.sparse._arrays import Array, package_of, reshaped
from plait.sparse._interop.importing import borrow
from plait.sparse._storage import BaseTensor, Storage, T


def _sparse_storage(operation: str, value: Any) -> Storage | None:
    """Returns the storage of a Tensor or of another library's sparse array, and otherwise None."""
    if isinstance(value, BaseTensor):
        return value._current(operation)
    if hasattr(value, "tocoo") or (
        hasattr(value, "crow_indices") and "sparse" in str(value.layout)
    ):
        return borrow(BaseTensor, value, True, f"{operation}: the other operand")._storage
    return None


def _is_dense(operation: str, value: Any) -> bool:
    return checked(f"{operation}: b", _exchange.library_of, value) is not None


def _scaled(tensor: T, factor: Any, divides: bool) -> T:
    """Multiplies or divides by a number or a dense array."""
    name = "divide" if divides else "multiply"
    storage = tensor._current(name)
    if isinstance(factor, np.generic):  # whose type takes part in promotion, as an array's does
        factor = np.asarray(factor)
    elif isinstance(factor, int):
        if not -(2**63) <= factor < 2**63 and (divides or not storage.dtype.startswith("int")):
            factor = checked(f"{name}: b", reals, factor)[0]
    elif isinstance(factor, numbers.Complex):
        factor = float(factor) if isinstance(factor, numbers.Real) else complex(factor)
    elif not _is_dense(name, factor):
        return NotImplemented  # type: ignore[no-any-return]
    host_scalar = isinstance(factor, np.ndarray) and factor.ndim == 0
    fields = _core.sparse_scale(storage, factor, divides=divides, host_scalar=host_scalar)
    return tensor_result(tensor, storage.tensor_format, fields)


def _densified_for(operation: str, storage: Storage, dense: Array) -> Array:
    """Returns a tensor as a dense array, if it can be added to `dense`."""
    val = storage.arrays[-1]
    if package_of(dense) != package_of(val):
        raise TypeError(
            f"{operation}: the dense operand must be a {package_of(val)} array, as the tensor's "
            f"are, got {type(dense).__name__}"
        )
    if getattr(dense, "device", None) != getattr(val, "device", None):
        raise ValueError(
            f"{operation}: the dense operand must be on the same device as the tensor, "
            f"{val.device}, got {dense.device}"
        )
    shape = tuple(dense.shape)
    extents = zip(reversed(shape), reversed(storage.shape), strict=False)
    if any(m != n and 1 not in (m, n) for m, n in extents):
        raise ValueError(
            f"{operation}: the dense operand must broadcast with the shape {storage.shape}, "
            f"got {shape}"
        )
    return reshaped(_core.sparse_to_dense(storage), storage.shape)


def _added(tensor: BaseTensor, other: Any, subtracts: bool, reflected: bool) -> Any:
    """Returns tensor + other or tensor - other, or if `reflected` the same with `other` first."""
    name = "subtract" if subtracts else "add"
    if (b := _sparse_storage(name, other)) is not None:
        a = tensor._current(name)
        a, b = (b, a) if reflected else (a, b)
        merge = _core.sparse_subtract if subtracts else _core.sparse_add
        return tensor_result(tensor, a.tensor_format, merge(a, b))
    if isinstance(other, numbers.Number):
        if other:  # Python's sum() begins with 0
            raise TypeError(
                f"{name}: a number other than 0 would fill the tensor, got {other}; use to_dense()"
            )
        storage = tensor._current(name)
        keep = _core.sparse_negative if subtracts and reflected else _core.sparse_clone
        return tensor_result(tensor, storage.tensor_format, keep(storage))
    if not _is_dense(name, other):
        return NotImplemented
    dense = _densified_for(name, tensor._current(name), other)
    combine = operator.sub if subtracts else operator.add
    return combine(other, dense) if reflected else combine(dense, other)


def _multiplied(tensor: T, other: Any, reflected: bool) -> T:
    if (b := _sparse_storage("multiply", other)) is None:
        return _scaled(tensor, other, divides=False)
    a = tensor._current("multiply")
    a, b = (b, a) if reflected else (a, b)
    return tensor_result(tensor, a.tensor_format, _core.sparse_multiply(a, b))


def _mapped(tensor: T, operation: str, function: Callable[[Storage], Any]) -> T:
    storage = tensor._current(operation)
    return tensor_result(tensor, storage.tensor_format, function(storage))


class Arithmetic(BaseTensor):
    """The part of `Tensor` that computes element by element."""

    def conj(self: T) -> T:
        """Conjugates the values.

        Returns:
            A new tensor with the same pattern, which for real values is a copy.
        """
        return _mapped(self, "conj", _core.sparse_conj)

    def __neg__(self: T) -> T:
        return _mapped(self, "negative", _core.sparse_negative)

    def __abs__(self: T) -> T:
        return _mapped(self, "abs", _core.sparse_abs)

    def __add__(self, other: Any) -> Any:
        return _added(self, other, subtracts=False, reflected=False)

    def __radd__(self, other: Any) -> Any:
        return _added(self, other, subtracts=False, reflected=True)

    def __sub__(self, other: Any) -> Any:
        return _added(self, other, subtracts=True, reflected=False)

    def __rsub__(self, other: Any) -> Any:
        return _added(self, other, subtracts=True, reflected=True)

    def __mul__(self: T, other: Any) -> T:
        return _multiplied(self, other, reflected=False)

    def __rmul__(self: T, other: Any) -> T:
        return _multiplied(self, other, reflected=True)

    def __truediv__(self: T, other: Any) -> T:
        return _scaled(self, other, divides=True)
