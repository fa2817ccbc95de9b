"""Point clouds in any format: a reader gives named columns, and x, y, z are picked here."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._arguments import checked, integer
from plait._files import AnyPath, naming
from plait.io._arrays import read_bin, read_npy
from plait.io._columns import Columns, stacked
from plait.io._las import read_las
from plait.io._pcd import read_pcd
from plait.io._ply import read_ply
from plait.io._text import read_text_table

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
    return re.sub(r"\s*[(\[].*[)\]]$", "", name.strip()[:80]).lower()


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
    listed = ", ".join(columns)[:200]
    raise ValueError(f"one column each must be named x, y and z, got {listed}")


def _read_table(path: Path) -> Columns:
    columns = read_text_table(path, lambda names: all(_named_axes(names)))
    if [*columns][:4] == ["0", "1", "2", "3"]:
        first, *others = [*columns.values()][:4]
        numbers = all(values.dtype.kind == "f" for values in (first, *others))
        with np.errstate(invalid="ignore"):
            counting = numbers and len(first) > 2 and first[0] % 1 == 0 and all(np.diff(first) == 1)
            if counting and all((values % 1 > 0).any() for values in others):
                raise ValueError(
                    "the first column counts the rows, so it may be x or the points' numbers; "
                    "add a line of names, such as id x y z"
                )
    return columns


_READERS = {
    ".pcd": read_pcd,
    ".ply": read_ply,
    ".las": read_las,
    ".laz": read_las,
    ".npy": read_npy,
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
    columns = None if columns is None else checked("read_points: columns", integer, columns)
    with naming("read_points", path):
        size = path.stat().st_size
        if suffix != ".bin" and suffix not in _READERS:
            raise ValueError(f"unknown file type; the known ones are .bin, {', '.join(_READERS)}")
        if suffix != ".bin" and columns is not None:
            raise ValueError("columns applies only to headerless .bin files")
        if size == 0:
            raise ValueError("the file is empty")
        table = read_bin(path, columns) if suffix == ".bin" else _READERS[suffix](path)
        axes = _pick_axes(table)
        for name in axes:
            if table[name].dtype.kind not in "iuf":
                raise ValueError(f"column {name} must hold numbers")
        points = stacked([table.pop(name) for name in axes])
    fields = {
        name: np.array(values, values.dtype.newbyteorder("=")) for name, values in table.items()
    }
    return PointCloud(points, fields)
