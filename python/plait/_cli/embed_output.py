"""What `plait embed` writes: the table of positions, and the density picture."""

import math
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray


def _cell(text: str) -> str:
    """A CSV cell, quoted if need be. An apostrophe precedes what a spreadsheet would evaluate."""
    if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")):
        text = "'" + text
    if any(mark in text for mark in ',;"\t\r\n'):
        return '"' + text.replace('"', '""') + '"'
    return text


class PositionTable:
    """The CSV, which has a row for each event.

    Args:
        file: The open file. Its header is written at once.
        axes: The map's, 2 or 3.
        colors: The names of the channels that follow the positions.
    """

    def __init__(self, file: BinaryIO, axes: int, colors: list[str]) -> None:
        self.file = file
        names = ["file", "event", *"xyz"[:axes], "landmark"]
        names += [f"{color} (channel)" if color in names else color for color in colors]
        self.fields = ",%d" + ",%.7g" * axes + ",%d"
        file.write((",".join(map(_cell, names)) + "\n").encode())

    def write(
        self,
        name: str,
        first: int,
        positions: NDArray[Any],
        landmarks: NDArray[Any],
        colors: list[NDArray[Any]],
    ) -> None:
        """Adds consecutive events of one file.

        Args:
            name: The file's.
            first: The number of the first event.
            positions: Their places on the map, [N, axes].
            landmarks: The nearest one to each.
            colors: Each channel's values, [N], which get the digits that their type holds.
        """
        events = np.arange(first, first + len(positions))
        rows = np.column_stack([events, positions, landmarks, *colors])
        digits = "".join(",%.9g" if values.dtype == np.float32 else ",%r" for values in colors)
        line = _cell(name).replace("%", "%%") + self.fields + digits + "\n"
        self.file.write((line * len(rows) % tuple(rows.ravel().tolist())).encode())


class DensityPicture:
    """A pseudocolour plot of the map's first two axes.

    Each event is a dot, coloured by the density of events around it, or by a channel's mean there.

    Args:
        layout: The landmarks' positions, which set the frame.
        events: How many will be added, which sets the size of a dot.
        color: The legend of the channel, or "" for the density.
    """

    def __init__(self, layout: NDArray[Any], events: int, color: str) -> None:
        low, high = layout[:, :2].min(axis=0), layout[:, :2].max(axis=0)
        margin = 1 + 0.06 * (high - low).max()
        self.low, self.high = low - margin, high + margin
        self.side = int(np.clip(1.4 * np.sqrt(events), 200, 600))
        self.color = color
        self.counts, self.sums, self.colored = np.zeros((3, self.side, self.side))

    def add(self, positions: NDArray[Any], values: NDArray[Any] | None) -> None:
        """Adds events at `positions`, with the channel's `values` if there is a channel."""
        places = (positions[:, :2] - self.low) / (self.high - self.low) * self.side
        inside = ((places >= 0) & (places < self.side)).all(axis=1)
        x, y = places[inside].astype(np.intp).T
        np.add.at(self.counts, (y, x), 1.0)
        if values is not None:
            finite = np.isfinite(values[inside])
            np.add.at(self.sums, (y, x), np.where(finite, values[inside], 0.0))
            np.add.at(self.colored, (y, x), finite * 1.0)

    def _blurred(self, image: NDArray[Any], width: float) -> NDArray[Any]:
        steps = np.arange(self.side)
        kernel = np.exp(-0.5 * np.minimum(abs(steps[:, None] - steps) / width, 12) ** 2)
        kernel /= kernel[self.side // 2].sum()
        return np.asarray(kernel @ image @ kernel)

    def draw(self, axes: Any, title: str) -> None:
        """Draws on matplotlib's `axes`, under `title`."""
        axes.set(xlabel="EmbedSOM 1", ylabel="EmbedSOM 2")
        axes.set_title(title, parse_math=False)
        occupied = (self.colored if self.color else self.counts) > 0
        if not occupied.any():
            return
        if self.color:
            mass = np.maximum(self._blurred(self.colored, 1), 1e-9)
            image = self._blurred(self.sums, 1) / mass
            limits = np.percentile(image[occupied], [1, 99])
            style = {"cmap": "viridis", "vmin": limits[0], "vmax": limits[1]}
        else:
            pixel_area = np.prod((self.high - self.low) / self.side)
            image = self._blurred(self.counts, self.side / 130) / pixel_area
            limits = np.array([0, np.percentile(image[occupied], 99)])
            # The darkest blue is left out, and the densest spots saturate.
            style = {"cmap": "turbo", "vmin": -0.06 * limits[1], "vmax": limits[1]}
        shown = axes.imshow(
            np.ma.masked_array(image, ~occupied),
            origin="lower",
            extent=(self.low[0], self.high[0], self.low[1], self.high[1]),
            interpolation="nearest",
            **style,
        )
        bar = axes.figure.colorbar(shown, ax=axes, shrink=0.7)
        if not self.color:
            bar.ax.set_ylim(bottom=0)
        bar.set_label(self.color or "events per map cell", parse_math=False)


def draw_panels(figure: Any, panels: list[DensityPicture], title: str) -> None:
    """Draws pictures side by side.

    Args:
        figure: A matplotlib figure of the size for one picture. It grows to hold them all.
        panels: The pictures.
        title: What stands above each.
    """
    columns = math.ceil(math.sqrt(len(panels)))
    rows = math.ceil(len(panels) / columns)
    figure.set_size_inches(figure.get_size_inches() * (columns, rows) / math.sqrt(columns))
    for place, panel in enumerate(panels, 1):
        panel.draw(figure.add_subplot(rows, columns, place), title)
