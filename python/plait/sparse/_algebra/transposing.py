"""Transposes, which view the arrays of another tensor.

A transpose keeps no watch of its own over shared arrays. Each operation asks the tensor that it
views, which so remains the one place that knows of every source and export of those arrays.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from plait import _core
from plait.sparse._algebra.results import tensor_result
from plait.sparse._arrays import package_of
from plait.sparse._format import TensorFormat
from plait.sparse._named import NamedFormats
from plait.sparse._sharing import Export
from plait.sparse._storage import BaseTensor, Storage

Self = TypeVar("Self", bound="Transposing")


class _Viewed(NamedTuple):
    """The tensor that a transpose views, which is no view itself, and the order of its axes."""

    tensor: Any
    axes: tuple[int, ...]


class _ViewExports(dict[str, Export]):
    """The exports of a transpose. The viewed tensor holds them too, beside its own."""

    def __init__(self, viewed: _Viewed) -> None:
        self._all, self._suffix = viewed.tensor._exports, f" {viewed.axes}"
        # The others keep keys that are no library's name, so they are never handed out as these.
        super().__init__(
            (key.removesuffix(self._suffix) if key.endswith(self._suffix) else f"{key} ", export)
            for key, export in self._all.items()
        )

    def __setitem__(self, package: str, export: Export) -> None:
        super().__setitem__(package, export)
        self._all[package + self._suffix] = export


@lru_cache
def _named(tensor_format: TensorFormat) -> TensorFormat | None:
    """Returns the constant of NamedFormats that equals a format, if there is one."""
    return next((named for named in vars(NamedFormats).values() if tensor_format == named), None)


def _transposed(storage: Storage, axes: tuple[int, ...]) -> Storage:
    """Returns the same arrays with the dimensions reordered. No BATCH dimension may move."""
    if axes == tuple(range(len(storage.shape))):
        return storage._replace()
    _, native = _core.sparse_transposed_format(storage.tensor_format._native, axes)
    assert native is not None
    tensor_format = TensorFormat._of(native)
    shape = tuple(storage.shape[axis] for axis in axes)
    return storage._replace(tensor_format=_named(tensor_format) or tensor_format, shape=shape)


class Transposing(BaseTensor):
    """The part of `Tensor` that makes transposes, and keeps them in step with what they view."""

    _viewed: _Viewed | None = None
    _viewed_storage: Storage | None = None  # what `_storage` was last made from

    def _current(self, operation: str, validate: bool = True) -> Storage:
        viewed = self._viewed
        if viewed is None:
            return super()._current(operation, validate)
        storage = viewed.tensor._current(operation, validate)
        if storage is not self._viewed_storage:
            self._storage, self._viewed_storage = _transposed(storage, viewed.axes), storage
            self._shared, self._exports = viewed.tensor._shared, _ViewExports(viewed)
        elif len(self._exports) != len(viewed.tensor._exports):  # one storage only gains exports
            self._exports = _ViewExports(viewed)
        return self._storage

    def _as_viewed(self, other: Self) -> Self:
        """Returns `other` with its axes in the order of the tensor that this transpose views."""
        assert self._viewed is not None
        if (other.tensor_format, other.shape) != (self.tensor_format, self.shape):
            raise ValueError(
                f"Tensor.copy_: other must be {self.tensor_format.name} of shape {self.shape}, got "
                f"{other.tensor_format.name} of shape {other.shape}"
            )
        axes = self._viewed.axes
        return other.transpose([axes.index(axis) for axis in range(len(axes))])

    def transpose(self: Self, axes: Sequence[int] | None = None) -> Self:
        """Reorders the dimensions. The levels stay as they are, so CSR becomes CSC.

        Args:
            axes: For each dimension of the result, the one of this tensor that it is. By default
                they are reversed.

        Returns:
            A view, which shares this tensor's arrays and sees every change of them. If a BATCH
            dimension moves, it is a copy with DENSE levels in place of the BATCH levels.

        Examples:
            >>> from plait.sparse import NamedFormats, Tensor
            >>> a = Tensor.from_coo([[0, 2]], [5], (2, 3)).convert(NamedFormats.CSR)
            >>> a.transpose().shape, a.transpose().tensor_format.name
            ((3, 2), 'CSC')
        """
        storage = self._current("transpose", validate=False)
        if axes is None:
            axes = tuple(reversed(range(len(storage.shape))))
        order, native = _core.sparse_transposed_format(storage.tensor_format._native, axes)
        if native is None:
            native, fields = _core.sparse_transposed_copy(self._current("transpose"), order)
            return tensor_result(self, TensorFormat._of(native), fields)
        if package_of(storage.arrays[-1]) == "jax":  # whose arrays never change
            return self._of(_transposed(storage, order))
        view = self._of(storage)
        tensor, earlier = self._viewed or (self, range(len(order)))
        view._viewed = _Viewed(tensor, tuple(earlier[axis] for axis in order))
        view._current("transpose", validate=False)
        return view

    @property
    def T(self: Self) -> Self:
        """The view that `transpose` gives, with the dimensions reversed."""
        return self.transpose()
