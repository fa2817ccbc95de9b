"""Holds the counts in a file's header against what the file has."""

import numpy as np
from numpy.typing import NDArray

from plait._progress import pieces

_PADDING = np.frombuffer(b"\0\t\n\r \x1a", np.uint8)


def expect_count(declared: int, found: int, what: str = "points") -> None:
    """Refuses a file in which `found` of `what` are not the `declared` ones."""
    if found != declared:
        raise ValueError(f"the header declares {declared} {what}, but the file holds {found}")


def is_padding(data: NDArray[np.uint8]) -> bool:
    """Returns whether the bytes `data` are all zeros or white space, with which writers pad."""
    return all(np.isin(data[piece], _PADDING).all() for piece in pieces(len(data), 1 << 20))


def count_records(declared: int, body: NDArray[np.uint8], width: int) -> int:
    """Holds a header's count of points against the bytes that follow it.

    Args:
        declared: The header's count. A writer that was stopped early leaves 0 there.
        body: The bytes from the first point to the end of the space for points.
        width: The bytes of one point.

    Returns:
        How many points to read.

    Raises:
        ValueError: If points are missing, or if the count would leave some out.
    """
    held = len(body) // width
    if held > declared and is_padding(body[declared * width :]):
        return declared
    if declared or len(body) % width:
        expect_count(declared, held)
    return held
