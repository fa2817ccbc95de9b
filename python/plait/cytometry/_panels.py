"""The panels of a map's picture. Each gathers events into pixels, so it never holds the events."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._extras import require
from plait._picture import MOST_IN_LEGEND, blurred, palette

SIDE = 720  # pixels of a panel. Few events are drawn as dots of 2, 3 or 4 pixels.

Pixels = NDArray[np.intp]
Extent = tuple[float, float, float, float]

_CROWDED = {4: 3, 3: 4, 2: 16}  # by a dot's width, the events in each at which it is made finer
_MOST_MARKED = 100


def _coarse(image: NDArray[Any], dot: int, combine: np.ufunc = np.add) -> NDArray[Any]:
    return np.asarray(combine.reduce(image.reshape(SIDE // dot, dot, -1, dot), axis=(1, 3)))


def dot_for(counts: NDArray[Any], least: int) -> int:
    """Returns the widest dot, from `least` pixels to 4, at which dots share few of the events whose
    `counts` by pixel are given."""
    dots = range(4, min(least, 4), -1)
    few = (n for n in dots if counts.sum() <= _CROWDED[n] * np.count_nonzero(_coarse(counts, n)))
    return next(few, min(least, 4))


def _show(axes: Any, image: NDArray[Any], extent: Extent, **style: Any) -> Any:
    return axes.imshow(image, origin="lower", extent=extent, interpolation="nearest", **style)


def _add_bar(axes: Any, shown: Any) -> Any:
    """A colour bar as tall as the panel."""
    return axes.figure.colorbar(shown, cax=axes.inset_axes((1.03, 0, 0.04, 1)))


class Density:
    """A pseudocolour plot: each event is a dot, coloured by the density of events around it."""

    def __init__(self) -> None:
        self._counts = np.zeros(SIDE * SIDE)

    def add(self, pixels: Pixels, values: NDArray[Any]) -> None:
        """Adds events in these `pixels`. Their `values` are not used."""
        self._counts += np.bincount(pixels, minlength=SIDE * SIDE)

    def draw(self, axes: Any, extent: Extent, dot: int) -> None:
        """Draws on matplotlib's `axes`, over `extent`, with dots that are `dot` pixels wide."""
        counts = _coarse(self._counts, dot)
        if counts.any():
            area = (extent[1] - extent[0]) * (extent[3] - extent[2]) / counts.size
            image = np.ma.masked_array(blurred(counts, len(counts) / 130) / area, counts == 0)
            most = np.percentile(image.compressed(), 99)
            # The darkest blue is left out, and the densest spots saturate.
            shown = _show(axes, image, extent, cmap="turbo", vmin=-0.06 * most, vmax=most)
            bar = _add_bar(axes, shown)
            bar.ax.set_ylim(bottom=0)
            bar.set_label("events per map cell")


class Expression:
    """Each event is a dot, coloured by a channel's mean around it."""

    def __init__(self) -> None:
        self._counts, self._sums = np.zeros((2, SIDE * SIDE))

    def add(self, pixels: Pixels, values: NDArray[Any]) -> None:
        """Adds events in these `pixels`, with the channel's `values`."""
        finite = np.isfinite(values)
        self._counts += np.bincount(pixels[finite], minlength=SIDE * SIDE)
        self._sums += np.bincount(pixels[finite], values[finite], SIDE * SIDE)

    def draw(self, axes: Any, extent: Extent, dot: int) -> None:
        """Draws on matplotlib's `axes`, over `extent`, with dots that are `dot` pixels wide."""
        counts = _coarse(self._counts, dot)
        if counts.any():
            means = blurred(_coarse(self._sums, dot), 1) / np.maximum(blurred(counts, 1), 1e-9)
            image = np.ma.masked_array(means, counts == 0)
            low, high = np.percentile(image.compressed(), [0.5, 99.5])
            _add_bar(axes, _show(axes, image, extent, cmap="viridis", vmin=low, vmax=high))


class Groups:
    """Each dot has the colour of one of its events, drawn at random, so no group hides another.

    Args:
        names: Those of the groups.
        marked: Whether each name is also written on the map.
    """

    def __init__(self, names: Sequence[str], marked: bool) -> None:
        self._names, self._marked = names, marked and len(names) <= _MOST_MARKED
        self._random = np.random.default_rng(0)
        self._winners = np.full(SIDE * SIDE, -1)  # a random rank, above 32 bits for the group
        self._sizes = np.zeros(len(names), np.int64)

    def count(self, values: NDArray[Any]) -> None:
        """Counts events for the legend, inside the frame or not, by their groups' `values`."""
        self._sizes += np.bincount(values[values >= 0], minlength=len(self._names))

    def add(self, pixels: Pixels, values: NDArray[Any]) -> None:
        """Adds events in these `pixels`, whose `values` are their groups, or -1 for none."""
        pixels, groups = pixels[values >= 0], values[values >= 0].astype(np.int64)
        ranks = self._random.integers(1 << 30, size=len(groups))
        np.maximum.at(self._winners, pixels, ranks << 32 | groups)

    def draw(self, axes: Any, extent: Extent, dot: int) -> None:
        """Draws on matplotlib's `axes`, over `extent`, with dots that are `dot` pixels wide."""
        winners = _coarse(self._winners, dot, np.maximum)
        if not (winners >= 0).any():
            return
        groups, colors = np.where(winners < 0, -1, winners & 0xFFFFFFFF), palette(len(self._names))
        _show(axes, np.dstack([colors[groups], groups >= 0]), extent)
        for group in np.unique(groups[groups >= 0]) if self._marked else []:
            self._mark(axes, groups == group, self._names[group], colors[group])
        if len(self._names) <= MOST_IN_LEGEND:
            patch = require("matplotlib.patches", "plot").Patch
            names = (
                name if len(name) <= 30 else f"{name[:12]}…{name[-17:]}" for name in self._names
            )
            legend = axes.legend(
                [patch(color=color) for color in colors[: len(self._names)]],
                [f" {name}: {size:,}" for name, size in zip(names, self._sizes, strict=True)],
                loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small",
                handlelength=0.8, handletextpad=0.1, ncols=math.ceil(len(self._names) / 20),
            )  # fmt: skip
            for text in legend.get_texts():
                text.set_parse_math(False)

    def _mark(self, axes: Any, dots: NDArray[Any], name: str, color: Any) -> None:
        """Writes a name beside the dot that is nearest to its group's median."""
        places = np.argwhere(dots)
        row, column = places[abs(places - np.median(places, axis=0)).sum(axis=1).argmin()]
        x, y = (column + 0.5) / len(dots), (row + 0.5) / len(dots)
        axes.annotate(
            name, (x, y), (7, 7), "axes fraction", "offset points", parse_math=False,
            ha="center", va="center", fontsize="small", weight="bold",
            bbox={"boxstyle": "round,pad=0.15", "fc": "white", "ec": color, "alpha": 0.85},
        )  # fmt: skip


Panel = Density | Expression | Groups
