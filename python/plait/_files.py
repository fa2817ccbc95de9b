"""What readers and writers of files share."""

import errno
import importlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

from plait import _exchange

AnyPath = str | os.PathLike[str]


def require(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        message = f"this needs the package {error.name}; install it with Plait's extra [{extra}]"
        raise ModuleNotFoundError(f"{message}, or with pip install {error.name}") from None


def integer_option(operation: str, name: str, value: Any) -> int:
    try:
        return _exchange.integer(value)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{operation}: {name} {error}") from None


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


def most_expansion(stored: int) -> int:
    """How many bytes `stored` bytes may stand for where a format itself sets no bound."""
    return max(1 << 27, 100 * stored)


def printable(text: str) -> str:
    """A file's name may hold bytes that are no text."""
    return text.encode(errors="replace").decode()


def _open_beside(path: Path, cleanup: ExitStack) -> BinaryIO:
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file")
    if target.exists() and not os.access(target, os.W_OK):  # renaming would not ask
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    partial = target.with_name(f".plait-{os.urandom(6).hex()}.part")
    try:
        file = partial.open("xb")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    cleanup.callback(partial.unlink, missing_ok=True)
    cleanup.enter_context(file)
    if target.exists():
        partial.chmod(target.stat().st_mode)
    return file


@contextmanager
def replacing_all(*paths: Path | None) -> Iterator[list[Any]]:
    """A file for each path, and None for None. They take the paths' places only once the block
    has ended without an error and all of them are on the disk."""
    try:
        with ExitStack() as cleanup:
            files = [None if path is None else _open_beside(path, cleanup) for path in paths]
            yield files
            for file in filter(None, files):
                file.flush()
                os.fsync(file.fileno())
            for path, written in zip(paths, files, strict=True):
                if path and written:
                    Path(written.name).replace(path.resolve())
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            error.filename = ", ".join(str(path) for path in paths if path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes `path`'s place only if the block ends without an error."""
    with replacing_all(path) as (file,):
        yield file
