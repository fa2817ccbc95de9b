"""A tensor's arrays, and the base class that holds, follows and converts them.

The rest of the package imports this module, and is given the class to build. Only `_tensor.py`
knows the public `Tensor`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from plait import _core
from plait._exchange import HOST
from plait.sparse._arguments import (
    array_of,
    by_level,
    expect_format,
    expect_library_has,
    keeps_type,
)
from plait.sparse._arrays import (
    Array,
    address_of,
    device_number,
    is_mutable,
    moved,
    reshaped,
    widened,
)
from plait.sparse._format import TensorFormat
from plait.sparse._sharing import Contents, Export, Snapshot, Source

T = TypeVar("T", bound="BaseTensor")
LevelArrays = Sequence[Array] | Mapping[int, Array]


class Storage(NamedTuple):
    """All that the C++ core needs of a tensor. A change of the indices makes a new Storage.

    The bindings read the fields by position.
    """

    tensor_format: TensorFormat
    arrays: list[Array]  # pos and crd of each level, or None, and then val
    shapes: list[tuple[int, ...]]
    shape: tuple[int, ...]
    index_type: str
    dtype: str
    device: int


class BaseTensor:
    """The part of `Tensor` that needs no other library and no file."""

    _storage: Storage
    _shared: dict[int, Array]  # by place, the caller's index arrays that the tensor stands for
    _source: Source | None
    _exports: dict[str, Export]  # by library

    @classmethod
    def _of(cls: type[T], storage: Storage) -> T:
        """Returns a tensor that takes the arrays of `storage` for its own."""
        self = cls.__new__(cls)
        self._storage, self._shared, self._source, self._exports = storage, {}, None, {}
        return self

    @classmethod
    def _borrowing(
        cls: type[T],
        tensor_format: TensorFormat,
        shape: Sequence[int],
        pos: LevelArrays,
        crd: LevelArrays,
        val: Array,
        validate: bool = True,
    ) -> T:
        """As `from_levels`, for arrays that nobody will change while the tensor is in use."""
        expect_format("from_levels", tensor_format)
        pos = by_level("pos", pos, tensor_format.num_levels)
        crd = by_level("crd", crd, tensor_format.num_levels)
        val = widened("Tensor.from_levels: val", array_of("from_levels: val", val, "float64"))
        fields = _core.sparse_from_levels(
            format=tensor_format._native,
            shape=shape,
            pos=pos,
            crd=crd,
            val=val,
            validate=bool(validate),
        )
        storage = Storage(tensor_format, *fields)
        given = [array for pair in zip(pos, crd, strict=True) for array in pair] + [val]
        for place, array in enumerate(given):
            if storage.arrays[place] is None and storage.shapes[place] != (0,):
                storage.arrays[place] = reshaped(array, storage.shapes[place])
        return cls._of(storage)

    def _holds_values_of(self, values: Array | None) -> bool:
        """Returns whether `val` is a view of `values`, and not a copy."""
        val = self._storage.arrays[-1]
        if values is None or not is_mutable(values):
            return False
        return address_of(val) == address_of(values) or 0 in values.shape

    def _own_indices(self, operation: str, given: Sequence[Array], copy: bool) -> list[Snapshot]:
        """Notes which of the index arrays `given` the tensor borrows.

        With `copy`, it takes copies in their place, and returns a snapshot of each one given.
        """
        arrays, snapshots = self._storage.arrays, []
        borrowed = {
            place: (address_of(array), math.prod(array.shape), array.dtype)
            for place, array in enumerate(arrays[:-1])
            if array is not None
        }
        for array in given:
            key = address_of(array), math.prod(array.shape), array.dtype
            places = [place for place, found in borrowed.items() if found[0] == key[0]]
            snapshot = None
            for place in places:
                whole = borrowed.pop(place) == key
                self._shared[place] = arrays[place]
                if copy:
                    arrays[place] = _core.sparse_copy_array(operation, arrays[place])
                    snapshot = Snapshot(array, arrays[place]) if whole else snapshot
            if copy:
                snapshots.append(snapshot or Snapshot.of(operation, array))
        return snapshots

    def _follow(
        self,
        operation: str,
        contents: Callable[[], Contents | None],
        view_again: Callable[[], BaseTensor],
        copy_indices: bool,
        is_copy: bool = False,
    ) -> None:
        """Makes a new tensor follow its source. `Source` describes the arguments."""
        seen, snapshots = contents(), []
        if seen is not None:
            snapshots = self._own_indices(operation, seen.indices, copy_indices or is_copy)
            if is_copy:
                snapshots.append(Snapshot.of(operation, seen.values))
                self._shared = {}
        self._source = Source(contents, view_again, seen, snapshots, is_copy)

    def _current(self, operation: str, validate: bool = True) -> Storage:
        """Returns the storage, once it agrees with every array that the tensor shares.

        Every operation begins with this. Without `validate` it reads no indices, and so notices
        only arrays that were replaced or resized.
        """
        if self._source is not None and self._source.has_changed(operation, validate):
            try:
                new = self._source.view_again()
            except ValueError as error:
                raise ValueError(
                    f"{operation}: the arrays that the tensor views were changed, and no longer "
                    f"make a tensor ({error})"
                ) from None
            self._storage, self._shared, self._source = new._storage, new._shared, new._source
            self._exports = {}
        if validate:
            for export in self._exports.values():
                export.expect_unchanged(operation)
        return self._storage

    def _with_arrays(self: T, move: Callable[[Array], Array], device: int = 0) -> T:
        """Returns a tensor on `device` that has move(array) for each array of this one."""
        arrays = [None if array is None else move(array) for array in self._storage.arrays]
        return self._of(self._storage._replace(arrays=arrays, device=device))

    def _with_true_as_one(self: T) -> T:
        """Returns the tensor with 1 for each value but 0, since true plus true is true."""
        *levels, val = self._storage.arrays
        return self._of(self._storage._replace(arrays=[*levels, widened("val", val != 0)]))

    @classmethod
    def from_levels(
        cls: type[T],
        tensor_format: TensorFormat,
        shape: Sequence[int],
        pos: LevelArrays,
        crd: LevelArrays,
        val: Array,
        *,
        validate: bool = True,
    ) -> T:
        """Views the arrays of a format's levels as a tensor.

        Args:
            tensor_format: The format that the arrays are in.
            shape: The extent of each dimension.
            pos: Each level's offsets, as a list or a dict by level. A level that has none may be
                None, empty, or left out of the dict.
            crd: Each level's coordinates, given in the same way.
            val: The values, in the order of the last level.
            validate: Whether to check the indices, now and whenever they change. With False, you
                promise that they are right and stay as they are.

        Returns:
            A tensor that shares `val` and follows changes to the arrays. If `val` is strided, or
            has a type that tensors lack, the tensor is a copy.

        Examples:
            >>> from plait.sparse import NamedFormats, Tensor
            >>> pos, crd = {1: [0, 1, 2]}, {1: [1, 0]}
            >>> Tensor.from_levels(NamedFormats.CSR, (2, 2), pos, crd, [5, 6]).to_dense().tolist()
            [[0, 5], [6, 0]]
        """
        expect_format("from_levels", tensor_format)
        levels = tensor_format.num_levels
        pos, crd = by_level("pos", pos, levels), by_level("crd", crd, levels)
        self = cls._borrowing(tensor_format, shape, pos, crd, val, validate)
        given = [array for array in [*pos, *crd] if array is not None and is_mutable(array)]
        if not given:
            return self
        shape, contents = self._storage.shape, Contents((), given, None)

        def view_again() -> BaseTensor:
            return cls.from_levels(tensor_format, shape, pos, crd, val, validate=validate)

        if self._holds_values_of(val):
            self._follow("Tensor.from_levels", lambda: contents, view_again, bool(validate))
        else:
            self._own_indices("Tensor.from_levels", given, copy=True)
            self._shared = {}
        return self

    def convert(
        self: T,
        tensor_format: TensorFormat | None = None,
        index_type: Any = None,
        dtype: Any = None,
        drop_zeros: bool = False,
        *,
        copy: bool | None = True,
        validate: bool = True,
    ) -> T:
        """Converts the tensor to another format or other types, on the same device.

        Args:
            tensor_format: The new format, or None to keep this tensor's.
            index_type: int32 or int64, or None to keep this tensor's unless a count overflows it.
            dtype: The type of the new values, or None to keep this tensor's.
            drop_zeros: Whether to leave out explicit zeros. Those that only pad a format, such as a
                dense, blocked or diagonal one, are always left out.
            copy: With None or False, a tensor that has the format and the types already is returned
                itself, unless `drop_zeros` is set.
            validate: Whether to check that each value fits `dtype`, and to look for changes to
                indices that the tensor shares.

        Returns:
            A new tensor, which shares no memory with this one, or else this one as `copy` allows.

        Examples:
            >>> from plait.sparse import NamedFormats, Tensor
            >>> coo = Tensor.from_coo([[0, 1], [2, 0]], [5, 6], (3, 2))
            >>> coo.convert(NamedFormats.CSR).pos(1).tolist()
            [0, 1, 1, 2]
        """
        storage = self._current("Tensor.convert", validate)
        tensor_format = storage.tensor_format if tensor_format is None else tensor_format
        expect_format("convert", tensor_format)
        if (
            not (copy or drop_zeros)
            and tensor_format == storage.tensor_format
            and keeps_type("index_type", index_type, storage.index_type)
            and keeps_type("dtype", dtype, storage.dtype)
        ):
            return self
        expect_library_has(storage.arrays[-1], "index_type", index_type)
        expect_library_has(storage.arrays[-1], "dtype", dtype)
        fields = _core.sparse_convert(
            storage,
            format=tensor_format._native,
            index_type=index_type,
            dtype=dtype,
            drop_zeros=bool(drop_zeros),
            validate=bool(validate),
        )
        return self._of(Storage(tensor_format, *fields))

    def to(self: T, device_id: int | str) -> T:
        """Moves the tensor to a device.

        Args:
            device_id: "cpu", or a GPU's number.

        Returns:
            The tensor itself if it is already there, and otherwise a copy. On a GPU, NumPy arrays
            become CuPy's, or PyTorch's if only that is installed.
        """
        device = device_number(device_id)
        if device == self._current("Tensor.to", validate=False).device:
            return self
        _core.sparse_expect_usable("Tensor.to", self._current("Tensor.to"))
        return self._with_arrays(lambda array: moved(array, device), device)

    @property
    def _described(self) -> Storage:
        """The storage, for a property, which must not read the indices."""
        return self._current("Tensor", validate=False)

    @property
    def tensor_format(self) -> TensorFormat:
        """The format that the tensor is stored in."""
        return self._described.tensor_format

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each dimension."""
        return self._described.shape

    @property
    def extents(self) -> list[int]:
        """The shape, as a list."""
        return list(self.shape)

    @property
    def levels(self) -> list[int]:
        """The extent of each level."""
        return list(self.tensor_format._native.level_extents(self.shape))

    @property
    def size(self) -> int:
        """The number of elements, stored or not."""
        return math.prod(self.shape)

    @property
    def nse(self) -> int:
        """The number of stored elements, padding included."""
        return self._described.shapes[-1][0]

    @property
    def num_dimensions(self) -> int:
        """The length of the shape."""
        return len(self.shape)

    @property
    def num_levels(self) -> int:
        """The number of levels of the format."""
        return self.tensor_format.num_levels

    @property
    def dtype(self) -> str:
        """The name of the values' type, such as "float32"."""
        return self._described.dtype

    @property
    def index_type(self) -> str:
        """The name of the indices' type: "int32" or "int64"."""
        return self._described.index_type

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda"."""
        return "cpu" if self._described.device == HOST else "cuda"

    @property
    def device_id(self) -> int | str:
        """Either "cpu" or the GPU's number."""
        return "cpu" if self._described.device == HOST else self._storage.device
