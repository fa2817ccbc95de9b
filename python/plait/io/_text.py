"""The one reader of text tables. It works out how a file is laid out, and pandas then parses it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._files import require

Columns = dict[str, NDArray[Any]]

_SAMPLE_LINES = 1000
_SPACES = " "
# A row may begin with a spreadsheet's error value, such as #DIV/0! or #NAME?, which is no comment.
_COMMENT = re.compile(r"[ \t]*(#(?!N/A|[A-Z/0]+[!?])|//|%)[ \t]*")
_IGNORED_LINE = re.compile(rf'^(?:[ \t,;|"]+|{_COMMENT.pattern}.*)$', re.MULTILINE)
_COUNT_LINE = re.compile(r"^[ \t]*([0-9]{1,18})[ \t,;]*$", re.MULTILINE)
_NUMBER = re.compile(
    r"[-+]?(([0-9]+([.,][0-9]*)?|[.,][0-9]+)(e[-+]?[0-9]+)?|nan|inf|infinity)", re.I
)
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_IN_GROUPS = re.compile(r"[-+]?[0-9]{1,3}([\s'.,][0-9]{3})+([.,][0-9]+)?")
_MISSING = (
    "",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "null",
    "NULL",
    "nan",
    "NaN",
    "NAN",
    "-nan",
    "-NaN",
    "+nan",
)


class _Line(NamedTuple):
    number: int
    text: str
    end: int


def _lines(text: str, first: int = 1) -> Iterator[_Line]:
    for number, found in enumerate(re.finditer(r"(.*)\n?", text), first):
        if found[1].strip():
            yield _Line(number, found[1], found.end())


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == _SPACES:
        line = line.replace("\t", " ").strip()
    try:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"not a table of numbers ({error})") from None
    return [field.strip() for field in fields]


def _numbers(fields: list[str]) -> int:
    return sum(_NUMBER.fullmatch(field) is not None for field in fields)


def _filled(fields: list[str]) -> int:
    """How many there are, without empty ones at the end."""
    return max((i + 1 for i, field in enumerate(fields) if field), default=1)


def _find_delimiter(lines: list[_Line]) -> str:
    """The one that lays bare the most numbers. On a tie, spaces may belong to a label."""

    def score(delimiter: str) -> int:
        counts = (_numbers(_split(line.text, delimiter)) for line in lines[-50:])
        return sum(count for count in counts if count > 1)

    # A semicolon or tab between numbers is a delimiter, whatever commas and spaces lie beside it.
    return next((mark for mark in ";|" if score(mark) > 0), None) or max(
        ("\t", ",", _SPACES), key=lambda mark: score(mark) * (1 if mark == _SPACES else 2)
    )


def _find_decimal(rows: list[tuple[int, list[str]]], delimiter: str) -> str:
    numbers = [
        (line, field) for line, fields in rows for field in fields if _NUMBER.fullmatch(field)
    ]
    commas = [(line, field) for line, field in numbers if "," in field]
    if not commas:
        return "."
    mixed = any("." in field for _, field in numbers)
    if mixed or (delimiter != ";" and all(_GROUPED.fullmatch(field) for _, field in commas)):
        line, field = commas[0]
        raise ValueError(
            f"line {line}: the comma in {field!r} may mark decimals or thousands; "
            "save the file with decimal points and no thousands separators"
        )
    return ","


def _find_header(
    sample: list[_Line], delimiter: str, is_header: Callable[[list[str]], bool], any_names: bool
) -> tuple[list[str], _Line | None]:
    """The column names, if any, and the last line that is not data."""
    names: list[str] = []
    last = None
    settled = False
    for line in sample:
        comment = _COMMENT.match(line.text)
        text = line.text[comment.end() :] if comment else line.text
        # With spaces for a delimiter, a unit would count as a column.
        fields = _split(
            re.sub(r" +(?=[(\[])", "", text) if delimiter == _SPACES else text, delimiter
        )
        if is_header(fields) and not comment:
            return fields, line
        if comment:
            names = fields if is_header(fields) or (any_names and last is None) else names
        elif _COUNT_LINE.match(text):
            break
        elif any(fields):
            like_data = _numbers(fields[:1]) or 2 * _numbers(fields) >= len(fields) > 2
            if like_data and _numbers(fields) == len(fields):
                break
            settled = settled or bool(like_data)  # unless a header follows, and it was a title
            if not settled:
                # A second line as full as the first holds units.
                units = (
                    any_names
                    and last
                    and delimiter != _SPACES
                    and 2 < _filled(names) == len(fields)
                )
                names, last = names if is_header(names) or units else fields, line
    return names, last


def _column_names(names: list[str], width: int, required: bool) -> list[str]:
    while len(names) > width and not names[-1]:
        names = names[:-1]
    if len(names) != width:
        if required:
            raise ValueError(f"the header names {len(names)} columns, but the rows have {width}")
        names = [""] * width  # a title
    names = [name or str(number) for number, name in enumerate(names)]
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise ValueError(f"{times} columns are named {name!r}")
    return names


def _check_rows(lines: Iterator[_Line], delimiter: str, numeric: list[bool], decimal: str) -> None:
    """Names the first line that is short or long, or has text in a column of numbers."""
    foreign = "," if decimal == "." else "."
    for line in lines:
        fields = _split(line.text, delimiter)
        if len(fields) < len(numeric) or any(fields[len(numeric) :]):
            raise ValueError(f"line {line.number} has {len(fields)} values, not {len(numeric)}")
        for field, wanted in zip(fields, numeric, strict=False):
            if (
                wanted
                and field not in _MISSING
                and (foreign in field or not _NUMBER.fullmatch(field))
            ):
                raise ValueError(f"line {line.number} has {field[:40]!r} where a number belongs")


def read_text_table(path: Path, is_header: Callable[[list[str]], bool] | None = None) -> Columns:
    """Reads a UTF-8 table with commas, semicolons, tabs or spaces between its values.

    Titles, comments and empty rows are skipped. Lone integers that begin wider data, as in PTS
    files, declare its rows. A column without a name gets its number. Labels come back as strings.
    `is_header` recognises the line of names, above which everything is a title. Without it, the
    names are the last line above the data that could be, or else the last comment.
    """
    any_names = is_header is None
    is_header = is_header or (lambda _: False)
    pandas = require("pandas", "tables" if any_names else "points")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"not UTF-8 text (byte {error.start}); save it as UTF-8") from None
    if "\0" in text:
        raise ValueError("not UTF-8 text (it has null bytes); save it as UTF-8")
    sample = list(islice(_lines(text), _SAMPLE_LINES))
    delimiter = _find_delimiter([line for line in sample if not _IGNORED_LINE.match(line.text)])
    names, last = _find_header(sample, delimiter, is_header, any_names)

    first = last.number + 1 if last else 1
    text = _IGNORED_LINE.sub("", text[last.end if last else 0 :])
    declared = None
    top = [line.text for line in islice(_lines(text), _SAMPLE_LINES)]
    one_column = any_names and all(_filled(_split(row, delimiter)) == 1 for row in top)
    if top and _COUNT_LINE.match(top[0]) and not one_column:
        declared = sum(map(int, _COUNT_LINE.findall(text)))
        text = _COUNT_LINE.sub("", text)
    rows = [(n, _split(row, delimiter)) for n, row, _ in islice(_lines(text, first), _SAMPLE_LINES)]
    if not rows:
        raise ValueError("the file has no rows of numbers")
    width = max(_filled(row) for _, row in rows)
    several = any_names and last is not None and delimiter != _SPACES and _filled(names) > 1
    required = is_header(names) or several
    width = min(max(width, _filled(names) if required else 0), len(rows[0][1]))
    if several and len(names) == width - 1:
        names = ["", *names]  # R gives its row names no heading
    decimal = _find_decimal(rows, delimiter)
    names = _column_names(names, width, required)
    # A column is a label only if most of its values are not numbers.
    values = [
        [row[i] for _, row in rows if len(row) > i and row[i] not in _MISSING] for i in range(width)
    ]
    numeric = [
        2 * sum(bool(_NUMBER.fullmatch(v) or _IN_GROUPS.fullmatch(v)) for v in column)
        >= len(column)
        for column in values
    ]

    try:
        frame = pandas.read_csv(
            io.BytesIO(text.encode()),
            sep=r"\s+" if delimiter == _SPACES else delimiter,
            header=None,
            decimal=decimal,
            skipinitialspace=True,
            dtype={i: np.float64 if wanted else str for i, wanted in enumerate(numeric)},
            keep_default_na=False,
            na_values={i: _MISSING for i, wanted in enumerate(numeric) if wanted},
        )
    except ValueError as error:
        _check_rows(_lines(text, first), delimiter, numeric, decimal)
        raise ValueError(f"not a table of numbers ({' '.join(str(error).split())})") from error
    if frame.iloc[:, width - 1 :].isin(["", np.nan]).any(axis=None) or frame.shape[1] > width:
        _check_rows(_lines(text, first), delimiter, numeric, decimal)  # pandas pads short rows
    if declared not in (None, len(frame)):
        raise ValueError(f"the file declares {declared} rows, but holds {len(frame)}")
    return {
        name: frame[i].to_numpy() if numeric[i] else frame[i].fillna("").to_numpy(object)
        for i, name in enumerate(names)
    }
