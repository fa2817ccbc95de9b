"""Point clouds in any format. The name's ending picks the reader."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from plait._arguments import checked, integer
from plait._files import AnyPath, Text, kind_of, naming
from plait.io._axes import names_axes, pick_axes
from plait.io._bin import read_bin
from plait.io._cloud import PointCloud
from plait.io._columns import stacked
from plait.io._e57 import read_e57
from plait.io._las import read_las
from plait.io._npy import read_npy
from plait.io._pcd import read_pcd
from plait.io._ply import read_ply
from plait.io._ptx import read_ptx
from plait.io._table_files import TABLE_FILE_SUFFIXES, read_columns

# These formats say which values are the coordinates. The others give columns to choose from.
_CLOUD_READERS = {".las": read_las, ".laz": read_las, ".e57": read_e57, ".ptx": read_ptx}
_COLUMN_READERS = {".pcd": read_pcd, ".ply": read_ply, ".npy": read_npy}
POINT_TABLE_SUFFIXES = (".xyz", ".xyzn", ".xyzrgb", ".asc", ".pts", *TABLE_FILE_SUFFIXES)
_TEXT = {".ptx", *POINT_TABLE_SUFFIXES} - {".xlsx", ".parquet"}

CLOUD_SUFFIXES = (".bin", *_COLUMN_READERS, *_CLOUD_READERS, *POINT_TABLE_SUFFIXES)


def _checked_axes(axes: Sequence[str | int]) -> list[str | int]:
    listed = [] if isinstance(axes, str) or not np.iterable(axes) else [*axes]
    if len(listed) != 3:
        raise ValueError(f"read_points: axes must be three names or numbers, got {axes!r:.80}")
    return [a if isinstance(a, str) else checked("read_points: axes", integer, a) for a in listed]


def _refuse_raster(text: Text) -> None:
    """Refuses an Esri grid, which may be named .asc or .txt and whose rows would pass as points."""
    words = text[:200].lower().split()
    if words[:3:2] == [b"ncols", b"nrows"]:
        raise ValueError("it is an Esri ASCII grid; export it as points, such as GDAL's XYZ")


def read_points(
    path: AnyPath,
    *,
    columns: int | None = None,
    axes: Sequence[str | int] | None = None,
    fields: bool = True,
    dataset: int | None = None,
    header: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
) -> PointCloud:
    """Reads a point cloud: .bin, npy, PCD, PLY, LAS, LAZ, E57, PTX, or a table such as XYZ or CSV.

    Args:
        path: The file. Its ending, in any letter case, picks the reader.
        columns: How many float32 values a row of a headerless .bin has. By default the values
            tell, and where they do not it is 5 for `*.pcd.bin` and otherwise 4.
        axes: The columns that are x, y and z, each by its name or by its number from 0. By default
            they are those named so, or else the first three. LAS, E57 and PTX fix their own.
        fields: False leaves out all but the coordinates, which saves memory and time.
        dataset: Which of a workbook's sheets with numbers to read, from 0.
        header: A table's line of names, from 1, or False if it has none.
        separator: The character between a text table's values.
        decimal: The decimal mark of numbers in text, "." or ",".

    Returns:
        `points`, [N, 3] with non-finite rows kept, and `fields`, which maps each other column's
        name, or else its number from 0, to an [N] array. The points have the stored type in .bin,
        npy, PCD, PLY and Parquet, and are otherwise float64.

    Raises:
        ValueError: If the file is truncated, ambiguous or of an unknown kind.

    Examples:
        >>> import pathlib, tempfile, plait
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "site.csv")
        ...     _ = path.write_text("id,N,E,H\\n7,20.5,10.5,3\\n")
        ...     points, fields = plait.io.read_points(path, axes=("E", "N", "H"))
        >>> points.tolist(), [*fields]
        ([[10.5, 20.5, 3.0]], ['id'])
    """
    path = Path(path)
    kind = kind_of(path)
    columns = None if columns is None else checked("read_points: columns", integer, columns)
    dataset = None if dataset is None else checked("read_points: dataset", integer, dataset)
    axes = None if axes is None else _checked_axes(axes)
    with naming("read_points", path):
        size = path.stat().st_size
        if kind not in CLOUD_SUFFIXES:
            raise ValueError(f"unknown file type; the known ones are {', '.join(CLOUD_SUFFIXES)}")
        if kind != path.suffix.lower() and kind not in _TEXT:
            raise ValueError(f"a compressed {kind} file is not read; unpack it first")
        if kind != ".bin" and columns is not None:
            raise ValueError("columns applies only to headerless .bin files")
        if dataset is not None and (kind != ".xlsx" or dataset < 0):
            raise ValueError(f"dataset applies only to a workbook's sheets, from 0, got {dataset}")
        if kind not in POINT_TABLE_SUFFIXES and (header, separator, decimal) != (None, None, None):
            raise ValueError("header, separator and decimal apply only to tables")
        if kind in _CLOUD_READERS and axes is not None:
            raise ValueError(f"axes does not apply to {kind}, which fixes its own")
        if size == 0:
            raise ValueError("the file is empty")

        if kind in _CLOUD_READERS:
            return _CLOUD_READERS[kind](path, bool(fields))
        if kind in POINT_TABLE_SUFFIXES:
            table = read_columns(
                path,
                header=header,
                separator=separator,
                decimal=decimal,
                sheet=dataset,
                is_header=lambda names: names_axes(names, axes),
                check_text=_refuse_raster,
            )
        else:
            table = read_bin(path, columns) if kind == ".bin" else _COLUMN_READERS[kind](path)
        chosen = pick_axes(table, axes, is_table=kind in POINT_TABLE_SUFFIXES)
        for name in chosen:
            if table[name].dtype.kind not in "iuf":
                raise ValueError(f"column {name} must hold numbers")
        points = stacked([table.pop(name) for name in chosen])
    kept = table.items() if fields else ()
    return PointCloud(points, {name: np.array(v, v.dtype.newbyteorder("=")) for name, v in kept})
