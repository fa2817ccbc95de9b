""".npy and .npz files. NumPy allocates what a header declares, so the size is checked first."""

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._files import parsing
from plait.io._counts import is_padding

Arrays = dict[str, NDArray[Any]]

_MOST_DEFLATION = 1032  # no deflate stream expands further
_npy: Any = np.lib.format


def map_npy(path: Path) -> NDArray[Any]:
    """Maps the array in `path`, which must fill the file but for padding. It reads no value yet."""
    path.open("rb").close()  # a missing file is not a malformed one
    with parsing("npy"), np.errstate(over="raise"):
        array = _npy.open_memmap(path, "r")
        if array.itemsize == 0:
            raise ValueError("its elements have no bytes")
    if not is_padding(np.memmap(path, np.uint8, "r")[array.offset + array.nbytes :]):
        raise ValueError(
            f"the header declares the shape {list(array.shape)}, but the file holds more; "
            "if several arrays were saved in turn, join them and save once"
        )
    return np.asarray(array)


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, room: int) -> NDArray[Any]:
    with archive.open(member) as file:
        first = _npy.read_magic(file) == (1, 0)
        shape, _, dtype = (_npy.read_array_header_1_0 if first else _npy.read_array_header_2_0)(
            file
        )
        if member.compress_type != zipfile.ZIP_STORED:
            room *= _MOST_DEFLATION
        room = min(room, member.file_size)
        if not dtype.itemsize or not 0 <= math.prod(shape) * dtype.itemsize <= room:
            raise ValueError(
                f"{member.filename!a} declares {dtype} {list(shape)}, but has at most {room} bytes"
            )
        file.seek(0)
        return np.asarray(_npy.read_array(file, allow_pickle=False))


def read_npz(path: Path, kind: str) -> Arrays:
    """Returns the arrays in the archive `path` by name. An error calls it a `kind` of file."""
    with path.open("rb") as file, parsing(kind), zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        if sum(member.compress_size for member in members) > path.stat().st_size:
            raise ValueError("its arrays declare more bytes than it has")
        return {
            member.filename.removesuffix(".npy"): _read_member(
                archive, member, member.compress_size
            )
            for member in members
        }


def array_in(arrays: Arrays, key: str, kinds: str, *ranks: int) -> NDArray[Any]:
    """Returns `arrays[key]`, which must have one of NumPy's `kinds` and of any given `ranks`."""
    if key not in arrays:
        raise ValueError(f"the file has no array {key!r}")
    array = arrays[key]
    if array.dtype.kind not in kinds or (ranks and array.ndim not in ranks):
        raise ValueError(f"the array {key!r} cannot be {array.dtype} {list(array.shape)}")
    return native(array)


def expect_version(arrays: Arrays, known: int) -> None:
    """Refuses `arrays` whose format version is not the `known` one."""
    version = int(array_in(arrays, "version", "iu", 0))
    if version != known:
        raise ValueError(f"the file has format version {version}, and this Plait reads {known}")


def native(array: NDArray[Any]) -> NDArray[Any]:
    """Returns `array` in this machine's byte order."""
    return array.astype(array.dtype.newbyteorder("="), copy=False)
