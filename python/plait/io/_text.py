"""The reader of text tables. pandas parses clean blocks, and the others go line by line."""

import io
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, islice, pairwise
from typing import Any

import numpy as np

from plait import _core
from plait._extras import require
from plait._progress import report
from plait.io._columns import Columns, named
from plait.io._lines import plain_spelling
from plait.io._text_layout import COMMENT, COUNT, EMPTY, LABEL_NAME, MISSING, NUMBER, Layout, split

_FIRST_BYTES, _BLOCK_BYTES = 1 << 14, 1 << 21
# A number with its thousands in groups, and a line that may be a number but is no dotted code.
_GROUPS = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\u2019\xa0\u202f])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_MARKS_ONLY = re.compile(r"[-+\d.,]+")
_NO_WORD = re.compile(r"\n(?![\d.]+\.\d+\.\d+\n)([^\nA-Za-z:/]+|[-+.,\d]+[eE][-+]?\d+)(?=\n)")
_CELL = rb'(?<![^\s,;|])"(?:[^"]|""){0,131072}"(?![^\s,;|])'  # in quotes, over any lines
_ROW = re.compile(rb'(?m)^(?![ \t]*(?:#|//))(?:%b|[^"\n]+|")+' % _CELL)
_NO_ROW = re.compile(f"(?m)^({COMMENT.pattern}.*|[ \t,;|]+)$".encode())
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
                hint = "put NA for no value" if any(layout.names) else "if a name, give header"
                if NUMBER.fullmatch(field := row[place][:40]):
                    hint = "save the file without number formats"
                    hint = f"give decimal, or {hint}" if _MARKS_ONLY.fullmatch(field) else hint
                labels[place] = f"line {number} has {field!r} where a number belongs; {hint}"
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
            keep_default_na=False, decimal=layout.decimal, low_memory=False,
            skipinitialspace=f"{layout.separator} ".encode() in block[:2000],  # which is slower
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
        words = "\n".join(["", *(distinct := set(columns[place].tolist())), ""])
        odd = any(mark in words for mark in (" \n", "\n ", "\t", "\n#", "\n%", "\n//"))
        clean = clean and words.count("\n") == len(distinct) + 1 and not odd
    return columns if clean else None


def _parse_rows(text: bytes, cuts: list[int], layout: Layout, labels: Labels) -> list[Any]:
    """All columns. Threads parse the blocks between `cuts`, and put the numbers in one array."""
    head = _parse_lines(text[cuts[0] : cuts[1]], layout.first_line, layout, labels)
    numeric = [place for place in range(len(head)) if place not in labels]
    blocks = (np.frombuffer(text, np.uint8)[start : end - 1] for start, end in pairwise(cuts))
    tops = [0, *accumulate(int(np.count_nonzero(block == ord("\n"))) + 1 for block in blocks)]
    numbers, parts = np.empty((tops[-1], len(numeric))), []

    def parse(start: int, end: int, top: int) -> tuple[Labels, list[Any]]:
        block, found, line = text[start:end], dict(labels), layout.first_line + top
        if not (columns := _parse_clean(block, layout, labels)) and 0 not in labels:
            columns = _parse_clean(_NO_ROW.sub(b"", block), layout, labels)
        columns = columns or _parse_lines(block, line, layout, found)
        rows = numbers[top : top + len(columns[0])]
        rows.T[:] = [columns[place] for place in numeric] if numeric and found == labels else 0
        return found, [rows, *(columns[place] for place in labels)]

    with ThreadPoolExecutor(_core.threads()) as pool:  # leaving the loop cancels the other blocks
        for end, (found, part) in zip(cuts[1:], pool.map(parse, cuts, cuts[1:], tops), strict=True):
            if found != labels:
                break
            parts.append(part)
            report(end, len(text))
    for place in (place for place in found if place not in labels):
        if not (np.isnan(head[place]).all() or LABEL_NAME.fullmatch(layout.names[place])):
            raise ValueError(found[place])
        labels[place] = found[place]  # it was empty so far, or is named as a label: begin again
    if len(numeric) + len(labels) > len(head):
        return _parse_rows(text, cuts, layout, labels)
    rows, *words = zip(*parts, strict=True)
    numbers = numbers if sum(map(len, rows)) == len(numbers) else np.concatenate(rows)
    columns = [*numbers.T, *map(np.concatenate, words)]
    return [columns[place] for place in np.argsort([*numeric, *labels])]


def _is_words(values: list[str]) -> bool:
    """Whether a column has no number, or only a few whole ones among various words."""
    words = set(values) - MISSING
    numbers = {*filter(NUMBER.fullmatch, _NO_WORD.findall("\n".join(["", *words, ""])))}
    most = numbers and sum(f in words for f in values) > 2 * sum(f in numbers for f in values)
    return len(words - numbers) > 1 and all(map(str.isdigit, numbers)) if most else not numbers


def parse_table(text: bytes, *options: Any) -> Columns:
    """Returns the columns of `text`, as `read_text` gives it, under `Layout`'s `options`."""
    others = bytes({*range(256)} - {*b'"\n'})
    if b'"' in text and b'"' in text.translate(None, others).replace(b'""', b""):
        # A row whose quotes span lines moves to its first, and leaves the others empty.
        text = _ROW.sub(lambda r: re.sub(b"\n+", b" ", r[0]) + b"\n" * r[0].count(b"\n"), text)
    layout, labels = Layout(text, *options), Labels()
    start = sum(map(len, islice(io.BytesIO(text), layout.first_line - 1)))
    size = _BLOCK_BYTES * (1 + len(layout.names) // 500)  # pandas costs by the column and call
    ends = {text.find(b"\n", at) + 1 for at in range(start + _FIRST_BYTES, len(text), size)} - {0}
    columns = _parse_rows(text, sorted({start, *ends, len(text)}), layout, labels)
    if layout.counted and (count := sum(map(int, _COUNTS.findall(text, start)))) != len(columns[0]):
        raise ValueError(f"the file declares {count} rows, but holds {len(columns[0])}")
    for place, fault in labels.items():
        if not (LABEL_NAME.fullmatch(layout.names[place]) or _is_words(columns[place].tolist())):
            raise ValueError(fault)
    if labels and re.fullmatch("(?i)((grand )?totals?|sum):?", last := columns[min(labels)][-1]):
        raise ValueError(f"the last row is labelled {last!r}; remove it, or rename it")
    return named(layout.names[layout.indexed :], columns[layout.indexed :])
