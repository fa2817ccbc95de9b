"""The vertices of a PLY file.

trimesh refuses binary lists that differ in length, as in a mesh of triangles and quads. So the
records are found here, and NumPy decodes them.
"""

import mmap
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._files import parsing
from plait._progress import pieces
from plait.io._columns import Columns, expect_count, expect_distinct, expect_width
from plait.io._headed import Header, read_header, read_text_records, whole_number

_FORMATS = ("ascii", "binary_little_endian", "binary_big_endian")
_SIZED = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_TYPES = {name: name for name in (*_SIZED, "float16", "float32", "float64")} | {
    **{"char": "int8", "uchar": "uint8", "short": "int16", "ushort": "uint16"},
    **{"int": "int32", "uint": "uint32", "float": "float32", "double": "float64"},
}
_UNSIGNED = {1: "B", 2: "H", 4: "I", 8: "Q"}  # so that a negative length runs past the end


class _Property(NamedTuple):
    name: str
    types: list[str]  # a list has that of its length, and that of its items

    @property
    def is_list(self) -> bool:
        return len(self.types) > 1

    @property
    def least_bytes(self) -> int:
        corners = 3 if self.name.lower() in ("vertex_index", "vertex_indices") else 0
        return sum(np.dtype(t).itemsize * n for t, n in zip(self.types, (1, corners), strict=False))


class _Element(NamedTuple):
    name: str
    length: int
    properties: list[_Property]

    @property
    def least_bytes(self) -> int:
        return sum(part.least_bytes for part in self.properties)

    @property
    def has_list(self) -> bool:
        return any(part.is_list for part in self.properties)

    def scalars(self, order: str = "=") -> np.dtype[Any]:
        """The type of a record without its lists."""
        fields = [(part.name, part.types[0]) for part in self.properties if not part.is_list]
        return np.dtype(fields).newbyteorder(order)  # type: ignore[arg-type]


def _elements(header: Header) -> list[_Element]:
    elements: list[_Element] = []
    for keyword, *words in header.words:
        if keyword == "element" and len(words) == 2:
            elements.append(_Element(words[0].lower(), whole_number(words[1], "count"), []))
        elif keyword in ("element", "property"):
            spelled = [word.lower() for word in words[:-1]]
            is_list = spelled[:1] == ["list"]
            types = [_TYPES.get(word, "") for word in spelled[is_list:]]
            if keyword == "element" or not elements or len(types) != 1 + is_list or "" in types:
                line = " ".join([keyword, *words])[:80]
                raise ValueError(f"not a valid PLY file: the header has {line!a}")
            elements[-1].properties.append(_Property(words[-1], types))
    return elements


def _read_text(path: Path, header: Header, elements: list[_Element], place: int) -> NDArray[Any]:
    vertex = elements[place]
    lists = [part.is_list for part in vertex.properties]
    if lists != sorted(lists):
        raise ValueError("a vertex's lists must come after its other properties")
    first, total = (sum(e.length for e in some) for some in (elements[:place], elements))
    wanted = range(first, first + vertex.length)
    return read_text_records(path, header, vertex.scalars(), wanted, total, vertex.has_list)


def _walk(data: mmap.mmap, at: int, element: _Element, order: str) -> tuple[bytes, int]:
    """The element's records without their lists, and where they end."""
    if not element.has_list:
        end = at + element.length * element.least_bytes
        return data[at:end], end
    lists, scalar_bytes = [], 0
    for part in element.properties:
        if part.is_list:
            length, item = map(np.dtype, part.types)
            lists.append(
                (scalar_bytes, struct.Struct(order + _UNSIGNED[length.itemsize]), item.itemsize)
            )
        scalar_bytes = 0 if part.is_list else scalar_bytes + part.least_bytes
    kept = bytearray()
    with parsing("PLY"):
        for piece in pieces(element.length, 1 << 16):
            for _ in range(piece.start, piece.stop):
                for before, counter, item_bytes in lists:
                    kept += data[at : at + before]
                    (count,) = counter.unpack_from(data, at + before)
                    at += before + counter.size + count * item_bytes
                kept += data[at : at + scalar_bytes]
                at += scalar_bytes
    return bytes(kept), at


def _read_binary(
    path: Path, header: Header, elements: list[_Element], place: int, order: str
) -> NDArray[Any]:
    room = path.stat().st_size - header.size
    for element in elements:
        if element.length * element.least_bytes > room:
            expect_count(element.length, room // element.least_bytes, f"of {element.name[:40]!a}")
        room -= element.length * element.least_bytes
    # Faces after the vertices take long to walk. That is worth it only after a header with CRLF,
    # where the file's length tells whether line ends were converted in the data too.
    whole = header.crlf or not any(e.has_list and e.length for e in elements[place + 1 :])
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = header.size
        for element in elements if whole else elements[: place + 1]:
            records, end = _walk(data, end, element, order)
            if element is elements[place]:
                vertices = records
        spare = len(data) - end
        if spare < 0 or (whole and spare > 2 * (not header.crlf)):  # a last line end may follow
            raise ValueError(
                f"truncated, or not a valid PLY file: its elements end at byte {end} of {len(data)}"
            )
    return np.frombuffer(vertices, elements[place].scalars(order))


def read_ply(path: Path) -> Columns:
    header = read_header(path, "PLY", "end_header")
    encoding = next(("".join(w[1:2]).lower() for w in header.words if w[0] == "format"), "")
    if ["ply"] not in header.words or encoding not in _FORMATS:
        raise ValueError("not a valid PLY file: it must begin with ply, and then give its format")
    elements = _elements(header)
    place = next((n for n, element in enumerate(elements) if element.name == "vertex"), None)
    if place is None or all(part.is_list for part in elements[place].properties):
        raise ValueError("the PLY header declares no vertex element with coordinates")
    expect_width(len(elements[place].properties))
    expect_distinct([part.name for part in elements[place].properties])
    if encoding == "ascii":
        records = _read_text(path, header, elements, place)
    else:
        records = _read_binary(path, header, elements, place, ">" if "big" in encoding else "<")
    return {name: records[name] for name in records.dtype.names or ()}
