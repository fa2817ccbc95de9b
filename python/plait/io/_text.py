"""The one reader of text tables. Once the layout is known, pandas parses a batch at a time."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from plait._extras import require
from plait.io._columns import Columns, expect_distinct
from plait.io._lines import batches
from plait.io._text_fields import (
    COMMENT,
    COUNT_LINE,
    IGNORED_LINE,
    MINUS,
    MISSING,
    SPACES,
    is_like_number,
    is_number,
    plain_number,
    split,
)
from plait.io._text_layout import IsHeader, Layout, find_layout

_MOST_LINES_IN_A_CELL = 100
_OPEN_CELL = re.compile(r'(^|[,;|\t ])"([^"]|"")*$')
_CELL_END = re.compile(r'[^"]*(""[^"]*)*"([,;|\s]|$)')
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def _is_open(line: str) -> bool:
    """Whether the line ends within a quoted cell."""
    return line.count('"') % 2 == 1 and _OPEN_CELL.search(line[-2000:]) is not None


def _join_cells(lines: list[str]) -> int:
    """Puts each quoted cell that spans lines on its first, and leaves the others empty. Returns
    how many lines are settled, which is not all if a cell is still open near the end."""
    for place, line in enumerate(lines):
        while '"' in line and _is_open(line) and not COMMENT.match(line):
            rest = lines[place + 1 : place + _MOST_LINES_IN_A_CELL]
            count = next((n for n, later in enumerate(rest, 1) if _CELL_END.match(later)), 0)
            if not count and place + _MOST_LINES_IN_A_CELL > len(lines):
                return place
            if not count or any('"' in later.replace('""', "") for later in rest[: count - 1]):
                break
            line = " ".join(filter(None, (part.rstrip("\n") for part in [line, *rest[:count]])))
            lines[place : place + count + 1] = [line, *["\n"] * count]
    return len(lines)


def _whole_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """As `batches`, with each row on one line."""
    first, lines = 1, list[str]()
    for start, batch in batches(path):
        for number, line in enumerate(batch, start):
            if "\0" in line:  # pandas would end a value there
                raise ValueError(f"line {number} has a null byte; save the file as UTF-8")
        if settled := _join_cells(lines):
            yield first, lines[:settled]
        first, lines = first + settled, lines[settled:] + batch
    _join_cells(lines)
    yield first, lines


def _fault(line: str, layout: Layout) -> str | None:
    """Why a line is no row: it is short or long, or has text in a column of numbers."""
    fields, width = split(line, layout.delimiter), len(layout.numeric)
    if _is_open(line):
        return "has a quote that is not closed"
    if len(fields) < width or any(fields[width:]):
        return f"has {len(fields)} values, not {width}"
    foreign = "," if layout.decimal == "." else "."
    for field, wanted in zip(fields, layout.numeric, strict=False):
        if wanted and field not in MISSING and (foreign in field or not is_number(field)):
            remedy = "; save the file without number formats" if is_like_number(field) else ""
            return f"has {field[:40]!r} where a number belongs{remedy}"
    return None


def _check_rows(numbers: list[int], rows: list[str], layout: Layout) -> None:
    for number, row in zip(numbers, rows, strict=True):
        if fault := _fault(row, layout):
            raise ValueError(f"line {number} {fault}")


def _check_comments(first: int, lines: list[str], layout: Layout) -> None:
    """Where rows begin with a label, "#1" may be one."""
    for number, line in enumerate(lines, first):
        mark = line[0] in "#%/" and number >= layout.first_line and COMMENT.match(line)
        if mark and mark.end(1) == mark.end() and not _fault(_tidied(line, layout), layout):
            raise ValueError(
                f"line {number} may be a comment or a row; put a space after its {mark[1]}, "
                "or quotes around its label"
            )


def _tidied(row: str, layout: Layout) -> str:
    """With plain numbers, and no spaces around a quoted value."""
    if _is_open(row):
        return row
    fields = split(row, layout.delimiter)
    for column, wanted in enumerate(layout.numeric[: len(fields)]):
        if wanted:
            fields[column] = plain_number(fields[column], layout.grouping)
    quoted = ('"{}"'.format(field.replace('"', '""')) for field in fields)
    if layout.delimiter != SPACES:  # so that empty fields at the end can be stripped
        quoted = ("" if field == '""' else field for field in quoted)
    return layout.delimiter.join(quoted)


def _parse(pandas: Any, numbers: list[int], rows: list[str], layout: Layout) -> list[Any]:
    """The columns of numbers as one array, and then each column of labels."""
    _check_rows(numbers[:1], rows[:1], layout)  # pandas takes a long first row's start for an index
    ends = f"{layout.delimiter} \t\n"
    columns = range(len(layout.numeric))
    numeric = [column for column in columns if layout.numeric[column]]
    # Before 3.1, its default converter loses a number's last digits.
    old = tuple(map(int, pandas.__version__.split(".")[:2])) < (3, 1)
    try:
        frame = pandas.read_csv(
            io.BytesIO("\n".join([row.rstrip(ends) for row in rows]).encode()),
            sep=r"\s+" if layout.delimiter == SPACES else layout.delimiter,
            header=None,
            names=columns,
            decimal=layout.decimal,
            skipinitialspace=True,
            dtype={column: np.float64 if layout.numeric[column] else str for column in columns},
            keep_default_na=False,
            na_values=dict.fromkeys(numeric, MISSING | {"\t"}),
            low_memory=False,
            **({"float_precision": "round_trip"} if old else {}),
        )
        if len(frame) != len(rows):
            raise ValueError("its quotes do not pair up")
    except ValueError as error:
        _check_rows(numbers, rows, layout)
        if (tidied := [_tidied(row, layout) for row in rows]) != rows:
            return _parse(pandas, numbers, tidied, layout)
        reason = " ".join(str(error).split())[:200]
        raise ValueError(
            f"lines {numbers[0]} to {numbers[-1]} are not a table of numbers ({reason})"
        ) from error
    last = frame[columns[-1]]
    for row in np.flatnonzero(last.isna() | (last == "")):  # pandas pads short rows
        if len(split(rows[row], layout.delimiter)) < len(columns):
            _check_rows([numbers[row]], [rows[row]], layout)
    labels = (frame[c].fillna("").to_numpy(object) for c in columns if not layout.numeric[c])
    return [frame[numeric].to_numpy(np.float64), *labels]


def _named(layout: Layout, parts: list[list[Any]]) -> Columns:
    numbers, *labels = (np.concatenate(column) for column in zip(*parts, strict=True))
    sources = iter(labels), iter(numbers.T)
    columns = []
    for name, numeric, spare in zip(layout.names, layout.numeric, layout.spare, strict=True):
        values = next(sources[numeric])
        if not (spare and np.isnan(values).all()):
            columns.append((name, values))
    columns = columns[layout.indexed :]
    names = [name or str(number) for number, (name, _) in enumerate(columns)]
    expect_distinct(names)
    return {name: values for name, (_, values) in zip(names, columns, strict=True)}


def read_text_table(path: Path, is_header: IsHeader | None = None) -> Columns:
    """Reads a UTF-8 table with commas, semicolons, tabs or spaces between its values.

    Titles, comments and empty rows are skipped. A column without a name gets its number, and
    labels come back as strings. `is_header` recognises the line of names, if they are known.
    """
    pandas = require("pandas", "points" if is_header else "tables")
    rest = _whole_rows(path)
    top = next(rest)
    layout = find_layout(top[1], is_header)
    parts = []
    declared = found = last = 0
    for first, lines in chain([top], rest):
        skipped = max(layout.first_line - first, 0)
        numbered = enumerate(lines[skipped:], first + skipped)
        numbers = [number for number, line in numbered if not IGNORED_LINE.match(line)]
        if not layout.numeric[0] and len(numbers) < len(lines):
            _check_comments(first, lines, layout)
        if layout.counted:
            counts = {n: int(c[1]) for n in numbers if (c := COUNT_LINE.match(lines[n - first]))}
            declared += sum(counts.values())
            numbers = [number for number in numbers if number not in counts]
        if numbers:
            rows = [lines[n - first] for n in numbers]
            rows = [_tidied(r, layout) if layout.grouping or MINUS in r else r for r in rows]
            parts.append(_parse(pandas, numbers, rows, layout))
            found, last = found + len(numbers), numbers[-1]
    if layout.counted and declared != found:
        raise ValueError(f"the file declares {declared} rows, but holds {found}")
    for labels in parts[-1][1:2]:
        if _TOTAL.fullmatch(labels[-1].strip()):
            raise ValueError(f"line {last} is labelled {labels[-1]!r}; remove it, or rename it")
    return _named(layout, parts)
