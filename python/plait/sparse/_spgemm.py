"""Products of two sparse matrices (SpGEMM)."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

from plait import _core
from plait.sparse._arrays import type_name
from plait.sparse._interop.importing import _is_scipy
from plait.sparse._named import NamedFormats
from plait.sparse._settings import Settings
from plait.sparse._storage import BaseTensor, Storage
from plait.sparse._values import indices_of, loan_of, result_of, storage_with


class Operands(NamedTuple):
    """The matrices of a product, as they are now."""

    a: Storage
    b: Storage
    mask: Storage | None


def is_sparse(x: Any) -> bool:
    """Returns whether `x` is a Tensor, or a sparse array of SciPy, CuPy or PyTorch."""
    if type(x) is np.ndarray:
        return False
    if hasattr(x, "crow_indices"):
        return x.layout is not sys.modules["torch"].strided
    return isinstance(x, BaseTensor) or (hasattr(x, "tocsr") and _is_scipy(x))


def expect_right_kinds(operation: str, b: Any, c: Any, mask: Any) -> None:
    """Refuses a `c` beside a sparse `b`, and a `mask` beside a dense one."""
    if is_sparse(b) and c is not None:
        raise TypeError(f"{operation}: c must be None, since a sparse b gives a new Tensor")
    if not is_sparse(b) and mask is not None:
        raise TypeError(f"{operation}: a mask needs a sparse b, got {type(b).__name__}")


def _storage_of(operands: Operands, settings: Settings, fields: Any) -> Storage:
    """Returns a result's storage. JAX without jax_enable_x64 has narrowed its 64-bit arrays."""
    (pos, crd, val), entries, index_type, dtype = fields
    shape = operands.a.shape[settings.transpose_a], operands.b.shape[1]
    shapes: list[tuple[int, ...]] = [(0,), (0,), (shape[0] + 1,), (entries,), (entries,)]
    types = type_name(crd) or index_type, type_name(val) or dtype
    arrays = [None, None, pos, crd, val]
    return Storage(NamedFormats.CSR, arrays, shapes, shape, *types, operands.a.device)


def spgemm(operands: Operands, settings: Settings) -> BaseTensor:
    """Returns the product in CSR."""
    return result_of(_storage_of(operands, settings, _core.spgemm(*operands, settings)))


def _has_pattern_of(new: Storage, old: Storage) -> bool:
    """Returns whether `new` has its values on the very arrays of `old`."""
    pairs = zip(new.arrays[:-1], old.arrays[:-1], strict=False)
    return new.tensor_format == old.tensor_format and all(x is y for x, y in pairs)


class SpgemmPlan:
    """The pattern of a product, for operands whose entries do not depend on their values."""

    def __init__(self, operands: Operands, settings: Settings) -> None:
        self._operands, self._settings = operands, settings
        self._native: _core.SpgemmPlan | None = None
        if all(x is None or _core.has_fixed_pattern(x.tensor_format._native) for x in operands):
            self._native = _core.SpgemmPlan(*operands, settings)
            self._pattern = _storage_of(operands, settings, self._native.pattern())

    def was_made_for(self, operands: Operands) -> bool:
        """Returns whether no operand's indices have changed since."""
        return all(x is y for x, y in zip(operands, self._operands, strict=True))

    def execute(self, new_b: Storage | None) -> BaseTensor:
        """Returns the product of the values as they are now, with `new_b` for b if it is given."""
        a, b, mask = self._operands
        if new_b is not None and new_b.shape != b.shape:
            raise ValueError(
                f"Matmul.execute: b must have shape {b.shape} as planned, got {new_b.shape}"
            )
        if new_b is not None and new_b.dtype != b.dtype:
            raise TypeError(f"Matmul.execute: b must be {b.dtype} as planned, got {new_b.dtype}")
        if self._native is None or not (new_b is None or _has_pattern_of(new_b, b)):
            return spgemm(Operands(a, new_b or b, mask), self._settings)
        val = self._native.values(a, new_b or b, *indices_of(self._pattern))
        result = result_of(storage_with(self._pattern, val))
        vars(result)["_loan"] = loan_of(self._pattern)
        return result
