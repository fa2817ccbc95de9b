"""Tables of measurements: a row for each event, and a column for each channel."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._arguments import checked, integer
from plait._files import AnyPath, naming
from plait.io._arrays import read_npy
from plait.io._columns import stacked
from plait.io._fcs import read_fcs
from plait.io._spillover import undo_spillover
from plait.io._text import read_text_table

FCS_SUFFIXES = (".fcs", ".lmd")
TABLE_SUFFIXES = (*FCS_SUFFIXES, ".npy", ".csv", ".tsv", ".txt")


class Table(NamedTuple):
    values: NDArray[Any]
    names: list[str]
    metadata: dict[str, str]


def _is_fcs(path: Path) -> bool:
    """Some instruments number their files, as in Sample.001."""
    with path.open("rb") as file:
        return path.suffix.lower() in FCS_SUFFIXES or file.read(10) in (
            b"FCS%b    " % version for version in (b"2.0", b"3.0", b"3.1", b"3.2")
        )


def _read_columns(path: Path) -> Table:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise ValueError(f"unknown file type; the known ones are {', '.join(TABLE_SUFFIXES)}")
    columns = read_npy(path) if path.suffix.lower() == ".npy" else read_text_table(path)
    names = [name for name, values in columns.items() if values.dtype.kind in "biuf"]
    if not names:
        raise ValueError("the table has no column of real numbers")
    return Table(stacked([columns[name] for name in names]), names, {})


def read_table(path: AnyPath, *, compensate: bool = False, dataset: int | None = None) -> Table:
    """Reads an FCS, CSV or npy file as `values`, [N, C], their C `names`, and `metadata`.

    An FCS file gives its stored values as float32, with no gain or log decoding. Names are $PnN,
    and `metadata` has its keywords, in lower case and without "$". `compensate` applies its
    spillover matrix. `dataset` picks one of several data sets, from 0.

    Text gives float64 and npy its stored type. Columns of text are left out, and a column without
    a name gets its number from 0.
    """
    path = Path(path)
    dataset = None if dataset is None else checked("read_table: dataset", integer, dataset)
    with naming("read_table", path):
        if dataset is not None and dataset < 0:
            raise ValueError(f"dataset must not be negative, got {dataset}")
        if path.stat().st_size == 0:
            raise ValueError("the file is empty")
        if not _is_fcs(path):
            if compensate:
                raise ValueError("cannot compensate: only an FCS file has a spillover matrix")
            if dataset:
                raise ValueError("dataset applies only to FCS files")
            return _read_columns(path)
        # Stored values may be NaN, or too large for float32.
        with np.errstate(invalid="ignore", over="ignore"):
            table = Table(*read_fcs(path, dataset))
            if compensate:
                undo_spillover(*table)
        return table
