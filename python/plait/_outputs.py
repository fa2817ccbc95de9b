"""Output files: which names they may have, which files they may replace, and how.

Each is written beside its target and then renamed, so that a failure leaves the old file whole.
"""

import errno
import os
import re
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, BinaryIO

# How a file of each ending begins. FCS and point files are here so that they are known under any
# name. The only CSVs that can be told from their contents are those that our commands write.
_SIGNATURES = {
    ".bz2": rb"BZh[1-9]",
    ".csv": rb"file,event,|file,cluster,events,percent\n|cluster,events,|label,class,x,y,z",
    ".e57": rb"ASTM-E57",
    ".fcs": rb"FCS\d\.\d",
    ".gz": rb"\x1f\x8b",
    ".h5ad": rb"\x89HDF\r\n",
    ".html": rb"(?i)<!doctype html>",
    ".jpg": rb"\xff\xd8\xff",
    ".las": rb"LASF",
    ".mtx": rb"%%MatrixMarket",
    ".npy": rb"\x93NUMPY",
    ".npz": rb"PK\x03\x04.{26}[^\0]{1,200}\.npy",
    ".parquet": rb"PAR1",
    ".pcd": rb"# \.PCD",
    ".pdf": rb"%PDF-",
    ".plait": rb'.{8}\{"__metadata__":\{"format":"plait-network"',
    ".ply": rb"ply[\r\n]",
    ".png": rb"\x89PNG",
    ".svg": rb"(<\?xml[^>]*>\s*)?<(!DOCTYPE )?svg",
}
_SAME_SIGNATURE = {".jpeg": ".jpg", ".laz": ".las", ".svgz": ".gz"}


class Output:
    """A file to write, whose name agrees with its kind.

    Args:
        path: The file's name. It has one of the `endings`, in any letter case, or no ending.
        endings: Those of the kinds that the caller can write, in lower case, such as ".mtx.gz".

    Attributes:
        path: The file's name.
        ending: The kind to write: the name's ending, or the first of `endings` if it has none.

    Raises:
        ValueError: If the name has another ending.
    """

    def __init__(self, path: str | os.PathLike[str], *endings: str) -> None:
        self.path = Path(path)
        named = [ending for ending in endings if self.path.name.lower().endswith(ending)]
        if self.path.suffix and not named:
            kinds = " or ".join(filter(None, (", ".join(endings[:-1]), endings[-1])))
            raise ValueError(f"writes a {kinds} file, so it cannot be {self.path}")
        self.ending = max(named, key=len, default=endings[0])

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


def _expect_same_kind(output: Output, target: Path) -> None:
    """Refuses an existing file unless its first bytes, or else its name, show the output's kind."""
    with target.open("rb") as file:
        start = file.read(256)
    found = next((e for e, mark in _SIGNATURES.items() if re.match(mark, start, re.DOTALL)), None)
    if found:
        same = _SAME_SIGNATURE.get(output.ending, output.ending).endswith(found)
    elif output.ending == ".csv" and re.search(rb"[,;\t]|\n\s*\S", start):
        same = False  # a table of the user's own, as `plait embed -o *.csv` would name
    else:
        same = not start or target.name.lower().endswith(output.ending)
    if not same:
        held = f"holds {found} data" if found else "holds another kind of data"
        raise ValueError(
            f"cannot write {output}: it exists and {held}, which this {output.ending} output must "
            "not replace; choose another name, or delete it first"
        )


def _open_beside(output: Output, cleanup: ExitStack, partials: list[Path]) -> BinaryIO:
    """Opens a hidden file in the target's folder, which `cleanup` closes and removes."""
    target = output.path.resolve()
    if target.exists():
        if not target.is_file():
            raise ValueError(f"cannot write {output}: it is not a regular file")
        if not os.access(target, os.W_OK):  # renaming would not ask
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(output))
        _expect_same_kind(output, target)
    partial = target.with_name(f".plait-{os.urandom(6).hex()}.part")
    # A signal can come as soon as the file exists, so its removal is arranged first.
    partials.append(partial)
    cleanup.callback(_remove, partial)
    try:
        file = cleanup.enter_context(partial.open("xb"))
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(output)) from None
    if target.exists():
        partial.chmod(target.stat().st_mode)
    return file


def expect_apart(inputs: Iterable[Path | None], outputs: Iterable[Output | None]) -> None:
    """Refuses `outputs` that would replace one another, or one of the `inputs`."""
    taken = {path.resolve() for path in inputs if path}
    for output in filter(None, outputs):
        if output.path.resolve() in taken:
            raise ValueError(f"cannot write {output}: this command already reads or writes it")
        taken.add(output.path.resolve())


def expect_writable(output: Output) -> None:
    """Raises what opening `output` would raise, so that long work does not come first."""
    with ExitStack() as cleanup:
        _open_beside(output, cleanup, [])


def _remove(partial: Path) -> None:
    if os.path.lexists(partial):  # unlike unlink, this is silent where it could not be created
        partial.unlink()


@contextmanager
def handling_termination(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Handles SIGTERM, and the SIGHUP of a closed terminal, where they would end the process.

    A signal that the program handles itself, or that is ignored as under nohup, is left alone.

    Args:
        handler: Called during the block with the signal's number and the current frame.
    """
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) == signal.SIG_DFL:
                    restore.callback(signal.signal, number, signal.SIG_DFL)
                    signal.signal(number, handler)
        yield


@contextmanager
def staging() -> Iterator[Callable[[Output], BinaryIO]]:
    """Collects files that take their outputs' places once all of them are on the disk.

    Yields:
        A function that opens a binary file for an output. The caller may close a finished file.
        An error in the block discards them all.

    Raises:
        ValueError: If an output would replace a file of another kind, a folder or a device.
    """
    partials: list[Path] = []
    staged: list[tuple[Output, BinaryIO]] = []

    def remove_and_end(number: int, frame: FrameType | None) -> None:
        for partial in partials:
            _remove(partial)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    def stage(output: Output) -> BinaryIO:
        staged.append((output, _open_beside(output, cleanup, partials)))
        return staged[-1][1]

    try:
        with handling_termination(remove_and_end), ExitStack() as cleanup:
            yield stage
            for partial, (_, file) in zip(partials, staged, strict=True):
                file.close()
                with partial.open("ab") as written:
                    os.fsync(written.fileno())
            for partial, (output, _) in zip(partials, staged, strict=True):
                partial.replace(output.path.resolve())
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            error.filename = ", ".join(str(output) for output, _ in staged[:8])
        raise


@contextmanager
def replacing_all(*outputs: Output | None) -> Iterator[list[Any]]:
    """Opens files that take the outputs' places together, as `staging` does.

    Args:
        outputs: The files to write. None stands for one that was not asked for.

    Yields:
        A binary file for each output, and None for None.
    """
    with staging() as stage:
        yield [stage(output) if output else None for output in outputs]


@contextmanager
def replacing(output: Output | Path) -> Iterator[BinaryIO]:
    """Opens a file that takes the output's place only if the block ends without an error.

    Args:
        output: The file to write. A plain path is for a file that may have any ending.

    Yields:
        A binary file.
    """
    if isinstance(output, Path):
        output = Output(output, output.suffix.lower())
    with replacing_all(output) as (file,):
        yield file


def csv_cell(text: str) -> str:
    """A CSV cell, quoted if need be. An apostrophe precedes what a spreadsheet would evaluate."""
    if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")):
        text = "'" + text
    if any(mark in text for mark in ',;"\t\r\n'):
        return '"' + text.replace('"', '""') + '"'
    return text
