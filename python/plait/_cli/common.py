"""What the subcommands share: the choice of device, options and output files."""

import argparse
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO

from numpy.typing import NDArray

from plait import _core
from plait._exchange import DeviceArray
from plait._extras import require
from plait._outputs import replacing_all

_DATA_SUFFIXES = {".csv", ".fcs", ".gz", ".mat", ".mtx", ".npy", ".npz", ".ply", ".tsv", ".xlsx"}


def add_columns_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--columns", type=int, help="of a .bin; default: 4, or 5 for .pcd.bin")


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        choices=("auto", "cpu", "cuda"),
        default="auto",
        help="default: auto, a GPU if one can be used",
    )


def choose_device(asked: str) -> str:
    if asked == "cpu":
        return "cpu"
    reason = _core.cuda_unavailable_reason()
    if reason and asked == "cuda":
        raise ValueError(f"cannot use a GPU: {reason}")
    return "cpu" if reason else "cuda"


def to_device(array: NDArray[Any], device: str) -> Any:
    """An array that Plait's functions take, and that np.asarray brings back."""
    return DeviceArray.of(array) if device == "cuda" else array


def at_least(least: int) -> Callable[[str], int]:
    """The type of an option that takes a whole number."""

    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, got {text}")
        return int(text)

    return integer


def file_of(suffix: str) -> Callable[[str], Path]:
    """The type of an output that is always of one kind. Its name must not promise another."""

    def path(text: str) -> Path:
        if Path(text).suffix.lower() in _DATA_SUFFIXES - {suffix}:
            raise argparse.ArgumentTypeError(f"writes a {suffix} file, so it cannot be {text}")
        return Path(text)

    return path


def outputs(
    inputs: Sequence[Path | None], *paths: Path | None
) -> AbstractContextManager[list[Any]]:
    """As `replacing_all`, but refuses a path that is an input or another output."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, paths):
        if path.resolve() in taken:
            raise ValueError(f"cannot write {path}: this command already reads or writes it")
        taken.add(path.resolve())
    return replacing_all(*paths)


class Picture:
    """A matplotlib figure, to be saved in the format that `path` asks for."""

    def __init__(self, path: Path) -> None:
        self.format = path.suffix.lower().removeprefix(".") or "png"
        if self.format not in ("png", "jpg", "jpeg", "pdf", "svg"):
            raise ValueError(f"cannot write {path}: a picture must be .png, .jpg, .pdf or .svg")
        figures = require("matplotlib.figure", "plot")
        self.figure = figures.Figure((9, 7), dpi=150, layout="constrained")

    def save(self, file: BinaryIO) -> None:
        self.figure.savefig(file, format=self.format, bbox_inches="tight")
