"""A command's steps: each is timed, and shows its progress on a terminal."""

import importlib
import importlib.util
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from plait._progress import listener

_SECONDS_BETWEEN_DRAWINGS = 0.2


@contextmanager
def _shown(label: str) -> Iterator[None]:
    """The time so far, and a bar once the work has reported. A thread draws, so that the line
    stays alive during one long call."""
    width, height = shutil.get_terminal_size()  # tqdm draws nothing if a terminal reports no size
    style = {"ncols": width - 1, "nrows": height, "leave": False, "bar_format": "{desc}: {elapsed}"}
    finished = threading.Event()
    with importlib.import_module("tqdm").tqdm(desc=label, total=1, **style) as bar:

        def hear(share: float) -> None:
            bar.n = share

        def draw() -> None:
            while not finished.wait(_SECONDS_BETWEEN_DRAWINGS):
                if bar.n:
                    bar.bar_format = "{l_bar}{bar}| {elapsed}<{remaining}"
                bar.refresh()

        painter = threading.Thread(target=draw, daemon=True)
        painter.start()
        token = listener.set(hear)
        try:
            yield
        finally:
            listener.reset(token)
            finished.set()
            painter.join()


class Steps:
    """The steps of one run of a command, with the `seconds` that each has taken."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    def _progress(self, label: str) -> AbstractContextManager[None]:
        if sys.stderr.isatty():
            if importlib.util.find_spec("tqdm"):
                return _shown(label)
            hint = "" if self.seconds else " (pip install tqdm to see how far)"
            print(f"{label} ...{hint}", file=sys.stderr)
        return nullcontext()

    @contextmanager
    def __call__(self, name: str, detail: str = "") -> Iterator[None]:
        """Times the block as the step `name`, shown with `detail`. Steps of one name add up."""
        with self._progress(f"{name} {detail}".strip()):
            start = time.perf_counter()
            yield
            self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start

    def report(self, device: str) -> None:
        """Prints `device`, where the work ran, and each step's time."""
        print(f"device: {device}")
        for name, seconds in self.seconds.items():
            print(f"{name} time: {seconds * 1e3:.2f} ms")
