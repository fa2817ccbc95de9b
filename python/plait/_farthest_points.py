"""Farthest-point sampling."""

from typing import Any, NamedTuple

from plait import _core
from plait._arguments import checked, integers


class FarthestPoints(NamedTuple):
    """The rows that `farthest_points` picked, in picking order, cloud after cloud.

    Attributes:
        indices: int64 row numbers, counted from the start of all the points. A cloud that runs out
            of finite rows is padded with -1.
        distances: Each row's least squared distance to the earlier picks. It is inf for the first
            pick and for padding.
    """

    indices: Any
    distances: Any


def farthest_points(
    points: Any, count: Any, *, start: Any = 0, batch_dims: Any = None
) -> FarthestPoints:
    """Picks `start`, and then each time the finite row that is farthest from all picked so far.

    The lower index wins a tie, and no row is picked twice. Every device gives the same bits.

    Args:
        points: [N, D], of any floating type.
        count: The number of rows to pick: one number, or one for each cloud.
        start: The first pick, counted within its cloud: one number, or one for each cloud. If that
            row is not finite, the cloud's first finite row takes its place.
        batch_dims: The B + 1 row boundaries of B clouds, or None for one cloud.

    Returns:
        The indices and distances of the picks.

    Examples:
        >>> import numpy as np, plait
        >>> indices, distances = plait.farthest_points(np.array([[0.0], [1], [9], [5]]), 3)
        >>> indices.tolist(), distances.tolist()
        ([0, 2, 3], [inf, 81.0, 16.0])
    """
    return FarthestPoints(
        *_core.farthest_points(
            points,
            count=checked("farthest_points: count", integers, count),
            start=checked("farthest_points: start", integers, start),
            batch_dims=batch_dims,
        )
    )
