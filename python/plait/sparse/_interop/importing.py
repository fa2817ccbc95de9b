"""Views of other libraries' arrays as tensors. _packages_export.py goes the other way."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from plait import _exchange
from plait.sparse._format import LevelFormat, LevelProperty, TensorFormat
from plait.sparse._interop.exporting import with_left_blocks
from plait.sparse._named import NamedFormats, coo_of_rank
from plait.sparse._tensor import Tensor

Array = Any


def from_package(source: Any, validate: bool = True, caller: str = "Tensor.from_package") -> Tensor:
    if isinstance(source, Tensor):
        return source
    try:
        for name in ("scipy.sparse", "cupyx.scipy.sparse"):
            if name in sys.modules and sys.modules[name].issparse(source):
                return from_scipy(source, validate)
        library = _exchange.library_of(source)
        if isinstance(library, _exchange.PyTorch) and source.layout != library.torch.strided:
            return _from_torch(library.torch, source, validate)
        if library is None or not hasattr(source, "shape"):
            got = type(source).__name__
            raise TypeError(f"expected an array of NumPy, SciPy, CuPy, PyTorch or JAX, got {got}")
        return _from_dense(np.asarray(source) if isinstance(source, np.ndarray) else source)
    except (TypeError, ValueError) as error:
        reason = str(error).removeprefix("Tensor.from_levels: ")
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{caller}: {reason}") from None


@lru_cache
def _dense_format(order: tuple[int, ...]) -> TensorFormat:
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


def _from_dense(array: Array) -> Tensor:
    """The levels follow the strides. An axis of extent 1 stays where it is."""
    is_torch = hasattr(array, "stride")
    strides = array.stride() if is_torch else getattr(array, "strides", [0] * array.ndim)
    order = list(range(array.ndim))
    long = [axis for axis in order if array.shape[axis] > 1]
    if all(strides[axis] > 0 for axis in long):
        for place, axis in zip(long, sorted(long, key=lambda a: -strides[a]), strict=True):
            order[place] = axis
    val = array.permute(order) if is_torch else array.transpose(order)
    nothing = [None] * array.ndim
    return Tensor.from_levels(_dense_format(tuple(order)), array.shape, nothing, nothing, val)


def _in_any_order(tensor_format: TensorFormat) -> TensorFormat:
    loose = [LevelProperty.NONUNIQUE, LevelProperty.UNORDERED]
    levels = tensor_format.levels
    for level, kind in levels.items():
        stored = kind[0] if isinstance(kind, tuple) else kind
        if stored in (LevelFormat.COMPRESSED, LevelFormat.SINGLETON):
            levels[level] = (stored, loose)
    return TensorFormat(tensor_format.dimensions, levels)


def _view_or_sorted(
    tensor_format: TensorFormat,
    shape: Sequence[int],
    level: int,
    pos: Array,
    crd: Sequence[Array],
    val: Array,
    validate: bool,
) -> Tensor:
    """For formats with one `pos`, at `level`, where the `crd` arrays begin too."""
    arrays = ({level: pos}, dict(enumerate(crd, level)), val)
    try:
        return Tensor.from_levels(tensor_format, shape, *arrays, validate=validate)
    except ValueError:
        pass  # if disorder was not the cause, the error comes again
    return Tensor.from_levels(_in_any_order(tensor_format), shape, *arrays).convert(tensor_format)


def _ends(like: Array) -> Array:
    """[0, len(like)], of its type and on its device. A copy from the host would wait."""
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
    narrow = all(array.dtype == np.int32 for array in arrays)
    return [array.astype(np.int32 if narrow else np.int64, copy=False) for array in arrays]


def from_scipy(matrix: Any, validate: bool = True) -> Tensor:
    """Of SciPy or CuPy, or anything with the same attributes."""
    if matrix.format not in ("coo", "csr", "csc", "bsr", "dia"):
        matrix = matrix.tocoo()
    shape, data = matrix.shape, matrix.data
    if matrix.format == "dia":
        return _from_diagonals(shape, _one_index_type(matrix.offsets)[0], data, validate)
    if matrix.format == "coo":
        crd = _one_index_type(*(getattr(matrix, "coords", None) or (matrix.row, matrix.col)))
        tensor_format = coo_of_rank(len(shape)) if shape[1:] else NamedFormats.SparseVector
        return _view_or_sorted(tensor_format, shape, 0, _ends(crd[0]), crd, data, validate)
    pos, indices = _one_index_type(matrix.indptr, matrix.indices)
    if isinstance(pos, np.ndarray) and pos.size and 0 <= pos[-1] < len(indices):
        indices, data = indices[: pos[-1]], data[: pos[-1]]  # SciPy allows spare room
    if len(shape) == 1:
        return _view_or_sorted(NamedFormats.SparseVector, shape, 0, pos, [indices], data, validate)
    tensor_format = NamedFormats.CSC if matrix.format == "csc" else NamedFormats.CSR
    if matrix.format == "bsr":
        blocksize = data.shape[1:]
        tensor_format = NamedFormats.BSRRight(blocksize)
        if not data.flags.c_contiguous and data.swapaxes(1, 2).flags.c_contiguous:
            tensor_format, data = NamedFormats.BSRLeft(blocksize), data.swapaxes(1, 2)
    return _view_or_sorted(tensor_format, shape, 1, pos, [indices], data, validate)


def _from_diagonals(shape: tuple[int, int], offsets: Array, data: Array, validate: bool) -> Tensor:
    """SciPy's stripes may have any length, and may miss the matrix."""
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
    return _view_or_sorted(NamedFormats.DIAJ, shape, 0, _ends(offsets), [offsets], data, validate)


def _from_torch(torch: Any, source: Any, validate: bool) -> Tensor:
    if source.requires_grad and torch.is_grad_enabled():
        raise ValueError("the tensor requires a gradient, which would be lost; detach() it first")
    by_rows = source.layout in (torch.sparse_csr, torch.sparse_bsr)
    if not by_rows and source.layout not in (torch.sparse_coo, torch.sparse_csc, torch.sparse_bsc):
        raise TypeError(f"the layout {source.layout} is not supported")
    shape, dense = tuple(source.shape), source.dense_dim()
    if source.layout == torch.sparse_coo:
        if source.sparse_dim() == 0:
            return _from_dense(source.detach().to_dense())
        crd, val = list(source._indices()), source._values()
        tensor_format = NamedFormats.COOd(len(crd), dense)
        tensor = _view_or_sorted(tensor_format, shape, 0, _ends(crd[0]), crd, val, validate)
        # from_levels lets hybrid COO repeat a tuple
        may_repeat = validate and dense and not source.is_coalesced()
        repeats = may_repeat and (source._indices().diff() == 0).all(0).any()
        return tensor.convert() if repeats else tensor

    pos = source.crow_indices() if by_rows else source.ccol_indices()
    indices = source.col_indices() if by_rows else source.row_indices()
    val, batch = source.values().detach(), pos.ndim - 1
    if source.layout in (torch.sparse_csr, torch.sparse_csc):
        tensor_format = (NamedFormats.CSRd if by_rows else NamedFormats.CSCd)(batch, dense)
    else:
        blocksize = val.shape[batch + 1 : batch + 3]
        right = NamedFormats.BSRRightd if by_rows else NamedFormats.BSCRightd
        tensor_format = right(blocksize, batch, dense)
        if not dense and not val.is_contiguous() and val.mT.is_contiguous():
            tensor_format, val = with_left_blocks(tensor_format), val.mT
    return _view_or_sorted(tensor_format, shape, batch + 1, pos, [indices], val, validate)
