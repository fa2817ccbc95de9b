"""Matrix Market and FROSTT files. Their headers are read here, and their entries in C++."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait import _core
from plait._progress import pieces
from plait.sparse._constructors import T
from plait.sparse._interop.importing import from_dense
from plait.sparse._io.entries import entries_of
from plait.sparse._storage import BaseTensor

_FIELDS = {
    "real": "float64",
    "double": "float64",
    "float": "float64",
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
_MAX_INDICES = 32
# FROSTT has no place for a shape, so Plait writes it in a comment, which other readers skip.
_SHAPE_VERSION = 1
_SHAPE_COMMENT = re.compile(rb"\s*# plait tns ([0-9]{1,9}), shape:(.*)")


def _first_fields(text: bytes, wanted: str) -> tuple[list[bytes], int, int]:
    """Returns the fields of the first line that is no comment, its number, and where it ends."""
    found = _FIRST_FIELDS.search(text)
    if not found:
        last = text.count(b"\n", 0, -1) + 1
        raise ValueError(f"line {last}: the file ends before {wanted}")
    return _fields_of(found[1]), text.count(b"\n", 0, found.start()) + 1, found.end()


def _sizes(fields: Sequence[bytes], count: int, line: int, wanted: str) -> list[int]:
    """Returns `fields` as `count` numbers that fit int64 and are not negative."""
    sizes = [int(size) if re.fullmatch(rb"\+?[0-9]{1,30}", size) else 2**63 for size in fields]
    if len(sizes) != count or max(sizes, default=2**63) >= 2**63:
        got = b" ".join(fields)[:60].decode("latin-1")
        raise ValueError(f"line {line}: expected {wanted}, got {got!a}")
    return sizes


def _read_banner(text: bytes) -> list[str]:
    """Returns the object, format, field and symmetry that a .mtx file's first line names."""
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
    """Returns the values that the other triangle has."""
    if symmetry == "skew-symmetric":
        return -values
    return values.conj() if symmetry == "hermitian" else values


def read_matrix_market(cls: type[T], text: bytes, base: int) -> T:
    """Returns the tensor in the text of a .mtx file, whose indices count from `base`."""
    kind, layout, field, symmetry = _read_banner(text)
    rank = 2 if kind == "matrix" else 1
    names = ["rows", "columns"][:rank] + ["entries"] * (layout == "coordinate")
    fields, line, end = _first_fields(text, "the line of sizes")
    sizes = _sizes(fields, len(names), line, f"the numbers of {', '.join(names)}")
    shape = tuple(sizes[:rank])
    if symmetry != "general" and shape != (shape[0],) * 2:
        raise ValueError(f"line {line}: a {symmetry} matrix must be square, got {shape}")
    body = np.frombuffer(text, np.uint8)[end:]

    if layout == "array":
        skew = int(symmetry == "skew-symmetric")
        count = math.prod(shape) if symmetry == "general" else math.comb(shape[0] + 1 - skew, 2)
        if max(count, *shape) >= 2**59:
            raise ValueError(f"line {line}: no file can hold an array of {shape}")
        _, values = _core.parse_lines(
            body, extents=[], base=base, dtype=_FIELDS[field], first_line=line, declared=count
        )
        if symmetry == "general":
            return from_dense(cls, np.ascontiguousarray(values.reshape(shape, order="F")))
        dense = np.zeros(shape, values.dtype)
        upper = np.triu(np.ones(shape, bool), skew)  # row by row, as the lower is column by column
        dense[upper] = _mirrored(values, symmetry)
        dense.T[upper] = values
        return from_dense(cls, dense)

    coordinates, values = _core.parse_lines(
        body, extents=shape, base=base, dtype=_FIELDS[field], first_line=line, declared=sizes[-1]
    )
    if max(*shape, 2 * sizes[-1]) < 2**31:
        coordinates = coordinates.astype(np.int32)
    values = np.ones(len(coordinates)) if values is None else values
    if symmetry != "general":
        _check_triangle(text, coordinates, values, symmetry)
        off = coordinates[:, 0] != coordinates[:, 1]
        coordinates = np.concatenate([coordinates, coordinates.compress(off, 0)[:, ::-1]])
        values = np.concatenate([values, _mirrored(values[off], symmetry)])
    return cls.from_coo(coordinates, values, shape, validate=False)


def _check_triangle(
    text: bytes, coordinates: NDArray[Any], values: NDArray[Any], symmetry: str
) -> None:
    """Refuses an entry that is listed in both triangles, since mirroring would double it."""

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


class _FrosttHeader(NamedTuple):
    """What the start of a .tns file says of the rest."""

    shape: list[int]
    entries: int  # -1 if it does not say
    line: int  # the number of its last line
    end: int  # where that line ends


def _fields_of(line: bytes) -> list[bytes]:
    return list(takewhile(lambda field: field[0] not in b"#%", line.split(None, 1000)))


def _frostt_header(text: bytes) -> _FrosttHeader | None:
    """Reads Plait's comment, or the extended form's two lines: rank and entries, then extents."""
    if comment := _SHAPE_COMMENT.match(text):
        if int(comment[1]) != _SHAPE_VERSION:
            raise ValueError(f"version {int(comment[1])} needs a later release of Plait")
        line, fields = text.count(b"\n", 0, comment.end()) + 1, comment[2].split()
        return _FrosttHeader(_sizes(fields, len(fields), line, "a shape"), -1, line, comment.end())
    found = list(islice(_FIRST_FIELDS.finditer(text), 3))
    lines = [_fields_of(match[1]) for match in found]
    # The entries of a plain file all have as many fields, so it cannot be taken for this form.
    if len({len(fields) for fields in lines}) < 2 or len(lines[0]) != 2:
        return None
    if lines[0][0] != b"%d" % len(lines[1]):
        return None
    first, second = (text.count(b"\n", 0, match.start()) + 1 for match in found[:2])
    rank, entries = _sizes(lines[0], 2, first, "the rank and the number of entries")
    shape = _sizes(lines[1], rank, second, "the extents")
    return _FrosttHeader(shape, entries, second, found[1].end())


def read_frostt(cls: type[T], text: bytes, base: int) -> T:
    """Returns the tensor in the text of a .tns file, whose indices count from `base`."""
    header = _frostt_header(text)
    if header:
        rank, line = len(header.shape), header.line
    else:
        fields, line, _ = _first_fields(text, "its first entry")
        rank = len(fields) - 1
    if not 1 <= rank <= _MAX_INDICES:
        raise ValueError(
            f"line {line}: an entry has 1 to {_MAX_INDICES} indices and a value, with spaces "
            f"between them, got {rank + 1} field(s)"
        )
    shape, entries, line, end = header or _FrosttHeader([2**63 - 1] * rank, -1, 1, 0)
    body = np.frombuffer(text, np.uint8)[end:]
    coordinates, values = _core.parse_lines(
        body, extents=shape, base=base, dtype="float64", first_line=line, declared=entries
    )
    if not header:
        shape = [int(column.max()) + 1 for column in coordinates.T]
    return cls.from_coo(coordinates, values, shape, validate=False)


def _lines(coordinates: Sequence[NDArray[Any]], values: NDArray[Any]) -> Iterator[bytes]:
    """Yields a line for each entry, many at a time."""
    dtype = {"i": np.int64, "f": np.float64, "c": np.complex128}[values.dtype.kind]
    for piece in pieces(len(values), _ENTRIES_PER_PIECE):
        indices = np.stack([axis[piece] for axis in coordinates], axis=1, dtype=np.int64)
        yield _core.format_lines(indices, np.ascontiguousarray(values[piece], dtype))


def matrix_market_text(tensor: BaseTensor) -> Iterator[bytes]:
    """Yields the text of a .mtx file, in pieces."""
    if tensor.num_dimensions != 2:
        raise ValueError(f"a .mtx file holds a matrix, got the shape {tensor.shape}; use .tns")
    coordinates, values = entries_of(tensor, "Tensor.to_file")
    field = {"i": "integer", "f": "real", "c": "complex"}[values.dtype.kind]
    yield f"%%MatrixMarket matrix coordinate {field} general\n".encode()
    yield f"{tensor.shape[0]} {tensor.shape[1]} {len(values)}\n".encode()
    yield from _lines(coordinates, values)


def frostt_text(tensor: BaseTensor) -> Iterator[bytes]:
    """Yields the text of a .tns file, in pieces."""
    coordinates, values = entries_of(tensor, "Tensor.to_file")
    if values.dtype.kind == "c":
        raise ValueError(f"a .tns file holds real values, got {tensor.dtype}; use .npz")
    if not coordinates:
        raise ValueError("a .tns file cannot hold a scalar; use .npz")
    if values.dtype == np.int64:
        large = values[(values > 2**53) | (values < -(2**53))].tolist()
        if inexact := next((value for value in large if float(value) != value), None):
            raise ValueError(f"a .tns file is read as float64, which rounds {inexact}; use .npz")
    yield f"# plait tns {_SHAPE_VERSION}, shape: {' '.join(map(str, tensor.shape))}\n".encode()
    yield from _lines(coordinates, values)
