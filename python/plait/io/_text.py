"""The reader of text tables. pandas parses clean blocks, and the others go line by line."""

import io
import re
from itertools import islice
from typing import Any

import numpy as np

from plait._extras import require
from plait._progress import report
from plait.io._columns import Columns, named
from plait.io._lines import plain_spelling
from plait.io._text_layout import COMMENT, COUNT, EMPTY, LABEL_NAME, MISSING, NUMBER, Layout, split

_FIRST_BYTES, _BLOCK_BYTES = 1 << 14, 1 << 21
_COLUMN_BYTES = 1 << 10  # at least, in a block, since pandas costs by the column and call
# A number with its thousands in groups, and a line that may be a number but is no dotted code.
_GROUPS = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\u2019\xa0\u202f])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_NO_WORD = re.compile(r"\n(?![\d.]+\.\d+\.\d+\n)([^\nA-Za-z:/]+|[-+.,\d]+[eE][-+]?\d+)(?=\n)")
# A quoted cell, and a row that may have some.
_CELL = rb'(?<![^\s,;|])"(?:[^"]|""){0,131072}"(?![^\s,;|])'
_ROW = re.compile(rb'(?m)^(?![ \t]*(?:#|//))(?:%b|[^"\n]+|")+' % _CELL)
_COUNTS = re.compile(b"(?m)^" + COUNT.pattern.encode())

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


def _parse_lines(block: bytes, first: int, layout: Layout, labels: Labels) -> list[Any]:
    """The columns of `block`, which begins at line `first`. New words are noted in `labels`."""
    rows, width = [], len(layout.names)
    for number, line in enumerate(block.decode().split("\n"), first):
        row = split(line, layout.separator)
        if COMMENT.match(line):
            values = [f for c, f in enumerate(row) if f not in MISSING and c not in labels]
            if 0 in labels and len(row) == width and values and all(map(NUMBER.fullmatch, values)):
                raise ValueError(f"line {number} may be a comment or a row; quote it, or remove it")
        elif not (EMPTY.match(line) or (layout.counted and COUNT.match(line))):
            if "\n" in row[-1]:
                raise ValueError(f"line {number} has a quote that is not closed")
            if len(row) < layout.least or any(row[width:]):
                raise ValueError(f"line {number} has {len(row)} values, not {width}")
            row = (row + [""] * width)[:width]
            rows.append([f if c in labels else _number(f, layout) for c, f in enumerate(row)])
            for place in (c for c, value in enumerate(rows[-1]) if value is None):
                hint = "; if it is a name, give header" if number == layout.first_line else ""
                if NUMBER.fullmatch(field := row[place][:40]):
                    hint = "; give decimal, or save the file without number formats"
                labels[place] = f"line {number} has {field!r} where a number belongs{hint}"
    return [np.array([r[c] for r in rows], object if c in labels else float) for c in range(width)]


def _parse_clean(block: bytes, layout: Layout, labels: Labels) -> list[Any] | None:
    """The columns of `block`, or None if it has anything but whole rows of plain values."""
    pandas, places = require("pandas", "tables"), range(len(layout.names))
    old = tuple(map(int, pandas.__version__.split(".")[:2])) < (3, 1)  # these lose last digits
    try:
        frame = pandas.read_csv(
            io.BytesIO(block), sep=layout.separator.replace(" ", r"\s+"), header=None,
            dtype={place: object if place in labels else float for place in places},
            na_values={place: MISSING for place in places if place not in labels},
            keep_default_na=False, decimal=layout.decimal, skipinitialspace=True, low_memory=False,
            **({"float_precision": "round_trip"} if old else {}),
        )  # fmt: skip
    except ValueError:
        return None
    columns, clean = [frame[place].to_numpy() for place in frame], frame.shape[1] == len(places)
    gaps = (columns[c] == "" if c in labels else np.isnan(columns[c]) for c in reversed(places))
    if clean and (last := next(gaps)).any():  # pandas pads short rows, so count the fields
        bare, mark = b"_".join(block.split(b'"')[::2]), layout.separator.encode()
        found = len(bare.split()) if mark == b" " else bare.count(mark) + len(frame)
        clean = found == frame.size and not np.all([last, *gaps], axis=0).any()
    for place in labels if clean else []:  # it also takes comments and open quotes for labels
        words = "\n".join(["", *columns[place].tolist(), ""])
        odd = any(mark in words for mark in (" \n", "\t", "\n#", "\n%", "\n//"))
        clean = clean and words.count("\n") == len(frame) + 1 and not odd
    return columns if clean else None


def _parse_rows(text: bytes, start: int, layout: Layout, labels: Labels) -> list[Any]:
    """The columns from the byte `start` on. It begins again when it finds one to hold labels."""
    parts: list[list[Any]] = []
    end, line = start, layout.first_line
    while end < len(text):
        size = max(_BLOCK_BYTES, _COLUMN_BYTES * len(layout.names)) if parts else _FIRST_BYTES
        block, known = text[end : text.find(b"\n", end + size) + 1 or None], len(labels)
        clean = parts and _parse_clean(block, layout, labels)  # the first block finds the labels
        parts.append(clean or _parse_lines(block, line, layout, labels))
        for place in [*labels][known:]:
            numbers = any(not np.isnan(part[place]).all() for part in parts[:-1])
            if numbers and not LABEL_NAME.fullmatch(layout.names[place]):
                raise ValueError(labels[place])
        if len(labels) > known:
            return _parse_rows(text, start, layout, labels)
        end, line = end + len(block), line + block.count(b"\n")
        report(end, len(text))
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _is_words(values: list[str]) -> bool:
    """Whether a column has no number, or mostly words, of several kinds, and no fraction."""
    numbers = [*filter(NUMBER.fullmatch, _NO_WORD.findall("\n".join(["", *values, ""])))]
    words = {*values} - {*numbers} - MISSING if numbers else set()
    most = sum(map(words.__contains__, values if words else [])) > len(numbers)
    return not numbers or (most and len(words) > 1 and not re.search("[.,]", "".join(numbers)))


def parse_table(text: bytes, *options: Any) -> Columns:
    """Returns the columns of `text`, which is UTF-8 with line feeds, given `Layout`'s `options`."""
    if (null := text.find(b"\0") + 1) > 0:  # pandas would end a value there
        raise ValueError(f"line {len(text[:null].splitlines())} has a null byte; save it as UTF-8")
    others = bytes({*range(256)} - {*b'"\n'})
    if b'"' in text and b'"' in text.translate(None, others).replace(b'""', b""):
        # A row whose quotes span lines moves to its first, and leaves the others empty.
        text = _ROW.sub(lambda r: re.sub(b"\n+", b" ", r[0]) + b"\n" * r[0].count(b"\n"), text)
    layout, labels = Layout(text, *options), Labels()
    start = sum(map(len, islice(io.BytesIO(text), layout.first_line - 1)))
    columns = _parse_rows(text, start, layout, labels)
    counts = _COUNTS.findall(text, start) if layout.counted else []
    if counts and (declared := sum(map(int, counts))) != len(columns[0]):
        raise ValueError(f"the file declares {declared} rows, but holds {len(columns[0])}")
    for place, fault in labels.items():
        if not (LABEL_NAME.fullmatch(layout.names[place]) or _is_words(columns[place].tolist())):
            raise ValueError(fault)
    if labels and re.fullmatch("(?i)((grand )?totals?|sum):?", last := columns[min(labels)][-1]):
        raise ValueError(f"the last row is labelled {last!r}; remove it, or rename it")
    return named(layout.names[layout.indexed :], columns[layout.indexed :])
