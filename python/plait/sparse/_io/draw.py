"""Pictures of a tensor: its values if it is small, and otherwise its pattern."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._arguments import checked
from plait._extras import require
from plait._files import AnyPath, printable
from plait._outputs import Output, replacing
from plait.sparse._io.entries import entries_of
from plait.sparse._storage import BaseTensor

_MAX_PANELS = 9
_MAX_LABELLED = 16
_MAX_PIXELS = 400


def text_of(value: complex) -> str:
    """Returns a number as a picture shows it: an integer whole, and any other in three digits."""
    return str(value) if isinstance(value, int) else f"{value:.3g}"


def name_of(tensor: BaseTensor) -> str:
    """Returns the name of the tensor's format, or "Tensor" if it was given none."""
    name = tensor.tensor_format.name
    return "Tensor" if name.startswith("{") else name


def new_figure(size: tuple[float, float]) -> Any:
    """Returns an empty figure whose width and height in inches are `size`."""
    return require("matplotlib.figure", "plot").Figure(size, dpi=120, layout="constrained")


def save(operation: str, figure: Any, path: AnyPath) -> None:
    """Writes `figure` as the kind of file that the ending of `path` names."""
    kinds = sorted(f".{kind}" for kind in figure.canvas.get_supported_filetypes() if kind != "png")
    output = checked(f"{operation}:", lambda p: Output(p, ".png", *kinds), path)
    with replacing(output) as file:
        figure.savefig(file, format=output.ending[1:])


def _draw_values(axes: Any, shape: tuple[int, int], entries: list[NDArray[Any]]) -> None:
    """Writes each value in its cell."""
    rows, columns, values = entries
    stored = np.zeros(shape)
    stored[rows, columns] = 1
    axes.imshow(stored, cmap="Blues", vmin=0, vmax=3)
    size = min(14, 150 * axes.get_position().width / max(shape))
    for row, column, value in zip(rows, columns, values.tolist(), strict=True):
        axes.text(column, row, text_of(value), ha="center", va="center", fontsize=size)


def _draw_pattern(axes: Any, shape: tuple[int, int], entries: list[NDArray[Any]]) -> None:
    """Colours each pixel by the number of entries under it, so that a lone entry still shows."""
    steps = [max(1, -(-extent // _MAX_PIXELS)) for extent in shape]
    height, width = (max(1, -(-extent // step)) for extent, step in zip(shape, steps, strict=True))
    pixels = entries[0].astype(np.int64) // steps[0] * width + entries[1] // steps[1]
    counts = np.bincount(pixels, minlength=height * width).reshape(height, width)
    most = max(1, int(counts.max()))
    shown = axes.imshow(
        np.ma.masked_equal(counts, 0),
        cmap="copper_r" if most > 1 else "gray",
        norm="log",
        vmin=1,
        vmax=max(2, most),
        extent=(-0.5, width * steps[1] - 0.5, height * steps[0] - 0.5, -0.5),
        aspect="equal" if max(shape) <= 8 * min(shape) else "auto",
        interpolation="nearest",
    )
    if most > 1:
        ticks = np.unique(np.geomspace(1, most, 5).round())
        bar = axes.figure.colorbar(shown, label="entries", shrink=0.7, ticks=ticks, format="%d")
        bar.minorticks_off()


def draw_on(figure: Any, tensor: BaseTensor, title: str) -> None:
    """Draws the last two axes as rows and columns. Many batches are laid over each other."""
    coordinates, values = entries_of(tensor, "Tensor.draw")
    missing = max(0, 2 - tensor.num_dimensions)
    *batch_shape, height, width = (1,) * missing + tensor.shape
    *batches, rows, columns = [np.zeros(len(values), np.int64)] * missing + coordinates
    overlaid = not 0 < math.prod(batch_shape) <= _MAX_PANELS
    panels = [()] if overlaid else list(np.ndindex(*batch_shape))
    labelled = not overlaid and min(height, width) > 0 and max(height, width) <= _MAX_LABELLED
    across = math.ceil(math.sqrt(len(panels)))
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(-(-len(panels) // across), across, place)
        chosen = np.ones(len(values), bool)
        for axis, index in zip(batches, panel, strict=False):
            chosen &= axis == index
        entries = [rows[chosen], columns[chosen], values[chosen]]
        (_draw_values if labelled else _draw_pattern)(axes, (height, width), entries)
        axes.locator_params(integer=True, min_n_ticks=1)
        if batch_shape:
            axes.set_title("the last two axes" if overlaid else f"[{', '.join(map(str, panel))}]")
    shape = " x ".join(map(str, tensor.shape)) or "scalar"
    figure.suptitle(f"{printable(title)}: {shape}, {len(values):,} entries", parse_math=False)


def draw(tensor: BaseTensor, path: AnyPath | None = None) -> Any:
    """Returns the figure that `Tensor.draw` promises."""
    figure = new_figure((8, 7))
    draw_on(figure, tensor, name_of(tensor))
    if path is not None:
        save("Tensor.draw", figure, path)
    return figure
