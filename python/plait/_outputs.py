"""Output files, which are written beside their targets and then renamed."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO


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
