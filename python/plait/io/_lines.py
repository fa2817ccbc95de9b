"""Text files as batches of lines, so that memory, Ctrl-C and progress do not wait for the whole."""

import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from plait._progress import report

_BATCH_CHARACTERS = 1 << 21
_BATCH_LINES = 256  # at least, since a wide table costs by the column and batch


def batches(path: Path, errors: str = "strict") -> Iterator[tuple[int, list[str]]]:
    """The first line's number, and the lines."""
    size, number = path.stat().st_size, 1
    with path.open("rb") as raw, io.TextIOWrapper(raw, "utf-8-sig", errors) as file:
        try:
            while lines := [*file.readlines(_BATCH_CHARACTERS), *islice(file, _BATCH_LINES)]:
                yield number, lines
                number += len(lines)
                report(raw.tell(), size)
        except UnicodeDecodeError as error:
            byte = error.object[error.start]
            raise ValueError(f"it has the byte {byte:#04x}; save the file as UTF-8") from None
