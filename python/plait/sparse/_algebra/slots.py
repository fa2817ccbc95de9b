"""The coordinates of a tensor's stored values, and a user's function of both."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from plait import _core
from plait.sparse._arrays import Array, moved, package_of, viewed_as
from plait.sparse._named import NamedFormats
from plait.sparse._storage import BaseTensor, Storage

_NAME = "Tensor.run_kernel"


class SlotCoordinates(NamedTuple):
    """The element that each slot of a tensor's `val` stands for.

    Attributes:
        coordinates: [nse, rank], of the tensor's index type. The row of a slot outside the tensor
            is 0.
        mask: [nse], bool. It is false for the slots of a padded format that lie outside the tensor.
    """

    coordinates: Array
    mask: Array


def _as_values(returned: Any, count: int, storage: Storage) -> Array:
    """Returns what a kernel gave as `count` values of the tensor's library, device and type."""
    library = package_of(storage.arrays[-1])
    if isinstance(returned, numbers.Number | np.bool_):
        filled = np.full(count, returned)
        returned = viewed_as(library, moved(filled, storage.device))
    if package_of(returned) != library:
        raise TypeError(
            f"{_NAME}: the kernel must return a {library} array or a number, "
            f"got {type(returned).__name__}"
        )
    if tuple(returned.shape) != (count,):
        raise ValueError(
            f"{_NAME}: the kernel must return shape {(count,)}, got {tuple(returned.shape)}"
        )
    try:
        vector = BaseTensor._borrowing(NamedFormats.DenseVector, (count,), {}, {}, returned)
        if vector.dtype != storage.dtype:
            vector = vector.convert(dtype=storage.dtype)
    except (TypeError, ValueError) as error:
        reason = str(error).partition(": ")[2]
        raise type(error)(f"{_NAME}: in what the kernel returned, {reason}") from None
    return vector._storage.arrays[-1]


class Slots(BaseTensor):
    """The part of `Tensor` that pairs each stored value with its coordinates."""

    val: Array
    _kernel: tuple[Callable[..., Any], bool] | None = None

    def coordinates(self) -> SlotCoordinates:
        """Finds the element that each stored value stands for.

        Returns:
            The coordinates, in the order of `val`, and a mask of the slots inside the tensor.

        Examples:
            >>> from plait.sparse import NamedFormats, Tensor
            >>> a = Tensor.from_coo([[0, 2], [1, 0]], [5, 6], (2, 3)).convert(NamedFormats.CSC)
            >>> a.coordinates().coordinates.tolist(), a.val.tolist()
            ([[1, 0], [0, 2]], [6, 5])
        """
        return SlotCoordinates(*_core.sparse_coordinates(self._current("coordinates")))

    def set_kernel(self, f: Callable[..., Any], with_indices: bool = True) -> None:
        """Chooses the function that `run_kernel` applies to the stored values.

        Args:
            f: The function, f(v, i, j, ...) or f(v). Each run calls it once, with whole arrays of
                the tensor's library. It returns the new values, or one number for all.
            with_indices: Whether `f` takes the coordinates. It then gets the slots inside the
                tensor, padding included, and otherwise every slot.

        Examples:
            >>> from plait.sparse import Tensor
            >>> a = Tensor.from_coo([[0, 2], [1, 0]], [5, 6], (2, 3))
            >>> a.set_kernel(lambda v, i, j: 100 * v + 10 * i + j)
            >>> a.run_kernel()
            >>> a.val.tolist()
            [502, 610]
        """
        if not callable(f):
            raise TypeError(f"Tensor.set_kernel: f must be a function, got {type(f).__name__}")
        self._kernel = f, bool(with_indices)

    def run_kernel(self) -> None:
        """Replaces the stored values, in place, with what the function of `set_kernel` gives."""
        if self._kernel is None:
            raise ValueError(f"{_NAME}: there is no kernel; call set_kernel first")
        f, with_indices = self._kernel
        storage = self._current(_NAME)
        _core.sparse_expect_usable(_NAME, storage)
        val = storage.arrays[-1]
        if not with_indices:
            self.val = _as_values(f(val), len(val), storage)
            return
        coordinates, mask = _core.sparse_coordinates(storage)
        if mask.all():
            self.val = _as_values(f(val, *coordinates.T), len(val), storage)
            return
        inside = val[mask]
        new = _as_values(f(inside, *coordinates[mask].T), len(inside), storage)
        if package_of(val) == "jax":
            self.val = val.at[mask].set(new)
        else:
            val[mask] = new
