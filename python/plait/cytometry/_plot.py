"""Pictures of a map's first two axes, with a panel for each way to colour its events."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._extras import require
from plait.cytometry._channels import one_line
from plait.cytometry._panels import SIDE, Density, Expression, Groups, Panel, dot_for


class MapPicture:
    """Panels that show the same square frame.

    Args:
        framed: Positions that the frame holds with a margin, such as the landmarks'.
        panels: Each panel, after its heading.

    Attributes:
        outside: How many events had a position outside the frame.
    """

    def __init__(self, framed: NDArray[Any], panels: Sequence[tuple[str, Panel]]) -> None:
        low, high = framed[:, :2].min(axis=0), framed[:, :2].max(axis=0)
        self._side = 2 + 1.12 * float((high - low).max())
        self._low = (low + high - self._side) / 2
        self._panels = panels
        self._counts = np.zeros(SIDE * SIDE, np.int64)
        self.outside = 0

    def add(self, positions: NDArray[Any], colors: Sequence[NDArray[Any]]) -> None:
        """Adds events at `positions`, with an array of `colors` for each panel."""
        places = (positions[:, :2] - self._low) * (SIDE / self._side)
        inside = ((places >= 0) & (places < SIDE)).all(axis=1)
        x, y = places[inside].astype(np.intp).T
        pixels = y * SIDE + x
        self._counts += np.bincount(pixels, minlength=SIDE * SIDE)
        self.outside += int(np.count_nonzero(~np.isnan(places).any(axis=1))) - len(x)
        for (_, panel), values in zip(self._panels, colors, strict=True):
            panel.add(pixels, values[inside])
            if isinstance(panel, Groups):
                panel.count(values)

    def draw(self, figure: Any, title: str) -> None:
        """Draws on the matplotlib `figure`, under `title`, and gives the figure its size."""
        columns = (
            len(self._panels) if len(self._panels) <= 3 else math.ceil(len(self._panels) ** 0.5)
        )
        rows = math.ceil(len(self._panels) / columns)
        inches = max(7.2 / math.sqrt(columns), 4)
        figure.set_size_inches((inches + 1) * columns, (inches + 0.1) * rows + 0.4)
        # A dot has at least one pixel of the picture, or events would be left out of it.
        dot = dot_for(self._counts, math.ceil(SIDE / (0.8 * inches * figure.dpi)))
        left, bottom = map(float, self._low)
        extent = (left, left + self._side, bottom, bottom + self._side)
        for place, (heading, panel) in enumerate(self._panels):
            axes = figure.add_subplot(rows, columns, place + 1, aspect="equal")
            panel.draw(axes, extent, dot)
            axes.set(xlim=extent[:2], ylim=extent[2:])
            axes.set_xlabel("EmbedSOM 1" if place + columns >= len(self._panels) else "")
            axes.set_ylabel("" if place % columns else "EmbedSOM 2")
            axes.set_title(one_line(heading), parse_math=False)
        notes = [one_line(title), f"{self.outside:,} outside the frame" if self.outside else ""]
        figure.suptitle(", ".join(filter(None, notes)), parse_math=False)


def plot_map(
    positions: NDArray[Any], colors: Mapping[str, Any] | None = None, *, title: str = ""
) -> Any:
    """Draws events on a map. It needs matplotlib.

    The frame leaves out events that lie far from all others, and the title says how many.

    Args:
        positions: Their places, [N, 2 or 3], of which the first two axes are drawn.
        colors: A panel for each heading. Real numbers, [N], give a colour scale. Integers or
            words, [N], name groups such as clusters or files. None gives the density of events,
            which is the only panel by default.
        title: What stands above the panels.

    Returns:
        A matplotlib figure, which its method `savefig` writes to a file.
    """
    positions = np.asarray(positions, np.float64)
    if positions.shape[1:] not in ((2,), (3,)):
        raise ValueError(f"plot_map: positions must be [N, 2 or 3], got {list(positions.shape)}")
    panels: list[tuple[str, Panel]] = []
    arrays = []
    for heading, given in (colors or {"density": None}).items():
        values = np.asarray(positions[:, 0] if given is None else given)
        if values.shape != (len(positions),):
            raise ValueError(
                f"plot_map: {heading!r} must have a value for each of the {len(positions)} events, "
                f"got {list(values.shape)}"
            )
        if values.dtype.kind == "f":
            panels.append((heading, Density() if given is None else Expression()))
        else:
            names, places = np.unique(values, return_inverse=True)
            marked = values.dtype.kind in "iu"
            panels.append((heading, Groups([one_line(str(name)) for name in names], marked)))
            values = places
        arrays.append(values)
    finite = positions[np.isfinite(positions).all(axis=1)]
    framed = np.percentile(finite, [0.05, 99.95], axis=0) if len(finite) else np.zeros((1, 2))
    picture = MapPicture(framed, panels)
    picture.add(positions, arrays)
    figure = require("matplotlib.figure", "plot").Figure(dpi=150, layout="constrained")
    picture.draw(figure, title)
    return figure
