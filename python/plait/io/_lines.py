"""Lines of numbers: in batches, so that Ctrl-C gets a turn, and with errors that name the line."""

import io
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._files import Text
from plait._progress import report

Line = tuple[int, str]  # its number from 1, and its text

_BATCH_CHARACTERS = 1 << 21
_WINDOWS_NAN = re.compile(r"(?i)\b(1\.#(IND|[QS]NAN)0*\b|nan\(\w*\))")
_WINDOWS_INFINITY = re.compile(r"(?i)\b1\.#INF0*\b")


def plain_spelling(text: str) -> str:
    """Returns `text` with the minus sign, NaN and infinity spelled as Python reads them.

    Spreadsheets in some languages write U+2212, and Microsoft's C library 1.#QNAN or -nan(ind).
    """
    if "#" in text or "(" in text:
        text = _WINDOWS_INFINITY.sub("inf", _WINDOWS_NAN.sub("nan", text))
    return text.replace("\u2212", "-")


def batches(text: Text) -> Iterator[tuple[int, list[str]]]:
    """Yields the lines of `text` in batches, each after its first line's number."""
    number = 1
    with io.TextIOWrapper(io.BytesIO(text), "utf-8") as file:
        while lines := file.readlines(_BATCH_CHARACTERS):
            yield number, lines
            number += len(lines)
            report(file.buffer.tell(), len(text))


def parse_lines(
    lines: list[Line], parse: Callable[[list[str]], NDArray[Any]], fault: Callable[[str], str]
) -> NDArray[Any]:
    """Parses lines at once. After a failure, halves them until one is to blame.

    Args:
        lines: The lines.
        parse: Gives a row for each line's text.
        fault: Says what is wrong with a line's text, as in "has 2 values".
    """
    try:
        return parse([text for _, text in lines])
    except (ValueError, OverflowError):
        if len(lines) == 1:
            ((number, text),) = lines
            hint = "; use decimal points, and spaces between values" if "," in text else ""
            raise ValueError(f"line {number} {fault(text)}{hint}") from None
    halves = lines[: len(lines) // 2], lines[len(lines) // 2 :]
    return np.concatenate([parse_lines(half, parse, fault) for half in halves])
