"""Views of tensors as other libraries' arrays."""

from __future__ import annotations

import importlib
import sys
from typing import Any, NamedTuple

import numpy as np

from plait import _exchange
from plait._extras import require
from plait.sparse._format import LevelFormat, TensorFormat
from plait.sparse._named import NamedFormats
from plait.sparse._tensor import Tensor

Array = Any

_OFFERS = {
    "numpy": "the dense formats",
    "jax": "the dense formats",
    "scipy": "COO, COOd, CSR, CSC, BSRRight, BSRLeft, DIAJ, SparseVector and the dense formats",
    "cupy": "COO, CSR, CSC, DIAJ and the dense formats",
    "torch": "COOd, CSRd, CSCd, BSRRightd, BSCRightd, BSRLeft, BSCLeft and the dense formats",
}
_ALIASES = {"cupyx": "cupy", "pytorch": "torch"}


class _Layout(NamedTuple):
    """A format in the words of SciPy and PyTorch."""

    name: str
    batch: int = 0
    dense: int = 0
    block: tuple[int, ...] = ()
    left: bool = False


def _refuse(reason: str) -> TypeError:
    return TypeError(f"Tensor.to_package: {reason}")


def with_left_blocks(right: TensorFormat) -> TensorFormat:
    """Swaps the last two levels."""
    *outer, rows, columns = right.levels.items()
    name = right.name.replace("BSRRight", "BSRLeft").replace("BSCRight", "BSCLeft")
    return TensorFormat(right.dimensions, dict([*outer, columns, rows]), name)


def _layout_of(tensor: Tensor) -> _Layout | None:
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


def _as_jax(array: Array) -> Array:
    jax = importlib.import_module("jax")
    if isinstance(array, np.ndarray):  # DLPack would refuse bfloat16
        return jax.device_put(array, jax.devices("cpu")[0])
    return jax.numpy.from_dlpack(array)


def _as(package: str, array: Array) -> Array:
    """The same memory, as an array of `package`."""
    module = "numpy" if package == "scipy" else package
    library = _exchange.library_of(array)
    if library and _ALIASES.get(library.name.lower(), library.name.lower()) == module:
        return array
    if module == "torch" and isinstance(array, np.ndarray):
        torch = importlib.import_module("torch")
        if array.dtype.name == "bfloat16":
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)
    if module == "numpy" and isinstance(library, _exchange.PyTorch):
        if array.dtype != library.torch.bfloat16:
            return array.detach().numpy()
        return array.view(library.torch.int16).numpy().view(require("ml_dtypes").bfloat16)
    if module == "numpy":
        return np.asarray(array)
    return _as_jax(array) if module == "jax" else importlib.import_module(module).from_dlpack(array)


def _package_named(package: Any, tensor: Tensor) -> str:
    if package is None:
        library = _exchange.library_of(tensor.val)
        package = "scipy" if isinstance(library, _exchange.NumPy) else library and library.name
    name = str(getattr(package, "__name__", package)).lower().partition(".")[0]
    name = _ALIASES.get(name, name)
    if name not in _OFFERS:
        raise ValueError(f"Tensor.to_package: package must be one of {[*_OFFERS]}, got {package!r}")
    if tensor.device == {"numpy": "cuda", "scipy": "cuda", "cupy": "cpu"}.get(name):
        raise ValueError(
            f"Tensor.to_package: {name} cannot view a tensor on {tensor.device}; move it with to()"
        )
    return name


def _is_offered(package: str, layout: _Layout, rank: int) -> bool:
    if layout.name == "dense" or package == "torch":
        return layout.name != "dia"
    names = {"scipy": ("coo", "csr", "csc", "bsr", "dia"), "cupy": ("coo", "csr", "csc", "dia")}
    plain = not (layout.batch or layout.dense) and (rank == 2 or package == "scipy")
    return plain and layout.name in names.get(package, ())


def to_package(tensor: Tensor, package: Any = None) -> Any:
    package = _package_named(package, tensor)
    layout = _layout_of(tensor)
    if layout is None or not _is_offered(package, layout, tensor.num_dimensions):
        name = tensor.tensor_format.name
        raise _refuse(f"{package} has no {name}; convert to one of {_OFFERS[package]}")
    shape, val = tensor.shape, _as(package, tensor.val)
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

    slices = shape[len(shape) - layout.dense :]
    if layout.name in ("coo", "dia"):
        levels_with_crd = range(1 if layout.name == "dia" else len(shape) - layout.dense)
        indices = [_as(package, tensor.crd(level)) for level in levels_with_crd]
        val = val.reshape(len(indices[0]), *(shape[1:] if layout.name == "dia" else slices))
    else:
        indices = [_as(package, array(layout.batch + 1)) for array in (tensor.crd, tensor.pos)]
        block = layout.block[::-1] if layout.left else layout.block
        val = val.reshape(*indices[0].shape, *block, *slices)
        val = val.swapaxes(-1, -2) if layout.left else val
    if package == "torch":
        return _to_torch(layout, shape, indices, val)
    return _to_scipy(package, tensor, layout.name, indices, val)


def _to_scipy(package: str, tensor: Tensor, name: str, indices: list[Array], val: Array) -> Any:
    if tensor.dtype in ("float16", "bfloat16") or (package == "cupy" and "int" in tensor.dtype):
        raise _refuse(f"{package} has no sparse arrays of {tensor.dtype}; convert to float32")
    if package == "cupy":
        if max(*tensor.shape, tensor.nse) >= 2**31:
            raise ValueError("Tensor.to_package: the tensor overflows CuPy's int32 indices")
        kind = getattr(importlib.import_module("cupyx.scipy.sparse"), f"{name}_matrix")
    else:
        kind = getattr(require("scipy.sparse", "sparse"), f"{name}_array")
    matrix = kind((val, tuple(indices)) if name == "coo" else (val, *indices), shape=tensor.shape)
    if name != "dia":
        matrix.has_canonical_format = True
    return matrix


def _stacked(torch: Any, rows: list[Array]) -> Array:
    """PyTorch's int64 [rank, entries], in place if the rows were cut from such an array."""
    first, count = rows[0], len(rows[0])
    if first.dtype == torch.int64 and all(
        row.untyped_storage().data_ptr() == first.untyped_storage().data_ptr()
        and row.storage_offset() == first.storage_offset() + axis * count
        for axis, row in enumerate(rows)
    ):
        return first.as_strided((len(rows), count), (count, 1))
    return torch.stack(rows).long()


def _to_torch(layout: _Layout, shape: tuple[int, ...], indices: list[Array], val: Array) -> Any:
    torch = sys.modules["torch"]
    if layout.name != "coo":
        kind = getattr(torch, f"sparse_{layout.name}")
        return torch.sparse_compressed_tensor(
            *indices[::-1], val, shape, layout=kind, device=val.device, check_invariants=False
        )
    stacked = _stacked(torch, indices)
    repeats = layout.dense and bool((stacked.diff() == 0).all(0).any())
    return torch.sparse_coo_tensor(
        stacked, val, shape, is_coalesced=not repeats, check_invariants=False
    )
