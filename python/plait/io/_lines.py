"""Text files as batches of lines, so that memory, Ctrl-C and progress do not wait for the whole."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from plait._progress import report

_BATCH_CHARACTERS = 1 << 21
_BATCH_LINES = 256  # at least, since a wide table costs by the column and batch
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def batches(path: Path, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """The first line's number, and the lines. If `strict`, bytes that are no text are an error."""
    size, number = path.stat().st_size, 1
    with path.open("rb") as raw, io.TextIOWrapper(raw, "utf-8-sig", "surrogateescape") as file:
        while lines := [*file.readlines(_BATCH_CHARACTERS), *islice(file, _BATCH_LINES)]:
            text = "".join(lines) if strict else ""
            if ("\0" in text or not text.isascii()) and (found := _NOT_TEXT.search(text)):
                line = number + text.count("\n", 0, found.start())
                raise ValueError(
                    f"line {line} is not UTF-8 text (it has the byte {ord(found[0]) & 255:#04x}); "
                    "save the file as UTF-8"
                )
            yield number, lines
            number += len(lines)
            report(raw.tell(), size)
