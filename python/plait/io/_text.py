"""The reader of text tables. C++ parses the plain rows, and the other lines are read here."""

import math
import re
from collections import Counter
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _core
from plait._files import Text, lines_in, unix_lines
from plait._progress import report
from plait.io._columns import Columns, named
from plait.io._lines import plain_spelling
from plait.io._text_layout import COMMENT, COUNT, EMPTY, LABEL_NAME, MISSING, NUMBER, Layout, split

_FIRST_BYTES, _BLOCK_BYTES = 1 << 14, 1 << 21  # a block has that many for each thread
_PLAIN, _BLANK, _OTHER = range(3)  # the kinds of line that C++ tells apart
# A number with its thousands in groups, and a line that may be a number but is no dotted code.
_GROUPS = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\u2019\xa0\u202f])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_MARKS_ONLY = re.compile(r"[-+\d.,]+")
_NO_WORD = re.compile(r"\n(?![\d.]+\.\d+\.\d+\n)([^\nA-Za-z:/]+|[-+.,\d]+[eE][-+]?\d+)(?=\n)")
_CELL = rb'(?<![^\s,;|])"(?:[^"]|""){0,131072}"(?![^\s,;|])'  # in quotes, over any lines
_ROW = re.compile(rb'(?m)^(?![ \t]*(?:#|//))(?:%b|[^"\n]+|")+' % _CELL)
Labels = dict[int, str]  # the columns that have a word, each with a message about its first


def _number(field: str, layout: Layout) -> float | None:
    """The value of `field`, or None if it is a word."""
    other = "," if layout.decimal == "." else "."
    groups = _GROUPS.fullmatch(field := "nan" if field in MISSING else plain_spelling(field))
    if groups and groups[1] != layout.decimal and (layout.grouped or groups[1] != other):
        field = field.replace(groups[1], "")
    try:
        return None if other in field or "_" in field else float(field.replace(",", "."))
    except ValueError:
        return None


def _parse_line(line: str, number: int, layout: Layout, labels: Labels) -> list[Any] | None:
    """The values of line `number`, or None if it is no row. New words are noted in `labels`."""
    row, width = split(line, layout.separator), len(layout.names)
    if COMMENT.match(line):
        cells = [f for c, f in enumerate(row) if f not in MISSING and c not in labels]
        if 0 in labels and len(row) == width and cells and all(map(NUMBER.fullmatch, cells)):
            raise ValueError(f"line {number} may be a comment or a row; quote it, or remove it")
        return None
    if EMPTY.match(line) or (layout.counted and COUNT.match(line)):
        return None
    if "\n" in row[-1]:
        raise ValueError(f"line {number} has a quote that is not closed")
    if len(row) < layout.least or any(row[width:]):
        raise ValueError(f"line {number} has {len(row)} values, not {width}")
    row = (row + [""] * width)[:width]
    values = [f if c in labels else _number(f, layout) for c, f in enumerate(row)]
    for place in (c for c, value in enumerate(values) if value is None):
        hint = "put NA for no value" if any(layout.names) else "if a name, give header"
        if NUMBER.fullmatch(field := row[place][:40]):
            hint = "save the file without number formats"
            hint = f"give decimal, or {hint}" if _MARKS_ONLY.fullmatch(field) else hint
        labels[place] = f"line {number} has {field!r} where a number belongs; {hint}"
    return values


def _lines_of(text: bytes) -> list[str]:
    return unix_lines(text).decode().split("\n")


class _Rows:
    """The rows of so many `lines` and bytes, filled block by block. The `labels` hold words."""

    def __init__(self, layout: Layout, labels: Labels, lines: int, size: int) -> None:
        self._layout, self._labels, self._line = layout, sorted(labels), layout.first_line
        self._is_label = np.isin(np.arange(len(layout.names)), self._labels)
        self._numeric = np.flatnonzero(~self._is_label).tolist()
        self._numbers = np.empty((lines, len(self._numeric)))
        most = min(lines, size // layout.least + 1)  # unlike numbers, unused objects take memory
        self._cells = {place: np.empty(most, object) for place in self._labels}
        self.words: dict[int, list[str]] = {place: [] for place in self._labels}  # may repeat
        self.count = self.declared = 0

    def add(self, block: NDArray[Any], labels: Labels) -> bool:
        """Appends the rows of `block`, or returns False if it notes a new column in `labels`."""
        layout, numbers = self._layout, self._numbers[self.count :]
        kinds, others, texts, codes = _core.parse_table_rows(
            block, numbers, separator=layout.separator, decimal=layout.decimal, missing=MISSING,
            is_label=self._is_label, least=layout.least, counted=layout.counted,
        )  # fmt: skip
        words = [text.decode().split("\n")[:-1] for text in texts]
        places = np.flatnonzero(kinds == _OTHER).tolist()
        for place, line in zip(places, _lines_of(others), strict=False):
            if not (row := _parse_line(line, self._line + place, layout, labels)):
                kinds[place] = _BLANK
                self.declared += int(lone[1]) if (lone := COUNT.match(line)) else 0
            elif len(labels) == len(words):
                numbers[place] = [row[column] for column in self._numeric]
                for listed, coded, column in zip(words, codes, self._labels, strict=True):
                    coded[place] = len(listed)
                    listed.append(row[column])
        if len(labels) > len(words):
            return False
        if (is_blank := kinds == _BLANK).any():
            codes = codes.compress(~is_blank, 1)
            numbers[: codes.shape[1]] = numbers[: len(kinds)].compress(~is_blank, 0)
        for column, listed, coded in zip(self._labels, words, codes, strict=True):
            cells = self._cells[column][self.count : self.count + len(coded)]
            np.array(listed, object).take(coded, out=cells, mode="clip")  # "raise" would buffer
            self.words[column] += listed
        self._line, self.count = self._line + len(kinds), self.count + codes.shape[1]
        return True

    def columns(self) -> list[NDArray[Any]]:
        """Ends the filling. The columns of numbers are views of one array."""
        self._numbers.resize((self.count, len(self._numeric)), refcheck=False)
        columns = dict(zip(self._numeric, self._numbers.T, strict=True))
        columns |= {place: cells[: self.count] for place, cells in self._cells.items()}
        return [columns[place] for place in sorted(columns)]


def _parse_rows(text: Text, lines: int, layout: Layout, labels: Labels) -> _Rows:
    """The rows of `text`, which has at most so many `lines`. Its words are noted in `labels`."""
    start = sum(map(len, islice(lines_in(text), layout.first_line - 1)))
    head = _lines_of(text[start : text.find(b"\n", start + _FIRST_BYTES) + 1 or None])
    parsed = (
        _parse_line(line, n, layout, labels) for n, line in enumerate(head, layout.first_line)
    )
    cells = (cell for row in parsed for cell in enumerate(row or ()))
    numbered = {place for place, v in cells if isinstance(v, float) and not math.isnan(v)}
    rows, at = _Rows(layout, labels, lines, len(text)), start
    while at < len(text):
        end = text.find(b"\n", at + _BLOCK_BYTES * _core.threads()) + 1 or len(text)
        if rows.add(np.frombuffer(text, np.uint8)[at:end], labels):
            report(at := end, len(text))
            continue
        # A word is in place if its column began empty, or is named as a label. Then begin again.
        for place in (place for place in labels if place not in rows.words):
            if place in numbered and not LABEL_NAME.fullmatch(layout.names[place]):
                raise ValueError(labels[place])
        rows, at = _Rows(layout, labels, lines, len(text)), start
    return rows


def _is_words(column: NDArray[Any], words: list[str]) -> bool:
    """Whether a `column` of `words` has no number, or only a few whole ones among various words."""
    found = _NO_WORD.findall("\n".join(["", *words, ""]))
    if not (numbers := {*filter(NUMBER.fullmatch, set(found))}):
        return True
    counts = Counter(word for word in column.tolist() if word not in MISSING)
    most = counts.total() > 2 * sum(counts[number] for number in numbers)
    return most and len(counts) - len(numbers) > 1 and all(map(str.isdigit, numbers))


def parse_table(text: Text, *options: Any) -> Columns:
    """Returns the columns of `text`, as `read_text` gives it, under `Layout`'s `options`."""
    line_feeds, has_lone_return, has_open_quote = _core.survey_table(np.frombuffer(text, np.uint8))
    if has_lone_return:
        return parse_table(unix_lines(text[:]), *options)
    if has_open_quote:  # A row whose quotes span lines moves to its first. The others stay empty.
        text = unix_lines(text[:])
        text = _ROW.sub(lambda r: re.sub(b"\n+", b" ", r[0]) + b"\n" * r[0].count(b"\n"), text)
    layout, labels = Layout(text, *options), Labels()
    rows = _parse_rows(text, line_feeds + 1, layout, labels)
    if layout.counted and rows.declared != rows.count:
        raise ValueError(f"the file declares {rows.declared} rows, but holds {rows.count}")
    columns = rows.columns()
    for place, fault in labels.items():
        is_named = LABEL_NAME.fullmatch(layout.names[place])
        if not (is_named or _is_words(columns[place], rows.words[place])):
            raise ValueError(fault)
    if labels and re.fullmatch("(?i)((grand )?totals?|sum):?", last := columns[min(labels)][-1]):
        raise ValueError(f"the last row is labelled {last!r}; remove it, or rename it")
    return named(layout.names[layout.indexed :], columns[layout.indexed :])
