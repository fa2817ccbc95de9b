"""The result of reading points, and a way to gather it in pieces."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait.io._columns import Columns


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
