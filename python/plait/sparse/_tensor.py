"""The sparse tensor."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from plait import _core
from plait._exchange import HOST
from plait._files import AnyPath
from plait.sparse._arguments import array_of, by_level, expect_format, expect_library_has, reshaped
from plait.sparse._arrays import device_number, moved
from plait.sparse._format import TensorFormat
from plait.sparse._io.printing import printed
from plait.sparse._named import NamedFormats, coo_of_rank

Array = Any


class Storage(NamedTuple):
    """bindings/sparse.cpp reads and writes these fields by position."""

    arrays: list[Array]  # pos and crd of each level, or None, and then val
    shapes: list[tuple[int, ...]]
    shape: tuple[int, ...]
    index_type: str
    dtype: str
    device: int


class Tensor:
    """Level arrays and values in some format. Make one with a `from_` method.

    The arrays belong to one library on one device, and so do those of every result.
    """

    __array_ufunc__ = None  # so that NumPy does not take a tensor for a scalar
    _format: TensorFormat
    _storage: Storage
    _base: Any = None
    _overwrites = 0  # by copy_, after which a plan is stale

    def __init__(self) -> None:
        raise TypeError("Tensor: use from_package, from_coo, from_levels or another from_ method")

    @classmethod
    def _of(cls, tensor_format: TensorFormat, fields: Sequence[Any]) -> Tensor:
        self = cls.__new__(cls)
        self._format = tensor_format
        self._storage = Storage(*fields)
        return self

    # These modules build on Tensor, so they are imported on use.

    @classmethod
    def from_package(cls, x: Any, *, validate: bool = True) -> Tensor:
        """A view of a dense or sparse array of NumPy, SciPy, CuPy or PyTorch.

        Unsorted or repeated entries give a sorted, summed copy instead. `validate=False` takes
        the indices to be in range, sorted and distinct."""
        from plait.sparse._interop.importing import from_package

        tensor = from_package(x, validate)
        if tensor is not x:
            tensor._base = x
        return tensor

    def to_package(self, package: Any = None) -> Any:
        """A view as an array of `package`, by default the library that holds the arrays."""
        from plait.sparse._interop.exporting import to_package

        return to_package(self, package)

    @classmethod
    def from_file(cls, path: AnyPath, index_base: int = 1) -> Tensor:
        """Reads .mtx, .tns (whose indices count from `index_base`), either gzipped, or .npz."""
        from plait.sparse._io.files import from_file

        return from_file(path, index_base)

    def to_file(self, path: AnyPath) -> None:
        """Writes the entries as .mtx or .tns, either gzipped, or the whole tensor as .npz."""
        from plait.sparse._io.files import to_file

        to_file(self, path)

    def draw(self, path: AnyPath | None = None) -> Any:
        """A matplotlib figure of the entries, which is also saved if a path is given."""
        from plait.sparse._io.draw import draw

        return draw(self, path)

    def __getstate__(self) -> dict[str, Any]:
        from plait.sparse._io.pickling import state_of_tensor

        return state_of_tensor(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        from plait.sparse._io.pickling import tensor_of_state

        vars(self).update(vars(tensor_of_state(state)))

    def __matmul__(self, other: Array) -> Array:
        from plait.sparse._matmul import matmul

        return matmul(self, other)

    def __rmatmul__(self, other: Array) -> Array:
        from plait.sparse._matmul import rmatmul

        return rmatmul(self, other)

    @classmethod
    def from_levels(
        cls,
        tensor_format: TensorFormat,
        shape: Sequence[int],
        pos: Sequence[Array] | Mapping[int, Array],
        crd: Sequence[Array] | Mapping[int, Array],
        val: Array,
        *,
        validate: bool = True,
    ) -> Tensor:
        """A view of level arrays. `pos` and `crd` have one item for each level, which is None or
        empty where the level has no such array. Strided arrays are copied."""
        expect_format("from_levels", tensor_format)
        pos = by_level("pos", pos, tensor_format.num_levels)
        crd = by_level("crd", crd, tensor_format.num_levels)
        val = array_of("from_levels: val", val, "float64")
        self = cls._of(
            tensor_format,
            _core.sparse_from_levels(tensor_format._native, shape, pos, crd, val, bool(validate)),
        )
        given = [array for pair in zip(pos, crd, strict=True) for array in pair] + [val]
        arrays, shapes = self._storage[:2]
        for place, array in enumerate(given):
            if arrays[place] is None and shapes[place] != (0,):
                arrays[place] = reshaped(array, shapes[place])
        return self

    @classmethod
    def from_coo(
        cls, coordinates: Array, values: Array, shape: Sequence[int], *, validate: bool = True
    ) -> Tensor:
        """Sorted COO from [entries, rank] coordinates in any order. Duplicates are summed."""
        rows = array_of("from_coo: coordinates", coordinates)
        if isinstance(coordinates, list | tuple) and not coordinates:
            rows = rows.reshape(0, np.size(shape))
        values = array_of("from_coo: values", values, "float64")
        fields = _core.sparse_from_coo(rows, values, shape, bool(validate))
        return cls._of(coo_of_rank(len(fields[2])), fields)

    @classmethod
    def from_kernel_map(
        cls, kernel_map: Array, num_sources: int, *, validate: bool = True
    ) -> Tensor:
        """[offsets, targets, sources] in BatchedCSR, with a float32 1 for each hit."""
        fields = _core.sparse_from_kernel_map(kernel_map, num_sources, bool(validate))
        return cls._of(NamedFormats.BatchedCSR, fields)

    @classmethod
    def from_neighbors(
        cls, neighbors: tuple[Array, Array], num_references: int, *, validate: bool = True
    ) -> Tensor:
        """[queries, references] in CSR, from the (distances, indices) that `knn` returns.

        A distance of 0 is an entry, and a missing neighbour is none."""
        if not isinstance(neighbors, tuple | list) or len(neighbors) != 2:
            raise TypeError("Tensor.from_neighbors: neighbors must be a pair (distances, indices)")
        fields = _core.sparse_from_neighbors(*neighbors, num_references, bool(validate))
        return cls._of(NamedFormats.CSR, fields)

    def convert(
        self,
        tensor_format: TensorFormat | None = None,
        index_type: Any = None,
        dtype: Any = None,
        drop_zeros: bool = False,
        *,
        validate: bool = True,
    ) -> Tensor:
        """A new tensor in any format and types, on the same device. None keeps this tensor's.

        Zeros of a padded format are dropped, and with `drop_zeros` those of any other too.
        `validate` checks that each value fits `dtype`."""
        tensor_format = self._format if tensor_format is None else tensor_format
        expect_format("convert", tensor_format)
        expect_library_has(self.val, "index_type", index_type)
        expect_library_has(self.val, "dtype", dtype)
        fields = _core.sparse_convert(
            self, tensor_format._native, index_type, dtype, bool(drop_zeros), bool(validate)
        )
        return self._of(tensor_format, fields)

    def to_dense(self) -> Array:
        """A new row-major array."""
        return reshaped(_core.sparse_to_dense(self), self.shape)

    def get_value(self, index: Sequence[int]) -> int | float | complex | None:
        """One element, or None if it is not stored. Padding gives 0."""
        value: int | float | complex | None = _core.sparse_get_value(self, index)
        return value

    def clone(self) -> Tensor:
        """A copy of every array."""
        return self._of(self._format, _core.sparse_clone(self))

    def copy_(self, other: Tensor) -> Tensor:
        """Overwrites the arrays from a tensor of the same format, shape, types and counts."""
        if not isinstance(other, Tensor):
            raise TypeError(f"Tensor.copy_: other must be a Tensor, got {type(other).__name__}")
        _core.sparse_copy(self, other)
        self._overwrites += 1
        return self

    def to(self, device_id: int | str) -> Tensor:
        """The tensor on "cpu" or on a GPU, given by its number: itself if it is already there.

        NumPy arrays become CuPy's, or PyTorch's if only that is installed."""
        device = device_number(device_id)
        if device == self._storage.device:
            return self
        return self._with_arrays(lambda array: moved(array, device), device)

    def _with_arrays(self, move: Callable[[Array], Array], device: int = 0) -> Tensor:
        arrays = [None if array is None else move(array) for array in self._storage.arrays]
        return self._of(self._format, self._storage._replace(arrays=arrays, device=device))

    def _level_array(self, name: str, level: int) -> Array:
        if not isinstance(level, numbers.Integral):
            raise TypeError(f"Tensor.{name}: level must be an integer, got {level!r}")
        if not 0 <= int(level) < self.num_levels:
            raise ValueError(
                f"Tensor.{name}: level must be one of {[*range(self.num_levels)]}, got {level}"
            )
        array = self._storage.arrays[2 * level + (name == "crd")]
        return _core.sparse_empty_like(self.val, self.index_type) if array is None else array

    def pos(self, level: int) -> Array:
        """Where each parent's children begin. Empty for a level that has none."""
        return self._level_array("pos", level)

    def crd(self, level: int) -> Array:
        """The level's coordinates. Empty for a level that has none."""
        return self._level_array("crd", level)

    @property
    def val(self) -> Array:
        """The stored values, flat."""
        return self._storage.arrays[-1]

    @property
    def base(self) -> Any:
        """What `from_package` was given, or None for a tensor that was made in another way."""
        return self._base

    @property
    def tensor_format(self) -> TensorFormat:
        return self._format

    @property
    def shape(self) -> tuple[int, ...]:
        return self._storage.shape

    @property
    def extents(self) -> list[int]:
        """The shape, as a list."""
        return list(self.shape)

    @property
    def levels(self) -> list[int]:
        """The extent of each level."""
        return list(self._format._native.level_extents(self.shape))

    @property
    def size(self) -> int:
        """The number of elements, stored or not."""
        return math.prod(self.shape)

    @property
    def nse(self) -> int:
        """The number of stored elements, padding included."""
        return self._storage.shapes[-1][0]

    @property
    def num_dimensions(self) -> int:
        return len(self.shape)

    @property
    def num_levels(self) -> int:
        return self._format.num_levels

    @property
    def dtype(self) -> str:
        return self._storage.dtype

    @property
    def index_type(self) -> str:
        return self._storage.index_type

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda"."""
        return "cpu" if self._storage.device == HOST else "cuda"

    @property
    def device_id(self) -> int | str:
        """Either "cpu" or the GPU's number."""
        return "cpu" if self._storage.device == HOST else self._storage.device

    def __repr__(self) -> str:
        return printed(self)
