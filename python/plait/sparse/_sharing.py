"""Noticing that a program has changed an array that it shares with a tensor.

Kernels trust a tensor's indices, so they read a copy that no other object can write to. The values
are shared, though, and a method such as SciPy's eliminate_zeros() moves them and the indices
together. Each operation therefore first compares the shared indices with the tensor's own.

An array's *place* is its number in `Storage.arrays`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from plait import _core
from plait.sparse._arrays import Array, address_of


class Snapshot(NamedTuple):
    """A shared array, and a copy of what it held when the tensor last agreed with it."""

    array: Array
    copy: Array

    @classmethod
    def of(cls, operation: str, array: Array) -> "Snapshot":
        """Returns a snapshot of what `array` holds now."""
        return cls(array, _core.sparse_copy_array(operation, array))

    def holds(self, operation: str) -> bool | None:
        """Returns whether the array is unchanged, or None while a CUDA graph is being captured."""
        return _core.sparse_is_unchanged(operation, self.array, snapshot=self.copy)


class Contents(NamedTuple):
    """The arrays that a matrix has at the moment. `values` is None where it need not be watched."""

    shape: Sequence[int]
    indices: Sequence[Array]
    values: Array | None

    def identity(self) -> list[Any]:
        """Returns a value that changes when an array is replaced or resized. It reads no data."""
        arrays = self.indices if self.values is None else [*self.indices, self.values]
        return [self.shape, *map(_identity_of, arrays)]


def _identity_of(array: Array) -> tuple[Any, ...]:
    """Returns where `array` lies in memory, with its shape, strides and type."""
    strides = array.stride() if hasattr(array, "stride") else array.strides
    return address_of(array), array.shape, strides, array.dtype


@dataclass
class Source:
    """The matrix or arrays that a tensor was made from, and that it follows.

    Attributes:
        contents: Lists the source's arrays. It gives None for one without any, such as SciPy's DOK.
        view_again: Makes a new tensor of the source as it is now.
        seen: What `contents` gave when the tensor was made. It keeps those arrays alive.
        snapshots: The arrays whose elements must be compared.
        is_copy: Whether the tensor had to copy the values, which then have a snapshot too.
    """

    contents: Callable[[], Contents | None]
    view_again: Callable[[], Any]
    seen: Contents | None
    snapshots: list[Snapshot]
    is_copy: bool

    def __post_init__(self) -> None:
        self._identity = self.seen and self.seen.identity()

    def has_changed(self, operation: str, validate: bool) -> bool:
        """Returns whether to view the source again. Without `validate`, a view reads no data."""
        now = self.contents()
        if now is None or now.identity() != self._identity:
            return True
        if not (validate or self.is_copy):
            return False
        answers = [snapshot.holds(operation) for snapshot in self.snapshots]
        if self.is_copy and None in answers:
            raise ValueError(
                f"{operation}: the matrix had to be copied, so a CUDA graph would not see its new "
                "values; pass Tensor.from_package(a), and change that tensor's val"
            )
        return False in answers


@dataclass
class Export:
    """The index arrays that `to_package` has handed to one library.

    Attributes:
        indices: The arrays, as that library's constructor takes them.
        snapshots: By place, those that the tensor's source does not already watch.
        matrix: The sparse tensor, if the library is PyTorch. Every export is an alias of it, so its
            version counter counts the writes to all of them.
        version: That counter when the arrays were last compared, or None to compare them each time.
    """

    indices: Sequence[Array]
    snapshots: Mapping[int, Snapshot]
    matrix: Any = None
    version: int | None = None

    def expect_unchanged(self, operation: str) -> None:
        """Refuses to go on if the exported indices have changed."""
        if self.version is not None and self.version == self.matrix._version:
            return
        answers = [snapshot.holds(operation) for snapshot in self.snapshots.values()]
        if False in answers:
            raise ValueError(
                f"{operation}: the indices of a matrix from to_package() were changed in place, as "
                "by eliminate_zeros(), and the tensor shares its values; make a new tensor with "
                "Tensor.from_package(matrix), or export tensor.clone() instead"
            )
        if self.version is not None and None not in answers:
            self.version = self.matrix._version
