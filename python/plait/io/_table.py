"""Tables of measurements: a row for each event, and a column for each channel."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._arguments import checked, integer
from plait._files import AnyPath, kind_of, naming
from plait.io._columns import Columns, stacked
from plait.io._fcs import read_fcs
from plait.io._fcs_scale import to_scale_values
from plait.io._fcs_text import number
from plait.io._npy import read_npy
from plait.io._spillover import undo_spillover
from plait.io._table_files import TABLE_FILE_SUFFIXES, read_columns

FCS_SUFFIXES = (".fcs", ".lmd")
TABLE_SUFFIXES = (*FCS_SUFFIXES, ".npy", *TABLE_FILE_SUFFIXES)

# The key of `metadata` that says what was done to an FCS file's values. No keyword has a "$" there.
STATE = "$values"


class Table(NamedTuple):
    """What `read_table` returns.

    Attributes:
        values: The numbers, [N, C].
        names: The names of the C columns.
        metadata: An FCS file's keywords, in lower case and without "$". Other files have none.
            If the values are not the stored ones, the key "$values" says "scale" or "compensated".
    """

    values: NDArray[Any]
    names: list[str]
    metadata: dict[str, str]


def checked_table(name: str, table: Table) -> Table:
    """Checks a caller's `table`, which errors call `name`. The result shares only its values."""
    values, width = np.asarray(table.values), len(table.names)
    if values.dtype.kind not in "biuf" or values.shape[1:] != (width,) or not width:
        raise ValueError(
            f"{name} must hold real numbers, [N, C], for C names from 1 up, got {values.dtype} "
            f"{list(values.shape)} for {width}"
        )
    if number(table.metadata, "par", width) != width:
        raise ValueError(
            f"{name} has {width} channels, but its keywords describe {table.metadata['par']}; "
            "leave its columns in, or give only keywords that still hold"
        )
    return Table(values, list(table.names), dict(table.metadata))


def is_fcs_file(path: Path) -> bool:
    """Returns whether `path` is an FCS file by its name or, as Sample.001 may be, its header."""
    with path.open("rb") as file:
        return path.suffix.lower() in FCS_SUFFIXES or file.read(10) in (
            b"FCS%b    " % version for version in (b"2.0", b"3.0", b"3.1", b"3.2")
        )


def _read_fcs_table(path: Path, dataset: int | None, *, scale: bool, compensate: bool) -> Table:
    # Stored values may be NaN or infinite.
    with np.errstate(invalid="ignore", over="ignore"):
        table = Table(*read_fcs(path, dataset))
        if scale or compensate:
            to_scale_values(table.values, table.metadata)
            table.metadata[STATE] = "compensated" if compensate else "scale"
        if compensate:
            undo_spillover(*table)
    return table


def _numbers_of(columns: Columns) -> Table:
    names = [name for name, values in columns.items() if values.dtype.kind in "biuf"]
    if not names:
        raise ValueError("the table has no column of real numbers")
    return Table(stacked([columns[name] for name in names]), names, {})


def read_table(
    path: AnyPath,
    *,
    compensate: bool = False,
    scale: bool = False,
    dataset: int | None = None,
    header: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
) -> Table:
    """Reads the numbers of an FCS file, a text table, a workbook, a Parquet file or a .npy.

    Args:
        path: The file. A text table may be compressed, as .gz, .bz2 or .xz.
        compensate: Whether to apply an FCS file's spillover matrix. It implies `scale`.
        scale: Whether to turn an FCS file's stored values into scale values, by undoing each
            channel's logarithm or gain. Other files are not changed by it.
        dataset: Which of an FCS file's data sets, or of a workbook's sheets, to read, from 0.
        header: The line of a text table or sheet that holds the names, from 1, or False if none
            does. By default the file settles this and the next two, or is refused.
        separator: The character between a text table's values. A space means any run of blanks.
        decimal: The decimal mark of numbers in text, "." or ",". The other may group thousands.

    Returns:
        The `values`, [N, C], their C `names`, and `metadata`. FCS gives float32 under the names
        $PnN, or float64 if float32 would round a stored value. Text and workbooks give float64,
        and other files their stored type. Columns of words are left out, and a column without a
        name gets its number from 0.

    Examples:
        >>> import pathlib, tempfile
        >>> from plait.io import read_table
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "spectra.csv")
        ...     _ = path.write_text("sample;400;410\\nfirst;0,1;0,2\\n")
        ...     table = read_table(path, header=1)
        >>> table.names, table.values.tolist()
        (['400', '410'], [[0.1, 0.2]])
    """
    path = Path(path)
    dataset = None if dataset is None else checked("read_table: dataset", integer, dataset)
    with naming("read_table", path):
        if dataset is not None and dataset < 0:
            raise ValueError(f"dataset must not be negative, got {dataset}")
        if path.stat().st_size == 0:
            raise ValueError("the file is empty")
        is_fcs, kind = is_fcs_file(path), kind_of(path)
        if (is_fcs or kind == ".npy") and (header, separator, decimal) != (None, None, None):
            raise ValueError("header, separator and decimal apply only to text tables")
        if is_fcs:
            return _read_fcs_table(path, dataset, scale=scale, compensate=compensate)
        if kind not in TABLE_SUFFIXES:
            raise ValueError(f"unknown file type; the known ones are {', '.join(TABLE_SUFFIXES)}")
        if kind != path.suffix.lower() and kind not in (".csv", ".tsv", ".txt"):
            raise ValueError("only text tables are read compressed; unpack it first")
        if compensate:
            raise ValueError("cannot compensate: only an FCS file has a spillover matrix")
        if dataset and kind != ".xlsx":
            raise ValueError("dataset applies only to FCS files and workbooks")
        if kind == ".npy":
            return _numbers_of(read_npy(path))
        return _numbers_of(
            read_columns(path, header=header, separator=separator, decimal=decimal, sheet=dataset)
        )
