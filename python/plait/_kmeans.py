"""k-means clustering on the exact search."""

from typing import Any, NamedTuple

from plait import _core
from plait._device_names import device_index


class KMeans(NamedTuple):
    """A clustering, as `kmeans` gives it. The labels and the inertia belong to these centres.

    Attributes:
        centers: [k, D], of the points' type.
        labels: [N], int64: each row's nearest centre, or -1 if none is at a finite distance.
        inertia: The sum of the labelled rows' squared distances to their centres.
    """

    centers: Any
    labels: Any
    inertia: float


def kmeans(
    points: Any,
    k: int,
    *,
    iterations: int = 100,
    init: Any = None,
    seed: int = 0,
    device: Any = None,
) -> KMeans:
    """Clusters the finite rows by Lloyd's rule, until no label changes.

    Args:
        points: [N, D], float32 or float64.
        k: The number of centres.
        iterations: The most times that the centres move.
        init: The centres to start from, [k, D]. By default greedy k-means++ picks them.
        seed: Picks the starting centres, which are the same on every device.
        device: A GPU, such as "cuda", that works on host arrays a chunk at a time. By default the
            work runs where the points are.

    Returns:
        The centres, labels and inertia.

    Examples:
        >>> import numpy as np, plait
        >>> points = np.array([[0.0], [2], [10], [14]])
        >>> centers, labels, inertia = plait.kmeans(points, 2, init=points[:2])
        >>> centers.tolist(), labels.tolist(), inertia
        ([[1.0], [12.0]], [0, 0, 1, 1], 10.0)
    """
    worker = device_index("kmeans", device)
    return KMeans(
        *_core.kmeans(points, k=k, iterations=iterations, init=init, seed=seed, device=worker)
    )
