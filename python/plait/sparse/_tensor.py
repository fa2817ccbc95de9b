"""The public sparse tensor: the base class, joined to other libraries, files and products."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from plait import _core, _exchange
from plait._arguments import checked
from plait._files import AnyPath
from plait.sparse._algebra import Algebra
from plait.sparse._arguments import array_of
from plait.sparse._arrays import Array, address_of, is_mutable, package_of, reshaped, viewed_as
from plait.sparse._constructors import Constructors
from plait.sparse._interop import exporting, importing
from plait.sparse._io import draw, draw_storage, files, pickling, printing
from plait.sparse._matmul import rmatmul, times
from plait.sparse._named import NamedFormats
from plait.sparse._operator import LinearOperator
from plait.sparse._sharing import Snapshot
from plait.sparse._storage import Storage
from plait.sparse._values import gives_results


@gives_results
class Tensor(Constructors, Algebra, LinearOperator):
    """A sparse tensor in any format. Make one with a `from_` method.

    Its arrays belong to one library on one device, and so do those of every result.

    Examples:
        >>> import numpy as np
        >>> from plait.sparse import NamedFormats, Tensor
        >>> a = Tensor.from_package(np.array([[1, 0, 2], [0, 3, 0]])).convert(NamedFormats.CSR)
        >>> a.val.tolist(), (a @ np.array([1, 1, 1])).tolist()
        ([1, 2, 3], [3, 3])
    """

    __array_ufunc__ = None  # NumPy's operators then leave `array @ tensor` to __rmatmul__
    _base: Any = None

    def __init__(self) -> None:
        raise TypeError("Tensor: use from_package, from_coo, from_levels or another from_ method")

    @classmethod
    def from_package(cls, x: Any, *, validate: bool = True) -> Tensor:
        """Views another library's array as a tensor.

        Args:
            x: A dense array of NumPy, CuPy, PyTorch or JAX, or a sparse one of SciPy, CuPy or
                PyTorch.
            validate: Whether to check the indices, now and whenever they change. With False, you
                promise that they are in range, sorted and distinct, and stay so.

        Returns:
            A tensor that shares the values of `x`, and follows it when it changes. It is a copy if
            `x` is strided, unsorted, repeats a coordinate, or has a type that tensors lack.

        Examples:
            >>> import numpy as np
            >>> from plait.sparse import Tensor
            >>> Tensor.from_package(np.eye(2)).tensor_format.name
            'DenseMatrixRight'
        """
        if isinstance(x, cls):
            return x
        tensor = importing.from_package(cls, x, validate)
        tensor._base = x
        return tensor

    def to_package(self, package: Any = None) -> Any:
        """Views the tensor as another library's array.

        Args:
            package: "numpy", "scipy", "cupy", "torch" or "jax", or that module. By default it is
                the library of the tensor's arrays, and SciPy for NumPy's.

        Returns:
            A dense or sparse array that shares the tensor's values.

        Raises:
            TypeError: If the library lacks the format. The message lists those that it has.
        """
        return exporting.to_package(self, package)

    @classmethod
    def from_file(cls, path: AnyPath, index_base: int = 1) -> Tensor:
        """Reads a tensor from a file.

        Args:
            path: A .mtx or .tns file, which may be compressed as .gz, .bz2 or .xz, or a .npz file
                of Plait or SciPy.
            index_base: The number of the first row in a text file: 1 or 0.

        Returns:
            A tensor of NumPy arrays.
        """
        return files.from_file(cls, path, index_base)

    def to_file(self, path: AnyPath) -> None:
        """Writes the tensor to a file, which is replaced only once the new one is whole.

        Args:
            path: A .mtx or .tns file for the shape and entries, with .gz, .bz2 or .xz after it to
                compress it, or a .npz file, which keeps the format and types too.
        """
        files.to_file(self, path)

    def draw(self, path: AnyPath | None = None) -> Any:
        """Draws the values of a small tensor, or the pattern of a large one.

        Args:
            path: Where to save the picture, if anywhere. Its ending chooses the kind of file.

        Returns:
            A matplotlib figure.
        """
        return draw.draw(self, path)

    def draw_storage(self, path: AnyPath | None = None) -> Any:
        """Draws each level's arrays, and the values. A long array shows its two ends.

        Args:
            path: Where to save the picture, if anywhere. Its ending chooses the kind of file.

        Returns:
            A matplotlib figure.
        """
        return draw_storage.draw_storage(self, path)

    def to_dense(self) -> Array:
        """Writes out every element.

        Returns:
            A new row-major array, of the tensor's library and on its device.
        """
        storage = self._current("Tensor.to_dense")
        return reshaped(_core.sparse_to_dense(storage), storage.shape)

    def get_value(self, index: Sequence[int]) -> int | float | complex | None:
        """Looks up one element.

        Args:
            index: Its coordinate in each dimension.

        Returns:
            Its value, which is 0 for padding, or None if the element is not stored.
        """
        storage = self._current("Tensor.get_value")
        return _core.sparse_get_value(storage, index)

    def clone(self) -> Tensor:
        """Copies the tensor.

        Returns:
            A tensor that shares no memory with this one, or with anything that this one views.
        """
        storage = self._current("Tensor.clone")
        return self._of(Storage(storage.tensor_format, *_core.sparse_clone(storage)))

    def copy_(self, other: Tensor) -> Tensor:
        """Overwrites the indices and values, also in the matrices that share them.

        Args:
            other: A tensor of the same format, shape and types, with as many entries at each level.

        Returns:
            This tensor.
        """
        name = "Tensor.copy_"
        if not isinstance(other, Tensor):
            raise TypeError(f"{name}: other must be a Tensor, got {type(other).__name__}")
        if self._viewed is not None:  # a transpose, whose arrays the viewed tensor watches
            self._viewed.tensor.copy_(self._as_viewed(other))
            return self
        storage, new = self._current(name), other._current(name)
        exported = [item for export in self._exports.values() for item in export.snapshots.items()]
        shared = [*self._shared.items(), *((place, found.array) for place, found in exported)]
        shared = [(place, array) for place, array in shared if array is not storage.arrays[place]]
        for _, array in shared:
            if library := _exchange.library_of(array):
                checked(f"{name}: a shared array", library.expect_writable, array)
        self._expect_source_can_take(new)
        self._prepare_to_take(new)
        _core.sparse_copy(target=storage, source=new)

        self._storage = storage._replace()  # a plan is stale once the storage is another object
        for place, array in shared:
            array[...] = viewed_as(package_of(array), storage.arrays[place]).reshape(array.shape)
        for place, snapshot in exported:
            if snapshot.copy is not storage.arrays[place]:
                snapshot.copy[...] = snapshot.array
        if self._source is not None and self._source.is_copy:
            self._source = None
        return self

    def _expect_source_can_take(self, new: Storage) -> None:
        """Refuses new indices where the viewed matrix would get only the values."""
        source, own = self._source, self._storage.arrays
        if source is None or source.is_copy or source.seen is None:
            return
        writable = {address_of(array) for array in self._shared.values()}
        if len(writable) >= len(source.seen.indices) or new.tensor_format != self.tensor_format:
            return
        pairs = zip(own[:-1], new.arrays[:-1], strict=True)
        if not all(Snapshot(a, b).holds("Tensor.copy_") for a, b in pairs if a is not None):
            raise ValueError(
                "Tensor.copy_: other must have the same indices, since the tensor shares the "
                "values of a matrix whose indices it cannot write; copy into a clone() instead"
            )

    def _level_array(self, name: str, level: int) -> Array:
        """Returns the `pos` or `crd` of a level, in a form that cannot corrupt the tensor."""
        operation = f"Tensor.{name}"
        storage = self._current(operation, validate=bool(self._exports))
        levels = storage.tensor_format.num_levels
        if not isinstance(level, numbers.Integral):
            raise TypeError(f"{operation}: level must be an integer, got {level!r}")
        if not 0 <= int(level) < levels:
            raise ValueError(f"{operation}: level must be one of {[*range(levels)]}, got {level}")
        place = 2 * int(level) + (name == "crd")
        if place in self._shared:
            return self._shared[place]
        array = storage.arrays[place]
        if array is None:
            return _core.sparse_empty_like(storage.arrays[-1], index_type=storage.index_type)
        if isinstance(array, np.ndarray):  # unlike a flag, a read-only buffer cannot be undone
            return np.asarray(array.data.toreadonly())
        return _core.sparse_copy_array(operation, array) if is_mutable(array) else array

    def pos(self, level: int) -> Array:
        """Gives the offsets at which each parent's children begin in a level.

        Args:
            level: The level's number, from 0.

        Returns:
            The array that the tensor views, if there is one. Otherwise it is a read-only view in
            NumPy, and a copy in PyTorch and CuPy. It is empty for a level without offsets.
        """
        return self._level_array("pos", level)

    def crd(self, level: int) -> Array:
        """Gives the coordinates that a level stores.

        Args:
            level: The level's number, from 0.

        Returns:
            An array of the kind that `pos` gives. It is empty for a level without coordinates.
        """
        return self._level_array("crd", level)

    @property
    def val(self) -> Array:
        """The stored values, flat. Write to them, or assign an array of their shape and type."""
        return self._described.arrays[-1]

    @val.setter
    def val(self, values: Array) -> None:
        storage = self._described
        *levels, val = storage.arrays
        if values is val:  # the last step of `tensor.val *= 2`
            return
        values = array_of("val", values, storage.dtype)
        shape, library = storage.shapes[-1], package_of(val)
        if package_of(values) != library:
            raise TypeError(f"Tensor.val: must be a {library} array, got {type(values).__name__}")
        if tuple(getattr(values, "shape", shape)) != shape:
            raise ValueError(f"Tensor.val: must have shape {shape}, got {tuple(values.shape)}")
        old, new = (
            self._borrowing(NamedFormats.DenseVector, shape, {}, {}, array)._storage
            for array in (val, values)
        )
        if new.dtype != old.dtype:
            raise TypeError(f"Tensor.val: must be {old.dtype}, got {new.dtype}")
        if new.device != old.device:
            raise ValueError("Tensor.val: must be on the tensor's device")
        if library == "jax":  # whose arrays are replaced, never written
            self._storage = storage._replace(arrays=[*levels, new.arrays[-1]])
            self._exports = {}
        else:
            _core.sparse_copy(target=old, source=new)

    @property
    def base(self) -> Any:
        """What `from_package` was given, or None for a tensor that was made in another way."""
        return self._base

    def __matmul__(self, other: Array) -> Array:
        return times(self, other)

    def __rmatmul__(self, other: Array) -> Array:
        return rmatmul(self, other)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        """Refuses, since NumPy would otherwise compute with the tensor as one object."""
        raise TypeError(
            "Tensor: a sparse tensor is not a NumPy array; use to_dense(), to_package() or val"
        )

    def __copy__(self) -> Tensor:
        """Returns another name for the same arrays, which sees every change of this tensor."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return pickling.state_of_tensor(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(pickling.tensor_of_state(state)))

    def __repr__(self) -> str:
        return printing.printed(self)
