"""Voxelization over Dask arrays, by a sample sort of the cells.

Each chunk is voxelized alone, so however many points share a cell, a chunk sends one row for it.
Samples of the chunks' cells cut the sorted order into as many ranges as there are chunks. Each
range merges its pieces of all the chunks, and tells each chunk where its cells went.
"""

import copy
import math
from operator import getitem
from typing import Any, Literal, NamedTuple

import numpy as np

import plait
from plait._coordinates import Reals, Voxels
from plait.dask._graph import Graph, Host, chunk_keys, first_rows, no_rows, rows

Reduce = Literal["mean", "sum", "max", "first"]
_PARTIAL = {"mean": "sum", "sum": "sum", "max": "max", "first": "first"}


class Cells(NamedTuple):
    """A list of sorted, distinct cells. For a mean or a sum, the features are sums in float64."""

    coordinates: Host
    counts: Host
    features: Any


def _local(
    points: Host, features: Any = None, *, first: int, reduce: Any, **grid: Any
) -> tuple[Cells, Host]:
    """A chunk's cells, and each point's place among them."""
    if features is not None and reduce == "sum":
        features = features.astype(np.float64, copy=False)
    try:
        voxels = plait.voxelize(points, features=features, reduce=reduce, **grid)
    except ValueError as error:
        raise ValueError(f"{error} (in the chunk that starts at row {first})") from None
    return Cells(voxels.coordinates, voxels.counts, voxels.features), voxels.inverse


def _sample(cells: Cells, *, ranges: int) -> tuple[Host, Host]:
    """The first cell of each of some equal runs, and the runs' lengths."""
    bounds = np.unique(np.arange(ranges + 1) * len(cells.coordinates) // ranges)
    return cells.coordinates[bounds[:-1]], np.diff(bounds)


def _splitters(samples: list[tuple[Host, Host]]) -> Host:
    """The cell at which each range starts. A range gets at most about twice its share."""
    cells, weights = (np.concatenate(parts) for parts in zip(*samples, strict=True))
    if not len(cells):
        return np.zeros((len(samples), cells.shape[1]), cells.dtype)
    order = plait.arg_sort_coordinates(cells)
    shares = np.arange(len(samples)) * (weights.sum() / len(samples))
    starts: Host = cells[order[np.searchsorted(np.cumsum(weights[order]), shares)]]
    return starts


def _as_records(coordinates: Host) -> Host:
    """One item for each row, which NumPy compares lexicographically."""
    fields = [(f"axis{axis}", coordinates.dtype) for axis in range(coordinates.shape[1])]
    return np.ascontiguousarray(coordinates).view(fields).ravel()


def _piece(cells: Cells, splitters: Host, number: int) -> Cells:
    ends = _as_records(splitters[number : number + 2])
    begin, end, *_ = [*np.searchsorted(_as_records(cells.coordinates), ends), None, None]
    # Copies, so that a piece does not keep its whole chunk in memory.
    features = None if cells.features is None else cells.features[begin:end].copy()
    return Cells(cells.coordinates[begin:end].copy(), cells.counts[begin:end].copy(), features)


def _merge(pieces: list[Cells], *, reduce: Any) -> tuple[Cells, list[Host]]:
    """A range's cells, and the place among them of each piece's."""
    coordinates = np.concatenate([piece.coordinates for piece in pieces])
    counts = np.concatenate([piece.counts for piece in pieces])
    features = None if pieces[0].features is None else np.concatenate([p.features for p in pieces])
    merged = plait.voxelize(coordinates, 1, features=features, reduce=reduce)
    totals = np.zeros_like(merged.counts)
    np.add.at(totals, merged.inverse, counts)
    places = np.split(merged.inverse, np.cumsum([len(piece.counts) for piece in pieces])[:-1])
    return Cells(merged.coordinates, totals, merged.features), places


def _size(cells: Cells) -> int:
    return len(cells.counts)


def _first_cells(sizes: list[int]) -> Host:
    return np.cumsum([0, *sizes[:-1]])


def _reply(places: list[Host], firsts: Host, number: int, chunk: int) -> Any:
    return places[chunk] + firsts[number]


def _renumber(inverse: Host, replies: list[Host]) -> Host:
    numbers: Host = np.concatenate([*replies, [-1]])
    return numbers[inverse]  # -1 finds the last entry


def _finish(cells: Cells, *, mean: bool, dtype: np.dtype[Any]) -> Any:
    features = cells.features / cells.counts[:, None] if mean else cells.features
    with np.errstate(over="ignore"):
        return features.astype(dtype, copy=False)


def voxelize(
    points: Any,
    voxel_size: Reals,
    *,
    features: Any = None,
    origin: Reals | None = None,
    crop: tuple[Reals, Reals] | None = None,
    reduce: Reduce = "mean",
) -> Voxels:
    """Runs `plait.voxelize` over the chunks of one cloud, with the same cells and counts.

    Args:
        points: [N, D], as a Dask or NumPy array.
        voxel_size: A cell's edge, for all axes or for each.
        features: [N, C], to be reduced over each voxel's points.
        origin: The corner of cell 0. It defaults to 0.
        crop: `(low, high)`, to keep only the points with `low <= p < high`.
        reduce: How a voxel's features are combined.

    Returns:
        Lazy arrays. `inverse` is chunked like the points, and the others have as many chunks, of
        unknown sizes.

    Examples:
        >>> import dask.array as da, numpy as np, plait.dask
        >>> points = da.from_array(np.array([[0.2], [1.5], [0.7], [3.1]]), chunks=(2, 1))
        >>> voxels = plait.dask.voxelize(points, 1.0)
        >>> voxels.coordinates.compute().tolist(), voxels.counts.compute().tolist()
        ([[0], [1], [3]], [2, 1, 1])
    """
    points = rows("voxelize", "points", points)
    arrays = [points]
    if features is not None:
        features = rows("voxelize", "features", features)
        if len(features) != len(points):
            raise ValueError(
                f"voxelize: features must have a row for each of the {len(points)} points, "
                f"got shape {features.shape}"
            )
        arrays.append(features.rechunk({0: points.chunks[0]}))
    if not isinstance(reduce, str) or reduce not in _PARTIAL:
        raise ValueError(f"voxelize: reduce must be one of {', '.join(_PARTIAL)}, got {reduce!r}")
    grid: dict[str, Any] = {"voxel_size": voxel_size, "origin": origin, "crop": crop}
    no_features = None if features is None else no_rows(features)
    like = plait.voxelize(no_rows(points), features=no_features, reduce=reduce, **grid)

    grid = copy.deepcopy(grid)  # the caller may change them before the result is computed
    graph = Graph("voxelize", arrays, grid, reduce)
    numbers = range(points.numblocks[0])
    local = [
        graph.add(_local, *chunks, first=first, reduce=_PARTIAL[reduce], **grid)
        for first, *chunks in zip(first_rows(points), *map(chunk_keys, arrays), strict=True)
    ]
    chunks, inverses = ([graph.add(getitem, pair, half) for pair in local] for half in (0, 1))
    splitters = graph.add(_splitters, [graph.add(_sample, c, ranges=len(numbers)) for c in chunks])
    merged = [
        graph.add(
            _merge, [graph.add(_piece, c, splitters, j) for c in chunks], reduce=_PARTIAL[reduce]
        )
        for j in numbers
    ]
    ranges, places = ([graph.add(getitem, pair, half) for pair in merged] for half in (0, 1))

    firsts = graph.add(_first_cells, [graph.add(_size, cells) for cells in ranges])
    inverse = [
        graph.add(_renumber, own, [graph.add(_reply, places[j], firsts, j, i) for j in numbers])
        for i, own in enumerate(inverses)
    ]
    coordinates, counts = ([graph.add(getitem, c, field) for c in ranges] for field in (0, 1))
    unknown = [math.nan] * len(numbers)
    if features is not None:
        finished = [
            graph.add(_finish, c, mean=reduce == "mean", dtype=features.dtype) for c in ranges
        ]
        features = graph.array("features", finished, unknown, like.features)
    return Voxels(
        graph.array("coordinates", coordinates, unknown, like.coordinates),
        features,
        graph.array("inverse", inverse, points.chunks[0], like.inverse),
        graph.array("counts", counts, unknown, like.counts),
        None,
    )
