"""Progress reports of long work. The command line listens to them, and draws a bar."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar

listener: ContextVar[Callable[[float], None]] = ContextVar("listener", default=lambda _: None)


def report(done: int, total: int) -> None:
    listener.get()(min(done / max(total, 1), 1))


def pieces(total: int, size: int) -> Iterator[slice]:
    """Cuts `total` rows, so that Ctrl-C and the bar get a turn between the pieces."""
    for first in range(0, total, size):
        report(first, total)
        yield slice(first, min(first + size, total))
