"""Views of tensors as other libraries' arrays."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from plait import _core
from plait._extras import require
from plait.sparse._arrays import Array, address_of, package_of, type_name, viewed_as
from plait.sparse._format import LevelFormat, TensorFormat
from plait.sparse._named import NamedFormats
from plait.sparse._sharing import Export, Snapshot
from plait.sparse._storage import BaseTensor

_NAME = "Tensor.to_package"
_OFFERS = {
    "numpy": "the dense formats",
    "jax": "the dense formats",
    "scipy": "COO, COOd, CSR, CSC, BSRRight, BSRLeft, DIAJ, SparseVector and the dense formats",
    "cupy": "COO, CSR, CSC, DIAJ and the dense formats",
    "torch": "COOd, CSRd, CSCd, BSRRightd, BSCRightd, BSRLeft, BSCLeft and the dense formats",
}
_ALIASES = {"cupyx": "cupy"}


class _Layout(NamedTuple):
    """A format in the words of SciPy and PyTorch."""

    name: str
    batch: int = 0
    dense: int = 0
    block: tuple[int, ...] = ()
    left: bool = False


def _refuse(reason: str) -> TypeError:
    return TypeError(f"{_NAME}: {reason}")


def with_left_blocks(right: TensorFormat) -> TensorFormat:
    """Returns the blocked format `right` with column-major blocks: its last two levels swapped."""
    *outer, rows, columns = right.levels.items()
    name = right.name.replace("BSRRight", "BSRLeft").replace("BSCRight", "BSCLeft")
    return TensorFormat(right.dimensions, dict([*outer, columns, rows]), name)


def _layout_of(tensor: BaseTensor) -> _Layout | None:
    """Returns the layout that matches the tensor's format, or None if no library has one."""
    stored, rank = tensor.tensor_format, tensor.num_dimensions
    kinds = [kind[0] if isinstance(kind, tuple) else kind for kind in stored.levels.values()]
    if len(kinds) == rank and set(kinds) <= {LevelFormat.DENSE, LevelFormat.BATCH}:
        return _Layout("dense")
    if stored == NamedFormats.DIAJ:
        return _Layout("dia")
    dense = min(kinds.count(LevelFormat.DENSE), rank - 1)
    if stored == NamedFormats.COOd(rank - dense, dense):
        return _Layout("coo", dense=dense)
    batch = kinds.count(LevelFormat.BATCH)
    dense = rank - batch - 2
    if dense < 0:
        return None
    for name, build in (("csr", NamedFormats.CSRd), ("csc", NamedFormats.CSCd)):
        if stored == build(batch, dense):
            return _Layout(name, batch, dense)
    block = tuple(tensor.levels[batch + 2 : batch + 4])
    if len(kinds) != rank + 2 or 0 in block:
        return None
    for name, blocked in (("bsr", NamedFormats.BSRRightd), ("bsc", NamedFormats.BSCRightd)):
        if stored == blocked(block, batch, dense):
            return _Layout(name, batch, dense, block)
        if not dense and stored == with_left_blocks(blocked(block[::-1], batch)):
            return _Layout(name, batch, dense, block[::-1], left=True)
    return None


def _package_named(package: Any, tensor: BaseTensor) -> str:
    """Returns the key of `_OFFERS` that the argument `package` stands for."""
    if package is None:
        package = package_of(tensor._storage.arrays[-1]).replace("numpy", "scipy")
    name = str(getattr(package, "__name__", package)).lower().partition(".")[0]
    name = _ALIASES.get(name, name)
    if name not in _OFFERS:
        raise ValueError(f"{_NAME}: package must be one of {[*_OFFERS]}, got {package!r}")
    if tensor.device == {"numpy": "cuda", "scipy": "cuda", "cupy": "cpu"}.get(name):
        raise ValueError(
            f"{_NAME}: {name} cannot view a tensor on {tensor.device}; move it with to()"
        )
    return name


def _is_offered(package: str, layout: _Layout, rank: int) -> bool:
    if layout.name == "dense" or package == "torch":
        return layout.name != "dia"
    names = {"scipy": ("coo", "csr", "csc", "bsr", "dia"), "cupy": ("coo", "csr", "csc", "dia")}
    plain = not (layout.batch or layout.dense) and (rank == 2 or package == "scipy")
    return plain and layout.name in names.get(package, ())


def to_package(tensor: BaseTensor, package: Any = None) -> Any:
    """Returns the array that `Tensor.to_package` promises."""
    storage = tensor._current(_NAME)
    _core.sparse_expect_usable(_NAME, storage)
    package = _package_named(package, tensor)
    layout = _layout_of(tensor)
    if layout is None or not _is_offered(package, layout, tensor.num_dimensions):
        name = tensor.tensor_format.name
        raise _refuse(f"{package} has no {name}; convert to one of {_OFFERS[package]}")
    shape, val = tensor.shape, viewed_as(package, storage.arrays[-1])
    if package == "jax" and val.dtype.name != tensor.dtype:
        raise _refuse(f"jax has {tensor.dtype} only with jax_enable_x64; convert to a 32-bit type")
    if layout.name == "dense":
        levels = list(tensor.tensor_format.levels)
        order = [levels.index(dimension) for dimension in tensor.tensor_format.dimensions]
        val = val.reshape(tensor.levels)
        return val.permute(order) if package == "torch" else val.transpose(order)
    if any(n % size for n, size in zip(shape[layout.batch :], layout.block, strict=False)):
        raise _refuse(
            f"{package} needs blocks that divide the shape, got {layout.block} for {shape}; "
            f"convert to one of {_OFFERS[package]}"
        )
    if package != "torch":
        _expect_scipy_can_hold(package, tensor)

    export = tensor._exports.get(package) or _export_indices(tensor, package, layout)
    tensor._exports[package] = export
    slices = shape[len(shape) - layout.dense :]
    if layout.name in ("coo", "dia"):
        val = val.reshape(len(export.indices[0]), *(shape[1:] if layout.name == "dia" else slices))
    else:
        block = layout.block[::-1] if layout.left else layout.block
        val = val.reshape(*export.indices[0].shape, *block, *slices)
        val = val.swapaxes(-1, -2) if layout.left else val
    if package != "torch":
        return _to_scipy(package, layout.name, shape, export.indices, val)
    matrix = export.matrix
    if matrix is None:
        matrix = _to_torch(layout, shape, export.indices, val)
        # A GPU would have to wait for each comparison, so there the version counter says when to
        # compare. On a CPU, a write through numpy() would get past it.
        if matrix.is_cuda and not matrix.is_inference():
            export.matrix, export.version = matrix, matrix._version
    return matrix.detach()


def _export_indices(tensor: BaseTensor, package: str, layout: _Layout) -> Export:
    """Returns index arrays for `package`: those that the tensor views, or else new copies."""
    own, rank = tensor._storage.arrays, tensor.num_dimensions
    if layout.name in ("coo", "dia"):  # the crd of each level that has one
        places = [
            2 * level + 1 for level in range(1 if layout.name == "dia" else rank - layout.dense)
        ]
    else:  # the crd, and then the pos, of the compressed level
        places = [2 * layout.batch + 3, 2 * layout.batch + 2]
    viewed = {p: viewed_as(package, tensor._shared[p]) for p in places if p in tensor._shared}
    indices = [
        viewed[place]
        if place in viewed
        else viewed_as(package, _core.sparse_copy_array(_NAME, own[place]))
        for place in places
    ]
    if package == "cupy":
        indices = [array.astype("int32", copy=False) for array in indices]
    if (package, layout.name) == ("torch", "coo"):
        indices = list(_stacked(indices))
    snapshots = {
        place: Snapshot(array, own[place])
        if type_name(array) == tensor.index_type
        else Snapshot.of(_NAME, array)
        for place, array in zip(places, indices, strict=True)
        if place not in viewed or address_of(array) != address_of(viewed[place])
    }
    return Export(indices, snapshots)


def _expect_scipy_can_hold(package: str, tensor: BaseTensor) -> None:
    """Refuses a type, size or rank that the sparse arrays of SciPy or CuPy do not have."""
    if tensor.dtype in ("float16", "bfloat16") or (package == "cupy" and "int" in tensor.dtype):
        raise _refuse(f"{package} has no sparse arrays of {tensor.dtype}; convert to float32")
    if package == "cupy" and max(*tensor.shape, tensor.nse) >= 2**31:
        raise ValueError(f"{_NAME}: the tensor overflows CuPy's int32 indices")
    if package == "scipy" and tensor.num_dimensions > 2:
        version = require("scipy", "sparse").__version__
        if [int(number) for number in version.split(".")[:2]] < [1, 15]:
            raise _refuse(
                f"COO of rank {tensor.num_dimensions} needs SciPy 1.15 or later, got {version}; "
                "upgrade it, or export to torch"
            )


def _to_scipy(
    package: str, name: str, shape: tuple[int, ...], indices: Sequence[Array], val: Array
) -> Any:
    """Returns the sparse array of SciPy or CuPy whose format is `name`."""
    if package == "cupy":
        kind = getattr(importlib.import_module("cupyx.scipy.sparse"), f"{name}_matrix")
    else:
        kind = getattr(require("scipy.sparse", "sparse"), f"{name}_array")
    matrix = kind((val, tuple(indices)) if name == "coo" else (val, *indices), shape=shape)
    if name != "dia":
        matrix.has_canonical_format = True
    return matrix


def _stacked(rows: Sequence[Array]) -> Array:
    """Returns PyTorch's int64 [rank, entries], in place if the rows were cut from such an array."""
    torch, first, count = sys.modules["torch"], rows[0], len(rows[0])
    if first.dtype == torch.int64 and all(
        row.untyped_storage().data_ptr() == first.untyped_storage().data_ptr()
        and row.storage_offset() == first.storage_offset() + axis * count
        for axis, row in enumerate(rows)
    ):
        return first.as_strided((len(rows), count), (count, 1))
    return torch.stack(list(rows)).long()


def _to_torch(layout: _Layout, shape: tuple[int, ...], indices: Sequence[Array], val: Array) -> Any:
    """Returns the sparse tensor of PyTorch that has this layout."""
    torch = sys.modules["torch"]
    if layout.name != "coo":
        kind = getattr(torch, f"sparse_{layout.name}")
        return torch.sparse_compressed_tensor(
            *indices[::-1], val, shape, layout=kind, device=val.device, check_invariants=False
        )
    stacked = _stacked(indices)
    repeats = layout.dense and bool((stacked.diff() == 0).all(0).any())
    return torch.sparse_coo_tensor(
        stacked, val, shape, is_coalesced=not repeats, check_invariants=False
    )
