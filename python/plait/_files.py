"""What readers and writers of files share."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

AnyPath = str | os.PathLike[str]


def require(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        message = f"this needs the package {error.name}; install it with Plait's extra [{extra}]"
        raise ModuleNotFoundError(f"{message}, or with pip install {error.name}") from None


@contextmanager
def naming(operation: str, path: Path) -> Iterator[None]:
    """Puts the operation and the file before the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{operation}: {path}: {error}") from error


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Turns whatever another library's reader raises for a bad file into a ValueError."""
    try:
        yield
    except Exception as error:
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise ValueError(f"truncated, or not a valid {kind} file ({reason})") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes `path`'s place only if the block ends without an error."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file")
    partial = target.with_name(f".plait-{os.urandom(6).hex()}.part")
    try:
        file = partial.open("xb")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            partial.chmod(target.stat().st_mode)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
