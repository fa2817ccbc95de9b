"""The result of reading points, and what the readers of its formats share."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._progress import pieces
from plait.io._columns import Columns, expect_count

_PADDING = np.frombuffer(b"\0\t\n\r \x1a", np.uint8)


class PointCloud(NamedTuple):
    """The points of a file, and what else it says of each.

    Attributes:
        points: The [N, 3] coordinates, with non-finite rows kept.
        fields: An [N] array for each other column, by its name or else by its number from 0.
    """

    points: NDArray[Any]
    fields: dict[str, NDArray[Any]]


class GrowingCloud:
    """Gathers float64 points piece by piece, in place, so that no declared count is trusted."""

    def __init__(self) -> None:
        self._points = bytearray()
        self._fields: list[tuple[int, Columns]] = []

    def add(self, points: NDArray[np.float64], fields: Columns) -> None:
        """Appends a piece.

        Args:
            points: Its [n, 3] coordinates.
            fields: Its [n] arrays, which are copied. One that other pieces lack is NaN there.
        """
        self._points += points.tobytes()
        self._fields.append((len(points), {name: np.array(v) for name, v in fields.items()}))

    def finish(self) -> PointCloud:
        """Returns the pieces as one cloud."""
        fields = {}
        for name in dict.fromkeys(name for _, piece in self._fields for name in piece):
            parts = [
                piece.pop(name) if name in piece else np.full(length, np.nan)
                for length, piece in self._fields
            ]
            fields[name] = np.concatenate(parts)
        return PointCloud(np.frombuffer(self._points, np.float64).reshape(-1, 3), fields)


def is_padding(data: NDArray[np.uint8]) -> bool:
    """Returns whether the bytes `data` are all zeros or white space, with which writers pad."""
    return all(np.isin(data[piece], _PADDING).all() for piece in pieces(len(data), 1 << 20))


def expect_one_array(path: Path) -> None:
    """Refuses the valid .npy file `path` if more follows its array, as after a second np.save."""
    array = np.load(path, "r")
    if not is_padding(np.memmap(path, np.uint8, "r")[array.offset + array.nbytes :]):
        raise ValueError(
            f"the header declares the shape {list(array.shape)}, but the file holds more; "
            "if several arrays were saved in turn, join them and save once"
        )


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
