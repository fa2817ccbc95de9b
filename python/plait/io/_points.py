"""Point clouds in any format: a reader gives named columns, and x, y, z are picked here."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait import _exchange
from plait._files import AnyPath, naming
from plait.io import _formats
from plait.io._text import Columns, read_text_table

_AXES = (
    ("x", "easting", "east"),
    ("y", "northing", "north"),
    ("z", "elevation", "height", "altitude"),
)


class PointCloud(NamedTuple):
    points: NDArray[Any]
    fields: dict[str, NDArray[Any]]


def _bare(name: str) -> str:
    """Without its case, or a unit as in "X (m)"."""
    return re.sub(r"\s*[(\[].*[)\]]$", "", name.strip()).lower()


def _named_axes(names: Iterable[str]) -> list[list[str]]:
    """For each axis, the columns that bear the best of its names."""
    found: dict[str, list[str]] = {}
    for name in names:
        found.setdefault(_bare(name), []).append(name)
    return [next((found[word] for word in words if word in found), []) for words in _AXES]


def _pick_axes(columns: Columns) -> list[str]:
    named = _named_axes(columns)
    if all(len(names) == 1 for names in named):
        return [names[0] for names in named]
    numeric = [name for name, values in columns.items() if values.dtype.kind in "iuf"]
    unnamed = all(name == str(number) for number, name in enumerate(columns))
    if len(numeric) >= 3 and (unnamed or (len(numeric) == 3 and not any(named))):
        return numeric[:3]
    if unnamed:
        raise ValueError(f"points need 3 columns of numbers, got {len(numeric)}")
    raise ValueError(f"one column each must be named x, y and z, got {', '.join(columns)}")


def _read_table(path: Path) -> Columns:
    return read_text_table(path, lambda names: all(_named_axes(names)))


_READERS = {
    ".pcd": _formats.read_pcd,
    ".ply": _formats.read_ply,
    ".las": _formats.read_las,
    ".laz": _formats.read_las,
    ".npy": _formats.read_npy,
    **dict.fromkeys((".xyz", ".pts", ".csv", ".tsv", ".txt"), _read_table),
}


CLOUD_SUFFIXES = (".bin", *_READERS)


def read_points(path: AnyPath, *, columns: int | None = None) -> PointCloud:
    """Reads a .bin, PCD, PLY, LAS, LAZ, XYZ, PTS, CSV or npy file.

    `points` is [N, 3], with non-finite rows kept. It is float64 for text tables, LAS and LAZ, and
    otherwise of the stored type. `fields` maps each other column's name, or else its number from 0,
    to an [N] array. A headerless .bin holds float32 rows of `columns` values: by default 5 for
    *.pcd.bin and otherwise 4.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if columns is not None:
        try:
            columns = _exchange.integer(columns)
        except TypeError as error:
            raise TypeError(f"read_points: columns {error}") from None
    with naming("read_points", path):
        size = path.stat().st_size
        if suffix != ".bin" and suffix not in _READERS:
            raise ValueError(f"unknown file type; the known ones are .bin, {', '.join(_READERS)}")
        if suffix != ".bin" and columns is not None:
            raise ValueError("columns applies only to headerless .bin files")
        if size == 0:
            raise ValueError("the file is empty")
        table = _formats.read_bin(path, columns) if suffix == ".bin" else _READERS[suffix](path)
        axes = _pick_axes(table)
        for name in axes:
            if table[name].dtype.kind not in "iuf":
                raise ValueError(f"column {name} must hold numbers")
        points = np.column_stack([table.pop(name) for name in axes])
    if _READERS.get(suffix) is _read_table:
        points = points.astype(np.float64, copy=False)
    fields = {
        name: np.array(values, values.dtype.newbyteorder("=")) for name, values in table.items()
    }
    return PointCloud(points.astype(points.dtype.newbyteorder("="), copy=False), fields)
