"""The vertices of a PLY file.

trimesh refuses binary lists that differ in length, as in a mesh of triangles and quads. So the
records are found here, and NumPy decodes them.
"""

import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._files import parsing
from plait._progress import pieces
from plait.io._columns import Columns, expect_distinct, expect_width
from plait.io._counts import count_records, expect_count, is_padding
from plait.io._headed import Header, read_header, read_text_records, whole_number

_FORMATS = ("ascii", "binary_little_endian", "binary_big_endian")
_SIZED = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_TYPES = {name: name for name in (*_SIZED, "float16", "float32", "float64")} | {
    **{"char": "int8", "uchar": "uint8", "short": "int16", "ushort": "uint16"},
    **{"int": "int32", "uint": "uint32", "float": "float32", "double": "float64"},
    "bool": "uint8",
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
        return np.dtype(self.types[0]).itemsize  # a list may be empty, as in a range grid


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


def _walk(
    data: NDArray[np.uint8], at: int, element: _Element, order: str, keep: bool
) -> tuple[Any, int]:
    """The bytes of the records without their lists, if kept, and where the element ends."""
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
    view, kept = data.data, bytearray()
    with parsing("PLY"):
        for piece in pieces(element.length, 1 << 16):
            for left in range(piece.stop - piece.start, 0, -1):
                start, counters = at, []
                for before, counter, item_bytes in lists:
                    if keep:
                        kept += view[at : at + before]
                    at += before
                    counters.append((at - start, counter.size))
                    at += counter.size + counter.unpack_from(view, at)[0] * item_bytes
                if keep:
                    kept += view[at : at + scalar_bytes]
                at += scalar_bytes
                # Most meshes have faces of one size, so a piece's first record often tells all.
                if not keep and left == piece.stop - piece.start:
                    end = start + left * (at - start)
                    if end <= len(data) and _alike(data[start:end].reshape(left, -1), counters):
                        at = end
                        break
    return kept, at


def _alike(records: NDArray[np.uint8], spans: list[tuple[int, int]]) -> bool:
    """Whether all rows of bytes equal the first within each span, given by its start and length."""
    return all((records[:, at : at + n] == records[0, at : at + n]).all() for at, n in spans)


def _read_binary(
    path: Path, header: Header, elements: list[_Element], place: int, order: str
) -> NDArray[Any]:
    data, vertex = np.asarray(np.memmap(path, np.uint8, "r")), elements[place]
    if not (vertex.length or vertex.has_list or header.crlf or any(e.length for e in elements)):
        count = count_records(0, data[header.size :], vertex.least_bytes)
        return np.frombuffer(data[header.size :], vertex.scalars(order), count)
    room = len(data) - header.size
    for element in elements:
        if element.length * element.least_bytes > room:
            expect_count(element.length, room // element.least_bytes, f"of {element.name[:40]!a}")
        room -= element.length * element.least_bytes
    # Only the file's end shows that no vertex went uncounted, so the faces are walked too.
    end = header.size
    for element in elements:
        records, end = _walk(data, end, element, order, keep=element is vertex)
        if element is vertex:
            vertices = records
    # After a header with CRLF, spare bytes mean that line ends were converted in the data too.
    if end > len(data) or (end < len(data) and (header.crlf or not is_padding(data[end:]))):
        raise ValueError(
            f"truncated, or not a valid PLY file: by the header's counts its elements end at byte "
            f"{end} of {len(data)}"
        )
    return np.frombuffer(vertices, vertex.scalars(order))


def read_ply(path: Path) -> Columns:
    """Returns the vertices' properties in the PLY file `path` by their names, without lists."""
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
