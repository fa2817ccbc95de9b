"""What the subcommands share: the choice of device, timing, progress and output files."""

import argparse
import importlib.util
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from plait import _core
from plait._exchange import DeviceArray
from plait._files import require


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


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = time.perf_counter() - start

    def report(self) -> None:
        for name, seconds in self.seconds.items():
            print(f"{name} time: {seconds * 1e3:.2f} ms")


@contextmanager
def progress(name: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Gives a function that advances a bar. The bar shows on a terminal, if tqdm is installed."""
    if not sys.stderr.isatty() or not importlib.util.find_spec("tqdm"):
        yield lambda _: None
        return
    tqdm = require("tqdm", "progress").tqdm
    width, height = shutil.get_terminal_size()  # tqdm draws nothing if a terminal reports no size
    style = {"ncols": width - 1, "nrows": height, "unit_scale": total > 9999, "leave": False}
    with tqdm(desc=name, total=total, unit=unit, **style) as bar:
        yield bar.update


def at_least(least: int) -> Callable[[str], int]:
    """The type of an option that takes a whole number."""

    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, got {text}")
        return int(text)

    return integer


def expect_distinct(inputs: list[Path], outputs: list[Path | None]) -> None:
    """Refuses an output that would replace an input or another output."""
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise ValueError(f"cannot write {path}: this command already reads or writes it")
        taken.add(path.resolve())


def new_figure(path: Path) -> tuple[Any, str]:
    """A matplotlib figure, and the format that `path` asks for."""
    figure = require("matplotlib.figure", "plot").Figure((9, 7), dpi=150, layout="constrained")
    kind = path.suffix.lower().removeprefix(".") or "png"
    if kind not in ("png", "jpg", "jpeg", "pdf", "svg"):
        raise ValueError(f"cannot write {path}: a picture must be .png, .jpg, .pdf or .svg")
    return figure, kind
