"""What readers of files share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

AnyPath = str | os.PathLike[str]


@contextmanager
def naming(operation: str, path: Path) -> Iterator[None]:
    """Puts the operation and the file before the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{operation}: {path}: {error}") from error


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Turns whatever another library's reader raises for a bad file into a ValueError.

    Declared sizes are checked before such a reader sees them, so a MemoryError is a true one.
    """
    try:
        yield
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # a Rust library's panic is no Exception
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise ValueError(f"truncated, or not a valid {kind} file ({reason})") from error


def printable(text: str) -> str:
    """A file's name may hold bytes that are no text."""
    return text.encode(errors="replace").decode()
