"""How a text table is laid out, worked out from its first lines."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from plait.io._columns import expect_distinct
from plait.io._text_fields import (
    COMMENT,
    COUNT_LINE,
    IGNORED_LINE,
    MISSING,
    SPACES,
    Row,
    find_delimiter,
    find_marks,
    is_like_number,
    is_number,
    split,
)

_SAMPLE_LINES = 1000
_SAMPLE_CHARACTERS = 1 << 20
_FRACTION = re.compile(r"[-+]?[0-9]*[.,][0-9]+")
_UNIT = re.compile(
    r"-?|[(\[].*[)\]]|[kcmµunp]?[msgl]|met(er|re)s?|f(ee)?t|in|deg|%|°C?|units?|a\.u\.", re.I
)
_LABEL_NAME = re.compile(r"(.*[ _])?(id|name|label|code|desc|description|point|sample)", re.I)

IsHeader = Callable[[list[str]], bool]


class Layout(NamedTuple):
    delimiter: str
    decimal: str
    grouping: str  # the mark between thousands, if any
    first_line: int
    names: list[str]  # empty for a column without one
    numeric: list[bool]
    spare: list[bool]  # so far with neither a name nor a value, as a spreadsheet's margin
    counted: bool  # lone integers declare the rows, as in PTS files
    indexed: bool  # the first column is pandas' index, beside columns without names


def _filled(fields: list[str]) -> int:
    """How many there are, without empty ones at the end."""
    return next((n for n in range(len(fields), 0, -1) if fields[n - 1]), 1)


def _values(rows: list[Row], column: int) -> list[str]:
    fields = (row.fields[column] for row in rows if len(row.fields) > column)
    return [field for field in fields if field not in MISSING]


def _header_fields(text: str, delimiter: str) -> list[str]:
    """With spaces for a delimiter, a unit as in "x (m)" would count as a column."""
    if delimiter == SPACES:
        text = re.sub(r"(?<=\w) (?=[(\[])", "", " ".join(text.split()))
    return split(text, delimiter)


class _Body:
    """The shape of the data, from the last lines of the sample, to tell it from what is above."""

    def __init__(self, rows: list[Row]) -> None:
        rows = [row for row in rows if any(map(is_like_number, row.fields))][-50:]
        if not rows:
            raise ValueError("the file has no rows of numbers")
        self.width = Counter(len(row.fields) for row in reversed(rows)).most_common(1)[0][0]
        rows = [row for row in rows if len(row.fields) == self.width]
        self.filled = max(_filled(row.fields) for row in rows)
        columns = enumerate(_values(rows, column) for column in range(self.width))
        self.numeric = [n for n, v in columns if v and 2 * sum(map(is_like_number, v)) >= len(v)]

    def _cells(self, row: Row) -> list[str]:
        return [row.fields[column] for column in self.numeric if column < len(row.fields)]

    def is_data(self, row: Row) -> bool:
        numbers = sum(map(is_number, self._cells(row)))
        whole = len(row.fields) >= self.filled and numbers == len(self.numeric) > 0
        return whole or all(map(is_number, row.fields)) or bool(COUNT_LINE.match(row.text))

    def may_be_data(self, row: Row) -> bool:
        """With values that are missing or wrong."""
        cells = self._cells(row)
        if len(row.fields) != self.width and _filled(row.fields) != self.filled:
            return is_number(row.fields[0]) and 2 * sum(map(is_number, cells)) >= len(cells)
        absent = [cell for cell in cells if cell in MISSING or re.fullmatch("#.*[!?]", cell)]
        numbers = sum(map(is_like_number, cells))
        return (numbers > 0 or any(absent)) and 2 * (numbers + len(absent)) >= len(cells)

    def may_be_names(self, row: Row) -> bool:
        return _filled(row.fields) >= max(self.filled - 1, min(self.filled, 2))


def _is_units(row: Row) -> bool:
    units = sum(_UNIT.fullmatch(field[:40]) is not None for field in row.fields)
    return 2 * units > len(row.fields) and not any(map(is_like_number, row.fields))


def _find_header(
    rows: list[Row], body: _Body, delimiter: str, is_header: IsHeader
) -> tuple[Row | None, int]:
    """The line of names, or else the last title, and how many rows are not data."""
    header, start, named = None, 0, False
    for place, row in enumerate(rows):
        names = row._replace(fields=_header_fields(row.text, delimiter))
        if is_header(names.fields):
            return names, place + 1 + any(map(_is_units, rows[place + 1 : place + 2]))
        if body.is_data(row) or (named and body.may_be_data(row)):
            break
        if body.may_be_data(row):
            continue  # it was a title, if names follow
        if named and place == start and _is_units(row):
            start += 1
        elif body.may_be_names(names):
            header, start, named = names, place + 1, True
        elif place == start and not named:
            header, start = names, place + 1
        elif place == start and not re.search("[0-9]", row.text):
            start += 1  # a subtitle
    return header, start


def _fit_names(header: Row | None, width: int, labelled: bool, required: bool) -> list[str]:
    names = header.fields if header else []
    names = names[: max(width, _filled(names))]
    if (
        header
        and len(names) == width - 1
        and (header.text.startswith('"') or (labelled and required))
    ):
        names = ["", *names]  # R gives its row names no heading
    if len(names) == width:
        expect_distinct([name for name in names if name])
        return names
    if header and required:
        raise ValueError(
            f"line {header.number}: the header names {len(names)} columns, "
            f"but the rows have {width}"
        )
    return [""] * width  # a title


def _is_numeric(name: str, values: list[str]) -> bool:
    """A column is a label only if it is mostly words and has no fraction, or is named as one."""
    numbers = sum(map(is_like_number, values))
    if numbers < len(values) and _LABEL_NAME.fullmatch(name[-40:]):
        return False
    return 2 * numbers >= len(values) or any(map(_FRACTION.fullmatch, values))


def _sample(lines: list[str]) -> tuple[list[tuple[int, str]], list[tuple[int, str]]]:
    """The first lines that have values, and the comments among them, with their numbers."""
    kept: list[tuple[int, str]] = []
    comments = []
    size = 0
    for number, line in enumerate(lines, 1):
        if comment := COMMENT.match(line):
            comments.append((number, line[comment.end() :]))
        elif not IGNORED_LINE.match(line):
            kept.append((number, line))
            size += len(line)
        if len(kept) == _SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and len(kept) >= 8):
            break
    return kept, comments[-_SAMPLE_LINES:]


def find_layout(lines: list[str], known_header: IsHeader | None) -> Layout:
    """`known_header` recognises the line of names, above which everything is a title. Without it,
    the names are the last line above the data that could be, or else the last comment."""
    is_header = known_header or (lambda _: False)
    kept, comments = _sample(lines)
    delimiter = find_delimiter([line for _, line in kept])
    rows = [Row(number, line, split(line, delimiter)) for number, line in kept]
    uncounted = [row for row in rows if not COUNT_LINE.match(row.text)]
    wide = any(len(row.fields) > 1 and any(map(is_like_number, row.fields)) for row in uncounted)
    body = _Body(uncounted if wide else rows)
    header, start = _find_header(rows, body, delimiter, is_header)
    if start == len(rows):
        raise ValueError("the file has no rows of numbers")
    required = header is not None and (
        is_header(header.fields)
        or (not known_header and delimiter != SPACES and _filled(header.fields) > 1)
    )
    first_line = rows[start - 1].number + 1 if start else 1
    counted = wide and COUNT_LINE.match(rows[start].text) is not None
    for number, text in comments:
        if number < rows[start].number and not (header and is_header(header.fields)):
            comment = Row(number, text, _header_fields(text, delimiter))
            named = is_header(comment.fields)
            if named or not (known_header or start or any(map(is_number, comment.fields))):
                header, required = comment, named
    rows = [row for row in rows[start:] if not (counted and COUNT_LINE.match(row.text))]
    if not rows:
        raise ValueError("the file has no rows of numbers")

    indexed = False
    if not required and len(rows) > 1 and delimiter != SPACES:
        indexed = _skips_pandas_header(rows)
        first_line, rows = (rows[0].number + 1, rows[1:]) if indexed else (first_line, rows)
    width = max(_filled(row.fields) for row in rows)
    if header and required:
        width = max(width, _filled(header.fields))
    width = min(width, max(len(rows[0].fields), body.width))
    labelled = not _is_numeric("", _values(rows, 0))
    names = _fit_names(header, width, labelled, required)
    numeric = [_is_numeric(name, _values(rows, column)) for column, name in enumerate(names)]
    marks = find_marks(rows, numeric, delimiter)
    spare = [
        not name and not any("".join(row.fields[column : column + 1]) for row in rows)
        for column, name in enumerate(names)
    ]
    return Layout(delimiter, *marks, first_line, names, numeric, spare, counted, indexed)


def _skips_pandas_header(rows: list[Row]) -> bool:
    """pandas heads unnamed columns 0, 1, 2, ..., after an empty cell if it writes an index."""
    first = rows[0].fields
    counting = [str(column) for column in range(len(first))]
    if first == counting and len(first) > 1 and all("." in row.text for row in rows[1:]):
        raise ValueError(
            f"line {rows[0].number}: {', '.join(first[:4])} may be a header or a row; "
            "remove it, or put a line of names above it"
        )
    return first == ["", *counting[:-1]]
