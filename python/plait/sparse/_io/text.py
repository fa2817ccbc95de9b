"""Matrix Market and FROSTT files. Their headers are read here, and their entries in C++."""

from __future__ import annotations

import codecs
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _core
from plait._progress import pieces
from plait.sparse._interop.importing import from_package
from plait.sparse._io.entries import entries_of
from plait.sparse._tensor import Tensor

_FIELDS = {
    "real": "float64",
    "double": "float64",
    "complex": "complex128",
    "integer": "int64",
    "unsigned-integer": "int64",
    "pattern": None,
}
_BANNER = {
    "object": ("matrix", "vector"),
    "format": ("coordinate", "array"),
    "field": tuple(_FIELDS),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}
_FIRST_FIELDS = re.compile(rb"^[ \t\r]*([^\s#%].*)", re.MULTILINE)
_ENTRIES_PER_PIECE = 1 << 16
_MOST_INDICES = 32


def _plain(text: bytes) -> bytes:
    if b"\0" in text[:1024]:
        raise ValueError("line 1: not UTF-8 text (it has null bytes); save it as UTF-8")
    text = text.removeprefix(codecs.BOM_UTF8)
    return text if b"\n" in text else text.replace(b"\r", b"\n")


def _first_fields(text: bytes, wanted: str) -> tuple[list[bytes], int, int]:
    """The fields of the first line that is no comment, its number, and where it ends."""
    found = _FIRST_FIELDS.search(text)
    if not found:
        last = text.count(b"\n", 0, -1) + 1
        raise ValueError(f"line {last}: the file ends before {wanted}")
    fields = takewhile(lambda field: field[0] not in b"#%", found[1].split(None, 1000))
    return list(fields), text.count(b"\n", 0, found.start()) + 1, found.end()


def _read_banner(text: bytes) -> list[str]:
    start = text[:4096].lstrip()
    line = text[:4096][: -len(start) or None].count(b"\n") + 1
    banner = start.partition(b"\n")[0].decode(errors="replace")
    first, *words = banner.lower().split() or [""]
    if first not in ("%%matrixmarket", "%matrixmarket") or len(words) < len(_BANNER):
        example = "%%MatrixMarket matrix coordinate real general"
        raise ValueError(
            f"line {line}: the file must begin with a line such as {example!r}, got {banner[:60]!a}"
        )
    for word, (name, known) in zip(words, _BANNER.items(), strict=False):
        if word not in known:
            listed = ", ".join(known)
            raise ValueError(f"line {line}: the {name} must be one of {listed}, got {word[:40]!a}")
    if words[1:3] == ["array", "pattern"]:
        raise ValueError(f"line {line}: an array cannot have the field pattern")
    return words[: len(_BANNER)]


def _mirrored(values: NDArray[Any], symmetry: str) -> NDArray[Any]:
    if symmetry == "skew-symmetric":
        return -values
    return values.conj() if symmetry == "hermitian" else values


def read_matrix_market(text: bytes, base: int) -> Tensor:
    text = _plain(text)
    kind, layout, field, symmetry = _read_banner(text)
    rank = 2 if kind == "matrix" else 1
    names = ["rows", "columns"][:rank] + ["entries"] * (layout == "coordinate")
    fields, line, end = _first_fields(text, "the line of sizes")
    sizes = [int(size) if re.fullmatch(rb"\+?[0-9]{1,30}", size) else 2**63 for size in fields]
    if len(sizes) != len(names) or max(sizes) >= 2**63:
        got = b" ".join(fields)[:60].decode("latin-1")
        raise ValueError(f"line {line}: expected the numbers of {', '.join(names)}, got {got!a}")
    shape = tuple(sizes[:rank])
    if symmetry != "general" and shape != (shape[0],) * 2:
        raise ValueError(f"line {line}: a {symmetry} matrix must be square, got {shape}")
    body = np.frombuffer(text, np.uint8)[end:]

    if layout == "array":
        skew = int(symmetry == "skew-symmetric")
        count = math.prod(shape) if symmetry == "general" else math.comb(shape[0] + 1 - skew, 2)
        if max(count, *shape) >= 2**59:
            raise ValueError(f"line {line}: no file can hold an array of {shape}")
        _, values = _core.parse_lines(body, [], base, _FIELDS[field], line, count)
        if symmetry == "general":
            return from_package(np.ascontiguousarray(values.reshape(shape, order="F")))
        dense = np.zeros(shape, values.dtype)
        upper = np.triu(np.ones(shape, bool), skew)  # row by row, as the lower is column by column
        dense[upper] = _mirrored(values, symmetry)
        dense.T[upper] = values
        return from_package(dense)

    coordinates, values = _core.parse_lines(body, shape, base, _FIELDS[field], line, sizes[-1])
    if max(*shape, 2 * sizes[-1]) < 2**31:
        coordinates = coordinates.astype(np.int32)
    values = np.ones(len(coordinates)) if values is None else values
    if symmetry != "general":
        _check_triangle(text, coordinates, values, symmetry)
        off = coordinates[:, 0] != coordinates[:, 1]
        coordinates = np.concatenate([coordinates, coordinates.compress(off, 0)[:, ::-1]])
        values = np.concatenate([values, _mirrored(values[off], symmetry)])
    return Tensor.from_coo(coordinates, values, shape, validate=False)


def _check_triangle(
    text: bytes, coordinates: NDArray[Any], values: NDArray[Any], symmetry: str
) -> None:
    """Either triangle will do, but an entry that is listed in both would be doubled."""

    def refuse(faulty: NDArray[np.bool_], rule: str) -> None:
        if not faulty.any():
            return
        found = next(islice(_FIRST_FIELDS.finditer(text), int(faulty.argmax()) + 1, None))
        number = text.count(b"\n", 0, found.start()) + 1
        raise ValueError(f"line {number}: a {symmetry} file {rule}")

    rows, columns = coordinates.T
    if symmetry == "skew-symmetric":
        refuse((rows == columns) & (values != 0), "must have only zeros on its diagonal")
    below, above = rows > columns, rows < columns
    if below.any() and above.any():
        _, pair = np.unique(np.sort(coordinates, axis=1), axis=0, return_inverse=True)
        twice = above & np.isin(pair.ravel(), pair.ravel()[below])
        refuse(twice, "lists (i, j) or (j, i), but this has both; call it general")


def read_frostt(text: bytes, base: int) -> Tensor:
    text = _plain(text)
    fields, line, _ = _first_fields(text, "its first entry")
    rank = len(fields) - 1
    if not 1 <= rank <= _MOST_INDICES:
        raise ValueError(
            f"line {line}: an entry has 1 to {_MOST_INDICES} indices and a value, with spaces "
            f"between them, got {len(fields)} field(s)"
        )
    body = np.frombuffer(text, np.uint8)
    coordinates, values = _core.parse_lines(body, [2**63 - 1] * rank, base, "float64", 1, -1)
    shape = [int(column.max()) + 1 for column in coordinates.T]
    return Tensor.from_coo(coordinates, values, shape, validate=False)


def _lines(coordinates: Sequence[NDArray[Any]], values: NDArray[Any]) -> Iterator[bytes]:
    dtype = {"i": np.int64, "f": np.float64, "c": np.complex128}[values.dtype.kind]
    for piece in pieces(len(values), _ENTRIES_PER_PIECE):
        indices = np.stack([axis[piece] for axis in coordinates], axis=1, dtype=np.int64)
        yield _core.format_lines(indices, np.ascontiguousarray(values[piece], dtype))


def matrix_market_text(tensor: Tensor) -> Iterator[bytes]:
    if tensor.num_dimensions != 2:
        raise ValueError(f"a .mtx file holds a matrix, got the shape {tensor.shape}; use .tns")
    coordinates, values = entries_of(tensor)
    field = {"i": "integer", "f": "real", "c": "complex"}[values.dtype.kind]
    yield f"%%MatrixMarket matrix coordinate {field} general\n".encode()
    yield f"{tensor.shape[0]} {tensor.shape[1]} {len(values)}\n".encode()
    yield from _lines(coordinates, values)


def frostt_text(tensor: Tensor) -> Iterator[bytes]:
    coordinates, values = entries_of(tensor)
    if values.dtype.kind == "c":
        raise ValueError(f"a .tns file holds real values, got {tensor.dtype}; use .npz")
    if not coordinates or len(values) == 0:
        raise ValueError("a .tns file cannot hold a scalar, or a tensor with no entries; use .npz")
    yield from _lines(coordinates, values)
