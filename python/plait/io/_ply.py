"""The vertices of a PLY file. Binary data goes through trimesh."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np

from plait._files import parsing, require
from plait.io._columns import Columns, expect_count, expect_distinct, expect_width
from plait.io._headed import Header, read_header, read_text_records, whole_number

_FORMATS = ("ascii", "binary_little_endian", "binary_big_endian")
_SIZED = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_TYPES = {name: name for name in (*_SIZED, "float16", "float32", "float64")} | {
    **{"char": "int8", "uchar": "uint8", "short": "int16", "ushort": "uint16"},
    **{"int": "int32", "uint": "uint32", "float": "float32", "double": "float64"},
}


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


def _read_text(path: Path, header: Header, elements: list[_Element], place: int) -> Columns:
    vertex = elements[place]
    scalars = [part for part in vertex.properties if not part.is_list]
    if scalars != vertex.properties[: len(scalars)]:
        raise ValueError("a vertex's lists must come after its other properties")
    first, total = (sum(e.length for e in some) for some in (elements[:place], elements))
    dtype = np.dtype([(part.name, part.types[0]) for part in scalars])
    wanted = range(first, first + vertex.length)
    records = read_text_records(path, header, dtype, wanted, total, vertex.has_list)
    return {part.name: records[part.name] for part in scalars}


def _read_binary(
    path: Path, header: Header, elements: list[_Element], place: int, encoding: str
) -> Columns:
    vertex, room = elements[place], path.stat().st_size - header.size
    for element in elements:
        if element.length * element.least_bytes > room:
            expect_count(element.length, room // element.least_bytes, f"of {element.name[:40]!a}")
        room -= element.length * element.least_bytes
    scalars = [part for part in vertex.properties if not part.is_list]
    if vertex.length == 0:
        return {part.name: np.empty(0, part.types[0]) for part in scalars}
    # trimesh refuses faces that differ in size, and any byte too many, so it gets the vertices
    # alone. But where line ends may have been converted, or much is left over, it checks the whole.
    alone = not (header.crlf or any(e.has_list for e in elements[: place + 1])) and (
        room <= 2 or any(e.has_list and e.length for e in elements)
    )
    elements = elements[: place + 1] if alone else elements
    lines = ["ply", f"format {encoding} 1.0"]
    for element in elements:
        lines.append(f"element {element.name} {element.length}")
        lines += [
            f"property {'list ' * part.is_list}{' '.join(part.types)} {part.name.lower()}"
            for part in element.properties
        ]
    with path.open("rb") as file:
        file.seek(header.size)
        body = file.read(sum(e.length * e.least_bytes for e in elements) if alone else -1)
    ply = require("trimesh.exchange.ply", "points")
    with parsing("PLY"):
        whole = io.BytesIO("\n".join([*lines, "end_header\n"]).encode() + body)
        mesh = ply.load_ply(whole, fix_texture=False, skip_materials=True)
        records = mesh["metadata"]["_ply_raw"]["vertex"]["data"]
        return {part.name: records[part.name.lower()] for part in scalars}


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
        return _read_text(path, header, elements, place)
    return _read_binary(path, header, elements, place, encoding)
