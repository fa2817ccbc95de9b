"""Self-organising maps, their metaclusters, and the EmbedSOM projection.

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
    """A self-organising map, as `train_som` gives it.

    Attributes:
        landmarks: [G, D], in the points' space.
        layout: [G, 2 or 3]: each landmark's grid position from 0, with the first axis fastest.
    """

    landmarks: Any
    layout: Any


def default_radii(shape: Sequence[int], epochs: int) -> list[float]:
    """Returns the default radius of each epoch, for callers that train one epoch at a time."""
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
    """Trains a self-organising map by the batch rule, skipping rows that are not finite.

    Args:
        points: [N, D], float32 or float64.
        shape: The number of landmarks along each of the map's 2 or 3 axes.
        epochs: The number of passes over the points.
        radii: The neighbourhood's radius in each epoch. It overrides `epochs`.
        init: The landmarks to start from, [G, D]. By default they are rows that `seed` picks.
        seed: Picks the starting rows, which are the same on every device.
        device: A GPU, such as "cuda", that works on host arrays a chunk at a time. By default the
            work runs where the points are.
        validate: Whether to run the checks that read the data, which wait for a GPU.

    Returns:
        The landmarks and their layout.

    Examples:
        >>> import numpy as np, plait
        >>> points = np.random.default_rng(0).random((200, 5))
        >>> landmarks, layout = plait.train_som(points, (4, 4))
        >>> landmarks.shape, layout.shape
        ((16, 5), (16, 2))
    """
    worker = device_index("train_som", device)
    return Som(
        *_core.train_som(
            points,
            shape=shape,
            epochs=epochs,
            radii=radii,
            init=init,
            seed=seed,
            device=worker,
            validate=bool(validate),
        )
    )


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
    """Places each point in a layout, by a fit to its nearest landmarks.

    Args:
        points: [N, D], float32 or float64.
        landmarks: [G, D], such as those of `train_som`.
        layout: The landmarks' positions, [G, 2 or 3].
        k: The number of landmarks that place a point. It defaults to 1 + sqrt(G), is lowered to G,
            and must be at least the layout's dimensions plus 2.
        boost: A higher value favours the nearest landmarks.
        adjust: A higher value discounts pairs of landmarks that lie far apart in the layout.
        device: A GPU, such as "cuda", that works on host arrays a chunk at a time. By default the
            work runs where the points are.
        validate: Whether to run the checks that read the data, which wait for a GPU.

    Returns:
        The positions, [N, 2 or 3]. A point that is not finite gets NaN.

    Examples:
        >>> import numpy as np, plait
        >>> points = np.random.default_rng(0).random((200, 5))
        >>> landmarks, layout = plait.train_som(points, (4, 4))
        >>> plait.embedsom(points, landmarks, layout).shape
        (200, 2)
    """
    worker = device_index("embedsom", device)
    return _core.embedsom(
        points,
        landmarks,
        layout,
        k=k,
        boost=boost,
        adjust=adjust,
        device=worker,
        validate=bool(validate),
    )


def metacluster(landmarks: Array, n: int) -> Array:
    """Groups a map's landmarks into populations, by average linkage on their Euclidean distances.

    Of pairs of clusters that are equally near, the one with the lowest landmarks merges first. The
    work is done on the host in float64, so landmarks on a GPU are copied there, which waits.

    Args:
        landmarks: [G, D], float32 or float64, with G at most 16,384.
        n: The number of clusters, from 1 to G.

    Returns:
        Each landmark's cluster, int64 [G]. Clusters are numbered from 0, in the order of their
        lowest landmarks.

    Examples:
        >>> import numpy as np, plait
        >>> plait.metacluster(np.array([[9.0], [0.0], [8.0], [1.0]]), 2).tolist()
        [0, 1, 0, 1]
    """
    return _core.metacluster(landmarks, n=n)
