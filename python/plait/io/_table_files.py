"""The files that hold tables of named columns: text, Excel workbooks and Parquet."""

import csv
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from plait._arguments import checked, integer
from plait._extras import require
from plait._files import Text, parsing, read_text
from plait.io._columns import Columns, expect_distinct, expect_width, flattened
from plait.io._text import parse_table
from plait.io._text_layout import IsHeader
from plait.io._workbook import sheet_as_text

TABLE_FILE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")


def _read_parquet(path: Path) -> Columns:
    """Nulls among numbers become NaN, and lists of one length become several columns."""
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    with path.open("rb") as file, parsing("Parquet"):
        table = parquet.ParquetFile(file).read().flatten()
    expect_width(table.num_columns)
    expect_distinct(table.column_names)
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if re.fullmatch(r"__index_level_\d+__", name):  # pandas' unnamed index
            continue
        kind = column.type
        inexact = arrow.types.is_decimal(kind) or (kind == arrow.bool_() and column.null_count)
        values = column.to_numpy().astype(np.float64) if inexact else column.to_numpy()
        if arrow.types.is_nested(kind) and len(values):
            shapes = {np.shape(row) for row in values}
            values = np.stack(values) if len(shapes) == 1 else values
        columns[name] = values
    return flattened(columns)


def read_columns(
    path: Path,
    *,
    header: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    is_header: IsHeader | None = None,
    check_text: Callable[[Text], None] | None = None,
    sheet: int | None = None,
) -> Columns:
    """Reads a .xlsx or .parquet file or, under any other name, a text table.

    Args:
        path: The file. Text may be compressed.
        header: The line of names from 1, or False for none. None leaves it to the file.
        separator: The character between values. None leaves it to the file.
        decimal: The decimal mark. None leaves it to the file.
        is_header: Says whether a line's fields are the names that the caller expects.
        check_text: May refuse a text file, before it is parsed.
        sheet: Which of a workbook's sheets to read, from 0.

    Returns:
        Each column by its name, or else by its number from 0.
    """
    if header is not None and header is not False:
        header = checked("header", integer, header)
        if header < 1:
            raise ValueError(f"header must be a line's number from 1, or False, got {header}")
    if not (separator is None or re.fullmatch(r"[\t !$&*,/:;@\\^_|~]", str(separator))):
        raise ValueError(f"separator must be a tab, a space or one sign, got {separator!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', got {decimal!r}")
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        if (header, separator, decimal) != (None, None, None):
            raise ValueError("header, separator and decimal do not apply to Parquet")
        return _read_parquet(path)
    text: Text
    if suffix == ".xlsx":
        if separator:
            raise ValueError("separator does not apply to a workbook")
        text, separator = sheet_as_text(path, sheet, decimal or "."), "\t"
    else:
        text = read_text(path)
        if check_text:
            check_text(text)
    try:
        return parse_table(text, header, separator, decimal, is_header)
    except csv.Error as error:  # a cell past its limit
        raise ValueError(f"not a table of numbers ({error})") from None
