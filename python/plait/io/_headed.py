"""What PCD and PLY share: a header of keywords, and then records in binary or as lines of text."""

import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._files import as_utf8, parsing, read_text
from plait.io._counts import expect_count
from plait.io._lines import batches, parse_lines, plain_spelling

_MOST_HEADER_BYTES = 1 << 20
_BINARY = re.compile(rb"(?i)[\r\n][ \t]*(format|data)[ \t]+binary")
_COMMENT = re.compile(r"(?<!\S)#.*")  # not the mark in Windows' 1.#QNAN
_NO_ROW = re.compile(r"\s*(#|comment\b|$)", re.IGNORECASE)


class Header(NamedTuple):
    """A header's words, its length in lines and in bytes, and whether its lines end in CR LF."""

    words: list[list[str]]  # of each line that has any, the first in lower case
    lines: int
    size: int
    crlf: bool


def read_header(path: Path, kind: str, last_keyword: str) -> Header:
    """Returns the header of the `kind` of file at `path`, which ends with `last_keyword`'s line."""
    with path.open("rb") as file:
        start = file.read(_MOST_HEADER_BYTES)
    where = f" in its first {len(start)} bytes" if len(start) == _MOST_HEADER_BYTES else ""
    if not _BINARY.search(start):
        with parsing(kind):
            start = as_utf8(start)
    end = re.search(rb"(?i)[\r\n][ \t]*%b\b[^\r\n]*(\r*\n|\r|\Z)" % last_keyword.encode(), start)
    if end is None:
        raise ValueError(f"truncated, or not a {kind} file: it has no {last_keyword} line{where}")
    lines = start[: end.end()].splitlines()
    split = (line.decode(errors="replace").split() for line in lines)
    words = [[first.lower(), *rest] for first, *rest in filter(None, split)]
    return Header(words, len(lines), end.end(), end[1] == b"\r\n")


def whole_number(word: str, name: str) -> int:
    """Returns the whole number in `word`, which is the header's `name`."""
    if not re.fullmatch("[0-9]{1,30}", word):
        raise ValueError(f"the header's {name} must be a whole number, got {word[:40]!a}")
    return int(word)


def _parse(rows: list[str], dtype: np.dtype[Any], more: bool) -> NDArray[Any]:
    """Short integers go through float64, since writers give 255.0 for them."""
    names = dtype.names or ()
    types = [dtype[name] for name in names]
    wide = [t if t.base.itemsize == 8 else np.dtype((np.float64, t.shape)) for t in types]
    wanted = range(_width(dtype)) if more else None
    loaded = np.loadtxt(rows, [*zip(names, wide, strict=True)], None, usecols=wanted, ndmin=1)
    with np.errstate(all="ignore"):
        records = loaded.astype(dtype)
    if any(
        dtype[name].base.kind != "f" and (records[name] != loaded[name]).any() for name in names
    ):
        raise ValueError("an integer does not fit")
    return records


def _width(dtype: np.dtype[Any]) -> int:
    return sum(dtype[name].itemsize // dtype[name].base.itemsize for name in dtype.names or ())


def _fault(row: str, width: int, more: bool) -> str:
    words = row.split()
    if len(words) < width or (len(words) > width and not more):
        return f"has {len(words)} values, not {width}; the file may be truncated"
    return f"has {' '.join(words)[:80]!a}, which are not numbers of the header's types"


def _bare(row: str) -> str:
    return plain_spelling(_COMMENT.sub("", row) if "#" in row else row)


def read_text_records(
    path: Path, header: Header, dtype: np.dtype[Any], wanted: range, total: int, more: bool = False
) -> NDArray[Any]:
    """Returns, as records of `dtype`, the `wanted` ones of the `total` rows after the `header` of
    the file `path`. With `more`, a row may go on.

    pypcd4 takes neither comments nor all line ends, and names no line in an error.
    """
    parts = [np.empty(0, dtype)]
    parse = partial(_parse, dtype=dtype, more=more)
    fault = partial(_fault, width=_width(dtype), more=more)
    seen = 0
    for first, lines in batches(read_text(path)):
        numbers = [
            n for n, line in enumerate(lines, first) if n > header.lines and not _NO_ROW.match(line)
        ]
        taken = numbers[max(wanted.start - seen, 0) : max(wanted.stop - seen, 0)]
        seen += len(numbers)
        if rows := [(number, _bare(lines[number - first])) for number in taken]:
            parts.append(parse_lines(rows, parse, fault))
    expect_count(total, seen, "points" if wanted == range(total) else "vertices and other elements")
    return np.concatenate(parts)
