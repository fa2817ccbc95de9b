"""Sums, diagonals, triangles and indexing."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import _core, _exchange
from plait._arguments import checked
from plait.sparse._algebra.results import dense_result, tensor_result
from plait.sparse._arrays import Array, package_of, type_name, widened
from plait.sparse._named import coo_of_rank
from plait.sparse._storage import BaseTensor, T

_ARRAY = "index: an array of subscripts"


def _subscript(given: Any, extent: int | None) -> Any:
    """Returns an int, a slice, the ellipsis, or an array of an index type."""
    if given is Ellipsis or isinstance(given, slice):
        return given
    if isinstance(given, list | tuple | range):
        given = checked(_ARRAY, _exchange.host_array, given) if given else np.empty(0, np.int64)
    is_array = checked(_ARRAY, _exchange.library_of, given) is not None
    is_boolean = type_name(given) == "bool" if is_array else isinstance(given, bool | np.bool_)
    if is_array and getattr(given, "ndim", 1) > 0:
        if not is_boolean:
            return widened(_ARRAY, given)
        if extent is not None and tuple(given.shape) != (extent,):
            raise IndexError(f"index: a mask must have shape {(extent,)}, got {tuple(given.shape)}")
        return given.nonzero()[:, 0] if package_of(given) == "torch" else given.nonzero()[0]
    if is_boolean or not hasattr(given, "__index__"):
        raise TypeError(
            f"index: a subscript must be an integer, a slice, ... or an array, got {given!r}"
        )
    coordinate = operator.index(given)
    if not -(2**63) <= coordinate < 2**63:
        raise IndexError(f"index: {coordinate} is out of range for any dimension")
    return coordinate


def _subscripts(key: Any, shape: tuple[int, ...]) -> list[Any]:
    """Returns what stood in the brackets, as C++ takes it. That checks how many there are."""
    given = key if isinstance(key, tuple) else (key,)
    subscripts, dimension = [], 0
    for item in given:
        subscripts.append(_subscript(item, shape[dimension] if dimension < len(shape) else None))
        dimension += max(len(shape) - len(given) + 1, 0) if item is Ellipsis else 1
    return subscripts


class Parts(BaseTensor):
    """The part of `Tensor` that sums it, or takes some of its entries."""

    __iter__ = None  # Python would otherwise iterate, and answer `in`, through __getitem__

    def sum(self, axis: int | Sequence[int] | None = None, *, out: None = None) -> Array:
        """Sums over some dimensions. Floating values are added in float64, in a fixed order.

        Args:
            axis: The dimension or dimensions to sum over. By default it is all of them.
            out: Must be None, which `np.sum` passes.

        Returns:
            A dense array with the other dimensions. It has the tensor's type, or int64 for int32.

        Examples:
            >>> from plait.sparse import Tensor
            >>> Tensor.from_coo([[0, 0], [0, 2], [1, 2]], [1, 2, 3], (2, 3)).sum(0).tolist()
            [1, 0, 5]
        """
        if out is not None:
            raise TypeError("sum: out must be None; assign the result instead")
        return dense_result(*_core.sparse_sum(self._current("sum"), axis=axis))

    def diagonal(self, k: int = 0) -> Array:
        """Reads a diagonal of the matrix, or of each matrix in the last two dimensions.

        Args:
            k: The diagonal, as its column less its row.

        Returns:
            A dense array whose last axis runs along the diagonal.
        """
        return dense_result(*_core.sparse_diagonal(self._current("diagonal"), k=k))

    def tril(self: T, k: int = 0) -> T:
        """Keeps the lower triangle of the matrix, or of each matrix in the last two dimensions.

        Args:
            k: The highest diagonal to keep, as its column less its row.

        Returns:
            A new tensor of the same format and shape.
        """
        storage = self._current("tril")
        fields = _core.sparse_triangle(storage, k=k, upper=False)
        return tensor_result(self, storage.tensor_format, fields)

    def triu(self: T, k: int = 0) -> T:
        """Keeps the upper triangle of the matrix, or of each matrix in the last two dimensions.

        Args:
            k: The lowest diagonal to keep, as its column less its row.

        Returns:
            A new tensor of the same format and shape.
        """
        storage = self._current("triu")
        fields = _core.sparse_triangle(storage, k=k, upper=True)
        return tensor_result(self, storage.tensor_format, fields)

    def __getitem__(self, key: Any) -> Any:
        """Copies a part by NumPy's rules, for integers, slices, ... and one array or mask."""
        storage = self._current("index")
        fields = _core.sparse_index(storage, _subscripts(key, storage.shape))
        arrays, _, shape, *_ = fields
        if not shape:
            return dense_result(arrays[-1], ())
        keeps_rank = len(shape) == len(storage.shape)
        tensor_format = storage.tensor_format if keeps_rank else coo_of_rank(len(shape))
        return tensor_result(self, tensor_format, fields)
