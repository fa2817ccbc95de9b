"""The point formats that have a header or are binary. Each reader gives named columns.

The libraries behind them accept some truncated files in silence, so counts are checked here.
"""

import codecs
import io
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._files import parsing, require
from plait.io._text import Columns


def _numbered(rows: NDArray[Any]) -> Columns:
    return {str(number): column for number, column in enumerate(rows.T)}


def _flattened(columns: Columns) -> Columns:
    """A column with several values a point becomes name_0, name_1, ..."""
    flat = {}
    for name, values in columns.items():
        parts = values.reshape(len(values), int(np.prod(values.shape[1:]))).T
        flat.update({f"{name}_{i}" if len(parts) > 1 else name: p for i, p in enumerate(parts)})
    return flat


def _of_records(records: NDArray[Any]) -> Columns:
    return _flattened({name: records[name] for name in records.dtype.names or ()})


def _expect_count(declared: int, found: int, what: str = "points") -> None:
    if found != declared:
        raise ValueError(f"the header declares {declared} {what}, but the file holds {found}")


def _split_header(path: Path, kind: str, last_keyword: str) -> tuple[list[list[str]], bytes]:
    """The words of each header line that has any, the first in lower case, and the body."""
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    end = re.search(rb"(?im)^[ \t]*%b\b.*(\n|\Z)" % last_keyword.encode(), data[: 1 << 20])
    if end is None:
        raise ValueError(f"truncated, or not a {kind} file: the header has no {last_keyword} line")
    lines = [line.split() for line in data[: end.end()].decode(errors="replace").split("\n")]
    return [[words[0].lower(), *words[1:]] for words in lines if words], data[end.end() :]


def _join(header: list[list[str]], body: bytes) -> io.BytesIO:
    return io.BytesIO("".join(" ".join(words) + "\n" for words in header).encode() + body)


def _text_rows(body: bytes) -> list[bytes]:
    """Without empty lines and comments, and with single spaces."""
    rows = (b" ".join(line.partition(b"#")[0].split()) for line in body.splitlines())
    return [row for row in rows if row]


def read_bin(path: Path, columns: int | None) -> Columns:
    if columns is None:
        columns = 5 if path.name.lower().endswith(".pcd.bin") else 4
    if columns < 3:
        raise ValueError(f"columns must be at least 3, got {columns}")
    size = path.stat().st_size
    if size % (4 * columns):
        raise ValueError(
            f"{size} bytes are not whole rows of {columns} float32 columns; "
            "the file is truncated, or needs another number of columns"
        )
    return _numbered(np.fromfile(path, "<f4").reshape(-1, columns))


def read_npy(path: Path) -> Columns:
    with parsing("npy"):
        array = np.asarray(np.lib.format.open_memmap(path, "r"))
    if array.dtype.names:
        return _of_records(array.reshape(-1))
    if array.ndim != 2:
        raise ValueError(f"the array must have shape [rows, columns], got {list(array.shape)}")
    return _numbered(array)


def read_las(path: Path) -> Columns:
    laspy = require("laspy", "points")
    with path.open("rb") as file:
        with parsing("LAS"):
            header = laspy.LasHeader.read_from(file)
        if header.are_points_compressed:
            require("lazrs", "points")
        else:
            room = max(path.stat().st_size - header.offset_to_point_data, 0)
            _expect_count(
                header.point_count, min(header.point_count, room // header.point_format.size)
            )
        file.seek(0)
        with parsing("LAZ" if header.are_points_compressed else "LAS"):
            # The parallel decoder's threads do not survive a fork.
            cloud = laspy.read(file, closefd=False, laz_backend=laspy.LazBackend.Lazrs)
    _expect_count(header.point_count, len(cloud.points))
    names = [name for name in cloud.point_format.dimension_names if name not in ("X", "Y", "Z")]
    return _flattened({name: np.asarray(cloud[name]) for name in ("x", "y", "z", *names)})


def read_pcd(path: Path) -> Columns:
    pypcd4 = require("pypcd4", "points")
    lines, body = _split_header(path, "PCD", "DATA")
    given = {words[0]: words[1:] for words in lines}
    with parsing("PCD"):
        # pypcd4 takes only a full header of version 0.7, so one is made from what any version has.
        names = given.get("fields") or given["columns"]
        count = given.get("points") or [str(int(given["width"][0]) * int(given["height"][0]))]
        encoding = given["data"][0].lower()
        header = [
            ["FIELDS", *names],
            ["SIZE", *given.get("size", ["4"] * len(names))],
            ["TYPE", *(kind.upper() for kind in given.get("type", ["F"] * len(names)))],
            ["COUNT", *given.get("count", ["1"] * len(names))],
            ["WIDTH", *count],
            ["POINTS", *count],
            ["DATA", encoding],
        ]
        declared = int(count[0])
    if encoding == "ascii":
        rows = _text_rows(body)
        _expect_count(declared, len(rows))
        body = b"\n".join(rows)
    with parsing("PCD"):
        records = np.atleast_1d(pypcd4.PointCloud.from_fileobj(_join(header, body)).pc_data)
    _expect_count(declared, len(records))
    # pypcd4 gives padding, "_" in the file, a random name that starts with "#".
    return {name: values for name, values in _of_records(records).items() if name[0] != "#"}


def read_ply(path: Path) -> Columns:
    ply = require("trimesh.exchange.ply", "points")
    lines, body = _split_header(path, "PLY", "end_header")
    keywords = ("ply", "format", "element", "property", "end_header")
    header = [[word.lower() for word in words] for words in lines if words[0] in keywords]
    properties = [words[-1] for words in lines if words[0] == "property"]
    spelling = {name.lower(): name for name in properties}
    with parsing("PLY"):
        counts = {words[1]: int(words[2]) for words in header if words[0] == "element"}
        is_text = header[1][1] == "ascii"
    if "vertex" not in counts:
        raise ValueError("the PLY header declares no vertex element")
    if is_text:
        rows = _text_rows(body)
        _expect_count(sum(counts.values()), len(rows), "vertices and other elements")
        body = b"\n".join(rows)
    with parsing("PLY"), warnings.catch_warnings():
        warnings.simplefilter("error", DeprecationWarning)  # older NumPy, on a word among numbers
        mesh = ply.load_ply(_join(header, body), fix_texture=False, skip_materials=True)
        vertex = mesh["metadata"]["_ply_raw"]["vertex"]
        columns = {
            spelling[name]: vertex["data"][name] if counts["vertex"] else np.empty(0, dtype)
            for name, dtype in vertex["properties"].items()
            if "(" not in dtype  # a list
        }
    if any(values.dtype == object for values in columns.values()):
        raise ValueError("truncated, or not a valid PLY file: its vertex lines differ in length")
    return _flattened(columns)
