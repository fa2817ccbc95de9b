"""The ranges that the page's axes and colours span, and the density of the map."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plait._picture import blurred

_DENSITY_CELLS = 256
_DENSITY_BLUR = 2.5  # the standard deviation of the Gaussian, in cells


def central_range(values: NDArray[Any], tail: float, cover: ArrayLike = ()) -> list[float]:
    """The range of `values` less `tail` percent at each end, widened to hold `cover`.

    NaN does not count, and the range is never empty.
    """
    known = values[~np.isnan(values)].astype(np.float64)
    if not len(known):
        return [0.0, 1.0]
    ends = np.append(np.percentile(known, [tail, 100 - tail]), cover)
    if np.nanmin(ends) == np.nanmax(ends):  # as when few events have the marker at all
        ends = known
    low, high = float(np.nanmin(ends)), float(np.nanmax(ends))
    margin = 0 if low < high else max(abs(low), 1) / 2
    return [low - margin, high + margin]


def _near_range(places: NDArray[Any]) -> list[float]:
    """The range of all places but those that lie far out."""
    low, high = central_range(places, 0.5)
    reach = (high - low) / 2
    near = (places >= np.float64(low - reach)) & (places <= np.float64(high + reach))
    return central_range(places[near], 0)


def opening_frame(positions: NDArray[Any]) -> NDArray[np.float64]:
    """The square that the map shows at first, as the ranges of x and y."""
    ranges = np.array([_near_range(places) for places in positions.T])
    return np.asarray(
        ranges.mean(axis=1)[:, None] + np.diff(ranges).max() * np.array([-0.52, 0.52])
    )


def density(positions: NDArray[Any], frame: NDArray[Any]) -> NDArray[Any]:
    """The root of the density around each event: 1 at the 99th percentile, and 0 off the frame."""
    low, high = frame.T
    places = (positions - low) / (high - low) * _DENSITY_CELLS
    inside = ((places >= 0) & (places < _DENSITY_CELLS)).all(axis=1)
    x, y = places[inside].astype(np.intp).T
    counts = np.zeros((_DENSITY_CELLS, _DENSITY_CELLS))
    np.add.at(counts, (x, y), 1)
    around = blurred(counts, _DENSITY_BLUR)[x, y]
    shares = np.zeros(len(positions))
    if len(around):
        shares[inside] = np.sqrt(around / np.percentile(around, 99))
    return shares
