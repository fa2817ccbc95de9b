"""Text files as batches of lines, so that Ctrl-C and progress do not wait for the whole."""

import io
from collections.abc import Iterator
from pathlib import Path

from plait._files import read_text
from plait._progress import report

_BATCH_CHARACTERS = 1 << 21


def batches(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yields the lines of the text file `path` in batches, each after its first line's number."""
    text, number = read_text(path), 1
    with io.TextIOWrapper(io.BytesIO(text), "utf-8") as file:
        while lines := file.readlines(_BATCH_CHARACTERS):
            yield number, lines
            number += len(lines)
            report(file.buffer.tell(), len(text))
