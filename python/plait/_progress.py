"""Progress reports of long work. The command line listens to them, and draws a bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

listener: ContextVar[Callable[[float], None]] = ContextVar("listener", default=lambda _: None)


def report(done: int, total: int) -> None:
    listener.get()(min(done / max(total, 1), 1))


@contextmanager
def part(place: int, count: int) -> Iterator[None]:
    """Makes the block's reports those of part `place`, from 0, of `count` equal parts."""
    outer = listener.get()
    token = listener.set(lambda share: outer((place + share) / count))
    try:
        yield
    finally:
        listener.reset(token)


def pieces(total: int, size: int) -> Iterator[slice]:
    """Cuts `total` rows, so that Ctrl-C and the bar get a turn between the pieces."""
    for first in range(0, total, size):
        report(first, total)
        yield slice(first, min(first + size, total))
