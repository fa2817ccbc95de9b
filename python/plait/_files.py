"""What readers of files share: their errors, and the way from a file to its text."""

import importlib
import io
import math
import mmap
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np

from plait._extras import require
from plait._progress import report

AnyPath = str | os.PathLike[str]
Text = bytes | mmap.mmap
_Text = TypeVar("_Text", bound=Text)

# The standard library's module for each ending. Python may be built without some of them.
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
_MOST_EXPANSION = 128


@contextmanager
def naming(operation: str, path: Path) -> Iterator[None]:
    """Puts the `operation` and the file's `path` before the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{operation}: {path}: {error}") from error


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Turns whatever another library's reader raises for a bad `kind` of file into a ValueError.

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
    """Returns `text` fit to print, since a file's name may hold bytes that are no text."""
    return text.encode(errors="replace").decode()


def without_compression(path: Path) -> Path:
    """Returns `path` without the ending of any compression: a.csv for a.csv.gz."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path


def kind_of(path: Path) -> str:
    """Returns the ending of `path` in lower case and before any compression: .csv for a.CSV.gz."""
    return without_compression(path).suffix.lower()


def unpacked(path: Path) -> bytes:
    """Returns the bytes of the file `path`, decompressed if its name ends in .gz, .bz2 or .xz."""
    module = COMPRESSIONS.get(path.suffix.lower())
    if module is None:
        return path.read_bytes()
    content, size = io.BytesIO(), path.stat().st_size
    # The limit holds for each MiB, so the time to a refusal does not grow with the file.
    places = deque([0], maxlen=_MOST_EXPANSION + 1)
    with path.open("rb") as file, importlib.import_module(module).open(file) as packed:
        while len(places) <= _MOST_EXPANSION or places[-1] - places[0] >= 1 << 20:
            with parsing(module):
                if not content.write(packed.read(1 << 20)):
                    return content.getvalue()
            places.append(file.tell())
            report(places[-1], size)
    raise ValueError(
        f"1 MiB of it unpacks to over {_MOST_EXPANSION} MiB; if that is right, unpack it first"
    )


def as_utf8(content: _Text) -> _Text | bytes:
    """Returns `content`, text in UTF-8, UTF-16 or cp1252, as UTF-8 with no byte-order mark."""
    if np.frombuffer(content, np.uint8).max(initial=0) < 128:
        return content  # nothing to decode, so plain files need no package beyond NumPy
    # Tables are not prose, so the library's scores for tidy language are given no say.
    matches = require("charset_normalizer", "tables").from_bytes(
        content[:], cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not matches:
        raise ValueError("it is not text in UTF-8, UTF-16 or cp1252; save the file as UTF-8")
    return str(min(matches, key=lambda match: _ENCODINGS.index(match.encoding))).encode()


def unix_lines(text: bytes) -> bytes:
    """Returns `text` with a line feed for each line end of Windows or of the classic Mac OS."""
    # The search for one byte is thirty times as fast as that for two.
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def read_text(path: Path) -> Text:
    """Returns the text of the file `path`: decompressed, in UTF-8, and with its own line ends."""
    text: Text
    if path.suffix.lower() in COMPRESSIONS or path.stat().st_size == 0:
        text = as_utf8(unpacked(path))
    else:
        with path.open("rb") as file:
            text = as_utf8(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    if null := text.find(b"\0", 0) + 1:  # a parser in C would end a value there
        raise ValueError(f"line {len(text[:null].splitlines())} has a null byte; save it as UTF-8")
    return text


def lines_in(text: Text) -> Iterator[bytes]:
    """Yields the lines of `text`, each with its line feed."""
    at = 0
    while at < len(text):
        end = text.find(b"\n", at) + 1 or len(text)
        yield text[at:end]
        at = end
