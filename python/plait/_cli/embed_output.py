"""What `plait embed` writes: the table of positions, and the density picture."""

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray


def _cell(text: str) -> str:
    """Quoted if need be, and with an apostrophe before what a spreadsheet would evaluate."""
    if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")):
        text = "'" + text
    if any(mark in text for mark in ',;"\t\r\n'):
        return '"' + text.replace('"', '""') + '"'
    return text


class PositionTable:
    def __init__(self, file: BinaryIO, axes: int, color: str | None) -> None:
        self.file = file
        names = ["file", "event", *"xyz"[:axes], "landmark"]
        if color:
            names.append(f"{color} (channel)" if color in names else color)
        self.fields = ",%d" + ",%.7g" * axes + ",%d" + (",%.7g" if color else "") + "\n"
        file.write((",".join(map(_cell, names)) + "\n").encode())

    def write(self, name: str, first: int, *columns: NDArray[Any]) -> None:
        """Events from number `first` on, with their positions, landmarks and any colours."""
        rows = np.column_stack([np.arange(first, first + len(columns[0])), *columns])
        line = _cell(name).replace("%", "%%") + self.fields
        self.file.write((line * len(rows) % tuple(rows.ravel().tolist())).encode())


class DensityPicture:
    """A pseudocolour plot of the first two axes: each event is a dot, coloured by the density of
    events around it, or by a channel's mean there."""

    def __init__(self, layout: NDArray[Any], events: int, color: str | None) -> None:
        low, high = layout[:, :2].min(axis=0), layout[:, :2].max(axis=0)
        margin = 1 + 0.06 * (high - low).max()
        self.low, self.high = low - margin, high + margin
        self.side = int(np.clip(1.4 * np.sqrt(events), 200, 600))
        self.color = color
        self.counts, self.sums, self.colored = np.zeros((3, self.side, self.side))

    def add(self, positions: NDArray[Any], values: NDArray[Any] | None) -> None:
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

    def draw(self, figure: Any, title: str) -> None:
        axes = figure.add_subplot(xlabel="EmbedSOM 1", ylabel="EmbedSOM 2")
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
        bar = figure.colorbar(shown, shrink=0.7)
        if not self.color:
            bar.ax.set_ylim(bottom=0)
        bar.set_label(self.color or "events per map cell", parse_math=False)
