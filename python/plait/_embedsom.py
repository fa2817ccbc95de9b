"""Self-organising maps and the EmbedSOM projection.

Points are [N, D], float32 or float64. Results are arrays of their type and library, on their
device. With `device="cuda"` or `"cuda:1"`, that GPU works on host arrays a chunk at a time, so they
need not fit its memory. Any other `device` must be the points' own. `validate=False` skips the
checks that read the data.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

from plait import _core
from plait._device_names import device_index

Array = TypeVar("Array")


class Som(NamedTuple):
    landmarks: Any
    layout: Any


def default_radii(shape: Sequence[int], epochs: int) -> list[float]:
    """Those of `train_som`, for callers that run an epoch at a time."""
    widest = _core.som_first_radius(shape)
    return [widest * (1 - epoch / max(epochs - 1, 1)) for epoch in range(epochs)]


def train_som(
    points: Any,
    shape: Sequence[int] = (10, 10),
    *,
    epochs: int = 10,
    radii: Sequence[float] | NDArray[Any] | None = None,
    init: Any = None,
    seed: int = 0,
    device: Any = None,
    validate: bool = True,
) -> Som:
    """Trains a map of 2 or 3 axes by the batch rule, skipping rows that are not finite.

    Returns `landmarks`, [G, D], and their `layout`: grid positions from 0, with shape[0] fastest.
    `radii` has one value for each epoch and overrides `epochs`. Training starts from `init`,
    [G, D], or else from rows that `seed` picks, the same on every device.
    """
    worker = device_index("train_som", device)
    return Som(*_core.train_som(points, shape, epochs, radii, init, seed, worker, bool(validate)))


def embedsom(
    points: Array,
    landmarks: Any,
    layout: Any,
    *,
    k: int | None = None,
    boost: float = math.exp(-1),
    adjust: float = 1.0,
    device: Any = None,
    validate: bool = True,
) -> Array:
    """Each point's position in `layout`, [G, 2 or 3], fitted to its k nearest `landmarks`, [G, D].

    `k` defaults to 1 + sqrt(G), is lowered to G, and must be at least the layout's dimensions plus
    2. A higher `boost` favours the nearest landmarks, and a higher `adjust` discounts pairs that
    lie far apart in the layout. A point that is not finite gets NaN.
    """
    worker = device_index("embedsom", device)
    positions: Array = _core.embedsom(
        points, landmarks, layout, k, boost, adjust, worker, bool(validate)
    )
    return positions
