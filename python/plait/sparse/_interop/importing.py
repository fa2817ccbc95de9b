"""Views of other libraries' arrays as tensors."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from plait import _exchange, _tracing
from plait._arguments import checked
from plait.sparse._arrays import Array, is_mutable, type_name
from plait.sparse._format import LevelFormat, LevelProperty, TensorFormat
from plait.sparse._interop.exporting import with_left_blocks
from plait.sparse._named import NamedFormats, coo_of_rank
from plait.sparse._sharing import Contents
from plait.sparse._storage import BaseTensor, T

_SCIPY_FORMATS = ("coo", "csr", "csc", "bsr", "dia")


class _Compressed(NamedTuple):
    """A matrix whose format has one `pos`, at `level`, where its `crd` arrays begin too."""

    tensor_format: TensorFormat
    shape: Sequence[int]
    level: int
    pos: Array
    crd: Sequence[Array]
    val: Array


def from_package(cls: type[T], x: Any, validate: bool, was_view: bool = False) -> T:
    """Returns the tensor that `Tensor.from_package` promises.

    A tensor that `was_view` goes on following `x`, even if it now has to copy it.
    """
    name = "Tensor.from_package"
    tensor = borrow(cls, x, validate, name)
    seen = contents_of(x)
    if seen is None or not seen.indices:
        return tensor
    is_copy = not tensor._holds_values_of(seen.values)
    if is_copy and not was_view:
        tensor._own_indices(name, seen.indices, copy=True)
        tensor._shared = {}
    else:
        again = partial(from_package, cls, x, validate, was_view=True)
        tensor._follow(name, partial(contents_of, x), again, bool(validate), is_copy)
    return tensor


def planned_operand(x: Any, validate: bool, caller: str) -> BaseTensor:
    """Returns a tensor for a Matmul plan, which follows `x` even where it has to copy it."""
    if isinstance(x, BaseTensor):
        return x
    tensor = borrow(BaseTensor, x, validate, caller, keep_order=True)
    if is_mutable(tensor._storage.arrays[-1]):
        seen = contents_of(x)
        is_copy = seen is None or not tensor._holds_values_of(seen.values)
        again = partial(planned_operand, x, validate, caller)
        tensor._follow(caller, partial(contents_of, x), again, True, is_copy)
    return tensor


def borrow(cls: type[T], x: Any, validate: bool, caller: str, keep_order: bool = False) -> T:
    """Returns a tensor that reads the arrays of `x`, which must not change while it is in use.

    Entries out of order give a sorted copy, or with `keep_order` a format that is UNORDERED.
    Messages begin with `caller`.
    """
    try:
        if _is_scipy(x):
            return from_scipy(cls, x, validate, keep_order)
        library = _exchange.library_of(x)
        if isinstance(library, _exchange.PyTorch) and x.layout != library.torch.strided:
            return _from_torch(cls, x, validate, keep_order)
        if library is None or not hasattr(x, "shape"):
            got = type(x).__name__
            raise TypeError(f"expected an array of NumPy, SciPy, CuPy, PyTorch or JAX, got {got}")
        return from_dense(cls, np.asarray(x) if isinstance(x, np.ndarray) else x)
    except (TypeError, ValueError) as error:
        reason = str(error).removeprefix("Tensor.from_levels: ")
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{caller}: {reason}") from None


def _is_scipy(x: Any) -> bool:
    """Returns whether `x` is a sparse array of SciPy, or of CuPy, which has the same attributes."""
    modules = (sys.modules.get(name) for name in ("scipy.sparse", "cupyx.scipy.sparse"))
    return any(module and module.issparse(x) for module in modules)


def _coordinates_of(coo: Any) -> Sequence[Array]:
    return getattr(coo, "coords", None) or (coo.row, coo.col)


def contents_of(x: Any) -> Contents | None:
    """Returns the arrays that the matrix `x` has now, or None if it keeps its entries otherwise."""
    if _is_scipy(x):
        if x.format not in _SCIPY_FORMATS:
            return None
        if x.format == "coo":
            return Contents(x.shape, _coordinates_of(x), x.data)
        return Contents(
            x.shape, [x.offsets] if x.format == "dia" else [x.indptr, x.indices], x.data
        )
    if not hasattr(x, "crow_indices") or x.layout == sys.modules["torch"].strided:
        return Contents(x.shape, [], x)
    checked("Tensor: a view of a sparse tensor", _tracing.expect_eager, sys.modules["torch"])
    if x.is_sparse:
        return Contents(x.shape, list(x._indices()), x._values())
    return Contents(x.shape, _compressed_indices(x), x.values().detach())


@lru_cache
def _dense_format(order: tuple[int, ...]) -> TensorFormat:
    """Returns the dense format whose levels are the axes in `order`."""
    rank = len(order)
    if rank < 2:
        return NamedFormats.DenseVector if rank else NamedFormats.Scalar
    if rank == 2:
        return NamedFormats.DenseMatrixLeft if order[0] else NamedFormats.DenseMatrixRight
    if order == tuple(reversed(range(rank))):
        return NamedFormats.DensedLeft(rank)
    right = NamedFormats.DensedRight(rank)
    if order == tuple(range(rank)):
        return right
    dimensions = right.dimensions
    return TensorFormat(dimensions, {dimensions[axis]: LevelFormat.DENSE for axis in order})


def from_dense(cls: type[T], array: Array) -> T:
    """Returns a view whose levels follow the strides. An axis of extent 1 stays where it is."""
    is_torch = hasattr(array, "stride")
    strides = array.stride() if is_torch else getattr(array, "strides", [0] * array.ndim)
    order = list(range(array.ndim))
    long = [axis for axis in order if array.shape[axis] > 1]
    if all(strides[axis] > 0 for axis in long):
        for place, axis in zip(long, sorted(long, key=lambda a: -strides[a]), strict=True):
            order[place] = axis
    val = array.permute(order) if is_torch else array.transpose(order)
    nothing = [None] * array.ndim
    return cls._borrowing(_dense_format(tuple(order)), array.shape, nothing, nothing, val)


def _loosened(tensor_format: TensorFormat, *properties: LevelProperty) -> TensorFormat:
    """Returns the format with `properties` added to each level that stores coordinates."""
    levels = tensor_format.levels
    for level, kind in levels.items():
        stored, own = kind if isinstance(kind, tuple) else (kind, [])
        if stored in (LevelFormat.COMPRESSED, LevelFormat.SINGLETON):
            listed = own if isinstance(own, list | tuple) else [own]
            levels[level] = (stored, sorted({*listed, *properties}))
    return TensorFormat(tensor_format.dimensions, levels)


def _view_or_sorted(cls: type[T], matrix: _Compressed, validate: bool, keep_order: bool) -> T:
    """Returns a view of `matrix` if its indices allow one, and otherwise a sorted, summed copy."""
    tensor_format, shape, level, pos, crd, val = matrix
    arrays = ({level: pos}, dict(enumerate(crd, level)), val)
    # If disorder was not the cause of an error, the last attempt raises it again.
    with contextlib.suppress(ValueError):
        return cls._borrowing(tensor_format, shape, *arrays, validate=validate)
    unordered = _loosened(tensor_format, LevelProperty.UNORDERED)
    if keep_order:
        with contextlib.suppress(ValueError):
            return cls._borrowing(unordered, shape, *arrays)
    repeating = cls._borrowing(_loosened(unordered, LevelProperty.NONUNIQUE), shape, *arrays)
    return _summed(repeating, tensor_format, val)


def _summed(tensor: T, tensor_format: TensorFormat, given_values: Array) -> T:
    """Returns `tensor` without repeated coordinates. Booleans are summed as booleans."""
    tensor = tensor.convert(tensor_format)
    return tensor._with_true_as_one() if type_name(given_values) == "bool" else tensor


def _ends(like: Array) -> Array:
    """Returns [0, len(like)], of its type and on its device. A copy from the host would wait."""
    if hasattr(like, "new_zeros"):
        ends = like.new_zeros(2)
        ends[1:].fill_(len(like))
        return ends
    if isinstance(like, np.ndarray):
        return np.array([0, len(like)], like.dtype)
    with like.device:
        ends = sys.modules["cupy"].zeros(2, like.dtype)
        ends[1:].fill(len(like))
        return ends


def _one_index_type(*arrays: Array) -> list[Array]:
    """Returns the arrays as int32 if all of them are, and otherwise as int64."""
    narrow = all(array.dtype == np.int32 for array in arrays)
    return [array.astype(np.int32 if narrow else np.int64, copy=False) for array in arrays]


def from_scipy(cls: type[T], matrix: Any, validate: bool = True, keep_order: bool = False) -> T:
    """As `borrow`, for a matrix of SciPy or CuPy, or anything with the same attributes."""
    return _view_or_sorted(cls, _scipy_arrays(matrix, validate), validate, keep_order)


def _scipy_arrays(matrix: Any, validate: bool) -> _Compressed:
    if matrix.format not in _SCIPY_FORMATS:
        matrix = matrix.tocoo()
    shape, data = matrix.shape, matrix.data
    if matrix.format == "dia":
        return _diagonals(shape, _one_index_type(matrix.offsets)[0], data, validate)
    if matrix.format == "coo":
        crd = _one_index_type(*_coordinates_of(matrix))
        tensor_format = coo_of_rank(len(shape)) if shape[1:] else NamedFormats.SparseVector
        return _Compressed(tensor_format, shape, 0, _ends(crd[0]), crd, data)
    pos, indices = _one_index_type(matrix.indptr, matrix.indices)
    if isinstance(pos, np.ndarray) and pos.size and 0 <= pos[-1] < len(indices):
        indices, data = indices[: pos[-1]], data[: pos[-1]]  # SciPy allows spare room
    if len(shape) == 1:
        return _Compressed(NamedFormats.SparseVector, shape, 0, pos, [indices], data)
    tensor_format = NamedFormats.CSC if matrix.format == "csc" else NamedFormats.CSR
    if matrix.format == "bsr":
        blocksize = data.shape[1:]
        tensor_format = NamedFormats.BSRRight(blocksize)
        if not data.flags.c_contiguous and data.swapaxes(1, 2).flags.c_contiguous:
            tensor_format, data = NamedFormats.BSRLeft(blocksize), data.swapaxes(1, 2)
    return _Compressed(tensor_format, shape, 1, pos, [indices], data)


def _diagonals(shape: tuple[int, int], offsets: Array, data: Array, validate: bool) -> _Compressed:
    """Fits SciPy's stripes, which may have any length and may miss the matrix, to DIAJ."""
    rows, columns = shape
    if validate:
        meets = (offsets > -rows) & (offsets < columns) & (rows * columns > 0)
        if not meets.all():
            offsets, data = offsets[meets], data[meets]
    if data.shape[1] != columns:
        width = min(columns, data.shape[1])
        data, given = np.zeros_like(data, shape=(len(offsets), columns), order="C"), data
        data[:, :width] = given[:, :width]
    if rows + columns > 2**31:
        offsets = offsets.astype(np.int64, copy=False)
    return _Compressed(NamedFormats.DIAJ, shape, 0, _ends(offsets), [offsets], data)


def _is_by_rows(source: Any) -> bool:
    torch = sys.modules["torch"]
    return source.layout in (torch.sparse_csr, torch.sparse_bsr)


def _compressed_indices(source: Any) -> list[Array]:
    """Returns the offsets and coordinates of PyTorch's CSR, CSC, BSR or BSC."""
    if _is_by_rows(source):
        return [source.crow_indices(), source.col_indices()]
    return [source.ccol_indices(), source.row_indices()]


def _from_torch(cls: type[T], source: Any, validate: bool, keep_order: bool) -> T:
    """As `borrow`, for a sparse tensor of PyTorch."""
    torch, by_rows = sys.modules["torch"], _is_by_rows(source)
    _tracing.expect_eager(torch)
    if source.requires_grad and torch.is_grad_enabled():
        raise ValueError("the tensor requires a gradient, which would be lost; detach() it first")
    if not by_rows and source.layout not in (torch.sparse_coo, torch.sparse_csc, torch.sparse_bsc):
        raise TypeError(f"the layout {source.layout} is not supported")
    shape, dense = tuple(source.shape), source.dense_dim()
    if source.layout == torch.sparse_coo:
        if source.sparse_dim() == 0:
            return from_dense(cls, source.detach().to_dense())
        crd, val = list(source._indices()), source._values()
        tensor_format = NamedFormats.COOd(len(crd), dense)
        matrix = _Compressed(tensor_format, shape, 0, _ends(crd[0]), crd, val)
        tensor = _view_or_sorted(cls, matrix, validate, keep_order and not dense)
        # COO with dense slices may repeat a coordinate, so the checks above let that pass.
        may_repeat = validate and dense and not source.is_coalesced()
        repeats = may_repeat and (source._indices().diff() == 0).all(0).any()
        return _summed(tensor, tensor_format, val) if repeats else tensor

    pos, indices = _compressed_indices(source)
    val, batch = source.values().detach(), pos.ndim - 1
    if source.layout in (torch.sparse_csr, torch.sparse_csc):
        tensor_format = (NamedFormats.CSRd if by_rows else NamedFormats.CSCd)(batch, dense)
    else:
        blocksize = val.shape[batch + 1 : batch + 3]
        right = NamedFormats.BSRRightd if by_rows else NamedFormats.BSCRightd
        tensor_format = right(blocksize, batch, dense)
        if not dense and not val.is_contiguous() and val.mT.is_contiguous():
            tensor_format, val = with_left_blocks(tensor_format), val.mT
    matrix = _Compressed(tensor_format, shape, batch + 1, pos, [indices], val)
    return _view_or_sorted(cls, matrix, validate, keep_order)
