"""What PCD and PLY share: a header of keywords, and then records in binary or as lines of text."""

import codecs
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._files import read_text
from plait.io._columns import expect_count
from plait.io._lines import batches, plain_spelling

_MOST_HEADER_BYTES = 1 << 20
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
    if b"\0" in start[:4]:  # binary records lie under plain keywords, so this can only be text
        start = read_text(path)[:_MOST_HEADER_BYTES]
    end = re.search(rb"(?i)[\r\n][ \t]*%b\b[^\r\n]*(\r*\n|\r|\Z)" % last_keyword.encode(), start)
    if end is None:
        where = f" in its first {len(start)} bytes" if len(start) == _MOST_HEADER_BYTES else ""
        raise ValueError(f"truncated, or not a {kind} file: it has no {last_keyword} line{where}")
    lines = start[: end.end()].removeprefix(codecs.BOM_UTF8).splitlines()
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


def _parse_or_name(
    rows: list[str], numbers: list[int], dtype: np.dtype[Any], more: bool
) -> NDArray[Any]:
    """Halves the rows until one is to blame."""
    try:
        return _parse(rows, dtype, more)
    except (ValueError, OverflowError):
        pass
    if len(rows) > 1:
        halves = slice(len(rows) // 2), slice(len(rows) // 2, None)
        return np.concatenate([_parse_or_name(rows[h], numbers[h], dtype, more) for h in halves])
    words, width = rows[0].split(), _width(dtype)
    if len(words) < width or (len(words) > width and not more):
        fault = f"has {len(words)} values, not {width}; the file may be truncated"
    else:
        fault = f"has {' '.join(words)[:80]!a}, which are not numbers of the header's types"
    hint = "; use decimal points, and spaces between values" if "," in rows[0] else ""
    raise ValueError(f"line {numbers[0]} {fault}{hint}")


def read_text_records(
    path: Path, header: Header, dtype: np.dtype[Any], wanted: range, total: int, more: bool = False
) -> NDArray[Any]:
    """Returns, as records of `dtype`, the `wanted` ones of the `total` rows after the `header` of
    the file `path`. With `more`, a row may go on.

    pypcd4 takes neither comments nor all line ends, and names no line in an error.
    """
    parts = [np.empty(0, dtype)]
    seen = 0
    for first, lines in batches(path):
        numbers = [
            n for n, line in enumerate(lines, first) if n > header.lines and not _NO_ROW.match(line)
        ]
        taken = numbers[max(wanted.start - seen, 0) : max(wanted.stop - seen, 0)]
        seen += len(numbers)
        rows = [lines[number - first] for number in taken]
        if rows:
            rows = [plain_spelling(_COMMENT.sub("", row) if "#" in row else row) for row in rows]
            parts.append(_parse_or_name(rows, taken, dtype, more))
    expect_count(total, seen, "points" if wanted == range(total) else "vertices and other elements")
    return np.concatenate(parts)
