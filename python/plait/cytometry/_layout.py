"""Where a map's landmarks lie: on their grid, by t-SNE, or as a file says."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._extras import require
from plait._files import AnyPath, kind_of, naming
from plait._knn import knn
from plait.io._table import read_table

Layout = AnyPath | NDArray[Any]

_MOST_PERPLEXITY = 30
_NUMBERING = ("landmark", "node", "id", "index")


def _numbers_rows(column: NDArray[Any]) -> bool:
    return any(np.array_equal(np.sort(column), np.arange(len(column)) + start) for start in (0, 1))


def _read_positions(path: Path) -> NDArray[Any]:
    """A table's positions. A column that numbers the landmarks, from 0 or 1, sets their order."""
    table = read_table(path)
    columns = dict(zip(table.names, table.values.T.astype(np.float64), strict=True))
    columns = {n.casefold(): cells for n, cells in columns.items() if not np.isnan(cells).all()}
    first, order = next(iter(columns), ""), np.arange(len(table.values))
    unnamed = first == "0" and "1" not in columns  # the row names of pandas or R
    index = next((name for name in _NUMBERING if name in columns), first if unnamed else "")
    if not index and len(columns) > 2 and first not in "xyz" and kind_of(path) != ".npy":
        index = first if _numbers_rows(columns[first]) else ""
    if index:
        if not _numbers_rows(columns[index]):
            raise ValueError(f"{path} must number each landmark once, from 0 or from 1")
        order = np.argsort(columns.pop(index))
    axes = list(columns)
    if {"x", "y"} <= columns.keys():
        axes = [axis for axis in "xyz" if axis in columns]
    elif len({axis[:-1] for axis in axes}) == 1:  # such as tSNE1 and tSNE2
        axes.sort()
    return np.array([columns[axis][order] for axis in axes]).T


def _to_unit_gaps(positions: NDArray[Any]) -> NDArray[Any]:
    """Scales positions so that the median distance to the nearest other one is 1."""
    positions = positions / (abs(positions).max() or 1)  # so that no square overflows
    gap = np.median(knn(positions, positions, 1, metric="euclidean", exclude_self=True).distances)
    if not gap > 1e-6:
        raise ValueError(
            "most landmarks share their position with another, to six digits; give each its own, "
            "and move the layout near 0"
        )
    return np.asarray(positions / gap)


def _given_positions(positions: NDArray[Any], count: int) -> NDArray[Any]:
    if positions.shape not in ((count, 2), (count, 3)):
        raise ValueError(
            f"a layout needs a row of 2 or 3 numbers for each of the {count} landmarks, got "
            f"{' x '.join(map(str, positions.shape))}"
        )
    for row in np.flatnonzero(~np.isfinite(positions).all(axis=1)):
        raise ValueError(f"the position of landmark {row} is missing, or not finite")
    return _to_unit_gaps(positions)


def checked_layout(layout: Layout, grid: tuple[int, ...]) -> str | NDArray[Any]:
    """Does all that needs no trained map, so that a fault shows before the long work.

    Args:
        layout: "grid", "tsne", a table's path, or positions.
        grid: The map's shape.

    Returns:
        One of those two words, or the scaled positions.
    """
    if isinstance(layout, str) and layout in ("grid", "tsne"):
        if layout == "tsne":
            require("sklearn.manifold", "sklearn")
        return layout
    if not isinstance(layout, str | os.PathLike):
        return _given_positions(np.array(layout, np.float64), math.prod(grid))
    path = Path(layout)
    if not path.exists():
        raise ValueError(f"--layout must be grid, tsne or a file of positions, got {path}")
    positions = _read_positions(path)
    with naming("--layout", path):
        return _given_positions(positions, math.prod(grid))


def _tsne(landmarks: NDArray[Any], axes: int, seed: int) -> NDArray[Any]:
    # Equal landmarks would repel one another for ever, and most gaps could be 0.
    rows, place_of = np.unique(landmarks.astype(np.float64), axis=0, return_inverse=True)
    if len(rows) < axes + 2:
        raise ValueError(f"t-SNE needs {axes + 2} different landmarks, got {len(rows)}")
    rows -= rows.mean(axis=0)
    tsne = require("sklearn.manifold", "sklearn").TSNE(
        axes,
        perplexity=min(_MOST_PERPLEXITY, (len(rows) - 1) / 3),
        init="pca" if rows.shape[1] >= axes else "random",
        random_state=seed % 2**32,
    )
    # One thread gives the same layout on any number of cores, and never waits for a busy one.
    with require("threadpoolctl", "sklearn").threadpool_limits(1):
        positions = tsne.fit_transform(rows / abs(rows).max()).astype(np.float64)
    return _to_unit_gaps(positions - positions.min(axis=0))[place_of.ravel()]


def positions_of(
    layout: Layout, landmarks: NDArray[Any], grid: tuple[int, ...], seed: int
) -> NDArray[Any]:
    """Lays out a map.

    Args:
        layout: "grid", "tsne", a table's path, or positions.
        landmarks: The map's, [G, D].
        grid: Its shape.
        seed: That of t-SNE.

    Returns:
        The landmarks' positions, [G, 2 or 3] in their type, with a median gap of 1.
    """
    if math.prod(grid) != len(landmarks):
        raise ValueError(f"the model's {len(landmarks)} landmarks do not fill its grid")
    positions = checked_layout(layout, grid)
    if isinstance(positions, str):
        if positions == "tsne":
            positions = _tsne(landmarks, len(grid), seed)
        else:
            positions = np.stack(np.unravel_index(range(len(landmarks)), grid, order="F"), axis=1)
    return positions.astype(landmarks.dtype)
