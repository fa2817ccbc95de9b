"""Self-organizing maps and EmbedSOM over Dask arrays.

Each worker sums and projects its own points, so only the map travels between them.
"""

import math
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

import plait
from plait import _core
from plait._arguments import integers, reals
from plait._embedsom import Som, default_radii
from plait.dask._graph import Graph, Host, chunk_keys, no_rows, rows


def _finite_rows(points: Host) -> Host:
    return np.flatnonzero(np.isfinite(points).all(axis=1))


def _count(points: Host) -> int:
    return len(_finite_rows(points))


def _pick(points: Host, *, ranks: Host) -> Host:
    return points[_finite_rows(points)[ranks]]


def _starting_rows(points: da.Array, count: int, seed: int) -> Host:
    """The rows that `plait.train_som` picks: it draws by rank among the finite ones."""
    chunks = chunk_keys(points)
    graph = Graph("train_som", [points])
    firsts = np.cumsum([0, *graph.compute([graph.add(_count, chunk) for chunk in chunks])])
    ranks = np.array(_core.som_starting_ranks(available=int(firsts[-1]), count=count, seed=seed))
    holders = np.searchsorted(firsts, ranks, side="right") - 1

    graph = Graph("train_som", [points], ranks)
    picks = [
        graph.add(_pick, chunks[holder], ranks=ranks[holders == holder] - firsts[holder])
        for holder in np.unique(holders)
    ]
    start = np.empty((count, points.shape[1]), points.dtype)
    start[np.argsort(holders, kind="stable")] = np.vstack(graph.compute(picks))
    return start


def _totals(points: Host, landmarks: Host) -> Any:
    return _core.som_totals(points, landmarks)


def train_som(
    points: Any,
    shape: Sequence[int] = (10, 10),
    *,
    epochs: int = 10,
    radii: Sequence[float] | Host | None = None,
    init: Any = None,
    seed: int = 0,
) -> Som:
    """Runs `plait.train_som` over chunks, from the same starting rows. It computes at once.

    Args:
        points: [N, D], as a Dask or NumPy array. Each epoch evaluates it again, so persist one that
            is costly to make.
        shape: The number of landmarks along each of the map's 2 or 3 axes.
        epochs: The number of passes over the points.
        radii: The neighbourhood's radius in each epoch. It overrides `epochs`.
        init: The landmarks to start from, [G, D]. By default they are rows that `seed` picks.
        seed: Picks the starting rows, which are the same on every device.

    Returns:
        The landmarks and their layout, as NumPy arrays.
    """
    points = rows("train_som", "points", points)
    _core.som_first_radius(shape)  # checks the shape
    nothing = no_rows(points)
    one_landmark = np.zeros((1, points.shape[1]), points.dtype)
    plait.train_som(nothing, (1, 1), epochs=epochs, radii=radii, init=one_landmark, seed=seed)
    if radii is None:
        radii = default_radii(shape, epochs)
    if init is None:
        init = _starting_rows(points, math.prod(integers(shape)), seed)
    landmarks, layout = plait.train_som(nothing, shape, epochs=0, init=np.asarray(init))

    for radius in reals(radii):
        graph = Graph("train_som", [points], landmarks)
        shared = graph.share(landmarks)
        parts = [graph.add(_totals, chunk, shared) for chunk in chunk_keys(points)]
        (totals,) = graph.compute([graph.fold(sum, parts)])
        landmarks = _core.som_move(landmarks, totals, shape=shape, radius=radius)
    return Som(landmarks, layout)


def embedsom(
    points: Any,
    landmarks: Any,
    layout: Any,
    *,
    k: int | None = None,
    boost: float = math.exp(-1),
    adjust: float = 1.0,
) -> da.Array:
    """Runs `plait.embedsom` on each chunk.

    Args:
        points: [N, D], as a Dask or NumPy array.
        landmarks: [G, D], such as those of `train_som`.
        layout: The landmarks' positions, [G, 2 or 3].
        k: The number of landmarks that place a point. It defaults to 1 + sqrt(G), is lowered to G,
            and must be at least the layout's dimensions plus 2.
        boost: A higher value favours the nearest landmarks.
        adjust: A higher value discounts pairs of landmarks that lie far apart in the layout.

    Returns:
        The positions, as a lazy [N, 2 or 3] array that is chunked like the points.
    """
    points = rows("embedsom", "points", points)
    landmarks, layout = np.array(landmarks), np.array(layout)  # safe from later changes
    settings: dict[str, Any] = {"k": k, "boost": boost, "adjust": adjust}
    like = plait.embedsom(no_rows(points), landmarks, layout, **settings)
    graph = Graph("embedsom", [points], landmarks, layout, settings)
    som = graph.share(landmarks), graph.share(layout)
    positions = [graph.add(plait.embedsom, chunk, *som, **settings) for chunk in chunk_keys(points)]
    return graph.array("positions", positions, points.chunks[0], like)
