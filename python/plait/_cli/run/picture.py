"""The picture of `plait run`: each scan's labels, from above."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._extras import require
from plait._picture import MOST_IN_LEGEND, palette

MOST_PANELS = 16


def draw_labels(
    figure: Any,
    panel: tuple[int, int],
    points: NDArray[Any],
    labels: NDArray[Any],
    names: Sequence[str],
    title: str,
) -> None:
    """Draws one scan. Each pixel has the colour of the highest point under it.

    Args:
        figure: A matplotlib figure of the size for one scan. It grows to hold them all.
        panel: The scan's number from 0, and the number of scans.
        points: The scan's [N, 3] coordinates.
        labels: Each point's class, or -1.
        names: The classes' names, which the legend shows.
        title: The text above the scan.
    """
    number, panels = panel
    columns = math.ceil(math.sqrt(panels))
    rows, colors = math.ceil(panels / columns), palette(len(names))[: len(names)]
    if number == 0:
        figure.set_size_inches(figure.get_size_inches() * (columns, rows) / math.sqrt(columns))
        patch = require("matplotlib.patches", "plot").Patch
        shown = [patch(color=color) for color in colors[:MOST_IN_LEGEND]]
        legend = figure.legend(shown, ["-"] * len(shown), loc="outside right center")
        for text, name in zip(legend.get_texts(), names, strict=False):
            text.set(text=name, parse_math=False)  # a legend would hide a name that begins with _
    axes = figure.add_subplot(rows, columns, number + 1, xlabel="x", ylabel="y")
    axes.set_title(title, parse_math=False)

    kept = np.flatnonzero((labels >= 0) & np.isfinite(points).all(axis=1))
    if len(kept) == 0:
        return
    places = points[kept, :2].astype(np.float64)
    low = places.min(axis=0)
    pixel = (places.max(axis=0) - low).max() / min(800, math.isqrt(len(kept))) or 1.0
    x, y = ((places - low) // pixel).astype(np.intp).T
    by_height = np.argsort(points[kept, 2])
    highest = np.full((y.max() + 1, x.max() + 1), -1)
    np.maximum.at(highest, (y[by_height], x[by_height]), np.arange(len(kept)))
    image = np.dstack([colors[labels[kept[by_height[highest]]]], highest >= 0])
    high = low + np.array(highest.shape[::-1]) * pixel
    extent = low[0], high[0], low[1], high[1]
    axes.imshow(image, origin="lower", extent=extent, interpolation="nearest")
