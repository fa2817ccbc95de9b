"""Text files as batches of lines, so that Ctrl-C and progress do not wait for the whole."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from plait._files import read_text
from plait._progress import report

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


def batches(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yields the lines of the text file `path` in batches, each after its first line's number."""
    text, number = read_text(path), 1
    with io.TextIOWrapper(io.BytesIO(text), "utf-8") as file:
        while lines := file.readlines(_BATCH_CHARACTERS):
            yield number, lines
            number += len(lines)
            report(file.buffer.tell(), len(text))
