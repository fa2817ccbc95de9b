"""Plait's .npz, which keeps any format whole, and SciPy's. Neither holds a pickle."""

from __future__ import annotations

from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

from plait._extras import require
from plait.io._numpy_files import Arrays, array_in, expect_version, read_npz
from plait.sparse._format import TensorFormat, stored_version
from plait.sparse._interop.importing import from_scipy
from plait.sparse._io.entries import host_storage
from plait.sparse._storage import BaseTensor, T

VERSION = 2

_SCIPY_INDICES = {
    "csr": ("indptr", "indices"),
    "csc": ("indptr", "indices"),
    "bsr": ("indptr", "indices"),
    "dia": ("offsets",),
    "coo": ("row", "col"),
}


def write(tensor: BaseTensor, file: BinaryIO) -> None:
    """Writes `tensor` to `file` as Plait's .npz."""
    storage = host_storage("Tensor.to_file", tensor)
    arrays: dict[str, Any] = {
        "version": stored_version(storage.tensor_format),
        "tensor_format": storage.tensor_format._native.text(),
        "name": storage.tensor_format.name,
        "shape": np.array(storage.shape, np.int64),
        "dtype": storage.dtype,
        "index_type": storage.index_type,
        "val": storage.arrays[-1],
    }
    for place, array in enumerate(storage.arrays[:-1]):
        key = f"{('pos', 'crd')[place % 2]}{place // 2}"
        arrays[key] = np.empty(0, storage.index_type) if array is None else array
    try:
        TensorFormat.parse(arrays["tensor_format"])
    except (ValueError, TypeError):
        names = tensor.tensor_format.dimensions
        raise ValueError(
            f"to be read back, dimensions need names like i or row, got {names}"
        ) from None
    np.savez(file, **arrays)


def _text(arrays: Arrays, key: str) -> str:
    text = array_in(arrays, key, "US", 0).item()
    return text.decode("latin-1") if isinstance(text, bytes) else str(text)


def _shape(arrays: Arrays) -> tuple[int, ...]:
    extents = array_in(arrays, "shape", "iu", 1)
    if len(extents) > 64 or extents.min(initial=0) < 0 or int(extents.max(initial=0)) >= 2**63:
        raise ValueError(f"no tensor has the shape {extents[:65].tolist()}")
    return tuple(extents.tolist())


def read(cls: type[T], path: Path) -> T:
    """Returns the tensor in a .npz file of Plait or SciPy."""
    arrays = read_npz(path, ".npz")
    if "tensor_format" not in arrays and "format" not in arrays:
        raise ValueError(f"not a sparse tensor of Plait or SciPy: its arrays are {[*arrays][:8]}")
    try:
        return _read_own(cls, arrays) if "tensor_format" in arrays else _read_scipy(cls, arrays)
    except TypeError as error:
        raise ValueError(str(error)) from None


def _read_own(cls: type[T], arrays: Arrays) -> T:
    if array_in(arrays, "version", "iu", 0) != 1:  # version 2 only adds kinds of level
        expect_version(arrays, VERSION)
    parsed = TensorFormat.parse(_text(arrays, "tensor_format"))
    tensor_format = TensorFormat(parsed.dimensions, parsed.levels, _text(arrays, "name"))
    pos, crd = (
        [array_in(arrays, f"{name}{level}", "iu") for level in range(tensor_format.num_levels)]
        for name in ("pos", "crd")
    )
    val, dtype = array_in(arrays, "val", "iufc", 1), _text(arrays, "dtype")
    if val.dtype.name != ("uint16" if dtype == "bfloat16" else dtype):
        raise ValueError(f"the values should be {dtype[:40]!a}, but are {val.dtype}")
    if dtype == "bfloat16":
        val = val.view(require("ml_dtypes").bfloat16)
    tensor = cls._borrowing(tensor_format, _shape(arrays), pos, crd, val)
    is_dense = all(array is None for array in tensor._storage.arrays[:-1])
    if is_dense and _text(arrays, "index_type") == "int64":
        return cls._of(tensor._storage._replace(index_type="int64"))
    return tensor


def _read_scipy(cls: type[T], arrays: Arrays) -> T:
    name = _text(arrays, "format")
    if name not in _SCIPY_INDICES:
        raise ValueError(f"SciPy's format must be one of {[*_SCIPY_INDICES]}, got {name[:40]!a}")
    data = array_in(arrays, "data", "biufc", {"bsr": 3, "dia": 2}.get(name, 1))
    shape = _shape(arrays)
    matrix = SimpleNamespace(format=name, shape=shape, data=data)
    if name == "coo" and "coords" in arrays:
        coordinates = array_in(arrays, "coords", "iu", 2)
        fits = 0 < len(coordinates) == len(shape)
        matrix.coords = tuple(coordinates[: len(shape)])
    else:
        vars(matrix).update({key: array_in(arrays, key, "iu", 1) for key in _SCIPY_INDICES[name]})
        fits = len(shape) == 2 or (name, len(shape)) == ("csr", 1)
    if not fits or (name == "dia" and len(matrix.offsets) != len(data)):
        raise ValueError(f"the arrays do not make a {name} array of shape {shape}")
    if name == "dia" and len(data) * shape[1] * max(8, data.itemsize) > max(
        1 << 27, 128 * data.nbytes
    ):
        raise ValueError(f"stripes of {data.shape[1]} values are too short for the shape {shape}")
    return from_scipy(cls, matrix)
