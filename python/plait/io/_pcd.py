"""The Point Cloud Library's PCD, of any version. Compressed data goes through pypcd4."""

import io
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._extras import require
from plait._files import parsing
from plait.io._columns import Columns, expect_distinct, expect_width, flattened
from plait.io._counts import count_records, expect_count
from plait.io._headed import read_header, read_text_records, whole_number

_TYPES = ("F4", "F8", "I1", "I2", "I4", "I8", "U1", "U2", "U4", "U8")
_MOST_LZF_EXPANSION = 88  # three bytes stand for at most 264


class _Field(NamedTuple):
    name: str
    kind: str
    size: int
    width: int

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype((f"<{self.kind.lower()}{self.size}", (self.width,)))


def _fields(given: dict[str, list[str]]) -> list[_Field]:
    names = given.get("fields") or given.get("columns")
    if not names:
        raise ValueError("not a valid PCD file: the header has no FIELDS line")
    expect_width(len(names))
    defaults = {"type": "F", "size": "4", "count": "1"}
    lists = [given.get(key, [default] * len(names)) for key, default in defaults.items()]
    if any(len(words) != len(names) for words in lists):
        raise ValueError(f"the header's TYPE, SIZE and COUNT must each have {len(names)} values")
    fields = []
    for name, kind, size, count in zip(names, *lists, strict=True):
        if not whole_number(count, "COUNT"):  # ROS writes padding of no bytes
            continue
        if kind.upper() + size not in _TYPES:
            raise ValueError(
                f"the field {name[:40]!a} cannot have TYPE {kind[:9]!a} and SIZE {size[:9]!a}"
            )
        fields.append(_Field(name, kind.upper(), int(size), int(count)))
    if not fields:
        raise ValueError("the header gives every field a COUNT of 0")
    expect_width(sum(field.width for field in fields))
    return fields


def _count(given: dict[str, list[str]]) -> int:
    def number(key: str, default: str = "") -> int:
        return whole_number(" ".join(given.get(key, [default])[:1]), key.upper())

    return number("points") if "points" in given else number("width") * number("height", "1")


def _read_compressed(body: bytes, fields: list[_Field], count: int) -> list[NDArray[Any]]:
    """Each field's [count, width] values, from the bytes that follow the header."""
    pypcd4 = require("pypcd4", "points")
    width = sum(field.dtype.itemsize for field in fields)
    if count or len(body) >= 8:
        with parsing("PCD"):
            packed, room = struct.unpack_from("<II", body)
            if packed > len(body) - 8 or room > packed * _MOST_LZF_EXPANSION:
                raise ValueError(f"it declares {room} bytes packed in {packed}, of {len(body)}")
        expect_count(count, room // width)
    # pypcd4 takes only a full header of version 0.7 with plain names, so it gets one.
    lines: list[list[object]] = [
        ["FIELDS", *(f"f{place}" for place in range(len(fields)))],
        ["SIZE", *(field.size for field in fields)],
        ["TYPE", *(field.kind for field in fields)],
        ["COUNT", *(field.width for field in fields)],
        ["WIDTH", count],
        ["POINTS", count],
        ["DATA", "binary_compressed"],
    ]
    text = "".join(" ".join(map(str, line)) + "\n" for line in lines)
    with parsing("PCD"):
        records = pypcd4.PointCloud.from_fileobj(io.BytesIO(text.encode() + body)).pc_data
    planes = (records[name] for name in records.dtype.names)
    # PCL keeps a point's values of one field together, and pypcd4 cuts them into planes.
    return [
        np.stack([next(planes) for _ in range(field.width)]).reshape(count, field.width)
        for field in fields
    ]


def read_pcd(path: Path) -> Columns:
    """Returns the fields of the PCD file `path` by their names, without its padding."""
    header = read_header(path, "PCD", "DATA")
    given = {words[0]: words[1:] for words in header.words}
    fields, count = _fields(given), _count(given)
    encoding = "".join(given.get("data", [])[:1]).lower()
    dtype = np.dtype([("", field.dtype) for field in fields])
    body = np.asarray(np.memmap(path, np.uint8, "r")[header.size :])
    if encoding == "ascii":
        records = read_text_records(path, header, dtype, range(count), count)
        values = [records[name] for name in dtype.names or ()]
    elif encoding == "binary":
        records = np.frombuffer(body, dtype, count_records(count, body, dtype.itemsize))
        values = [records[name] for name in dtype.names or ()]
    elif encoding in ("binary_compressed", "binaryscompressed"):
        values = _read_compressed(body.tobytes(), fields, count)
    else:
        raise ValueError(f"DATA must be ascii, binary or binary_compressed, got {encoding[:40]!a}")
    named = [(f.name, part) for f, part in zip(fields, values, strict=True) if f.name != "_"]
    expect_distinct([name for name, _ in named])
    return flattened(dict(named))
