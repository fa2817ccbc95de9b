"""A picture of a tensor's arrays: a row of cells for each `pos` and `crd`, and one for `val`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._files import AnyPath, printable
from plait.sparse._io.draw import name_of, new_figure, save, text_of
from plait.sparse._io.entries import numeric_storage
from plait.sparse._storage import BaseTensor

_NAME = "Tensor.draw_storage"
_MAX_CELLS = 32
_COLORS = {"pos": "#fde3c0", "crd": "#d5ecd4", "val": "#cfe2f5"}
_CHARACTER_INCHES = 0.085


class _Row(NamedTuple):
    """An array, or a level that has none. `cells` maps the places shown to their texts."""

    label: str
    color: str
    cells: dict[int, str]
    note: str


def _row_of(label: str, name: str, array: NDArray[Any]) -> _Row:
    """Returns the row of an array. A long one shows its two ends."""
    size, half = array.size, _MAX_CELLS // 2
    places = np.r_[:size] if size <= _MAX_CELLS else np.r_[:half, size - half + 1 : size]
    texts = map(text_of, array.reshape(-1)[places].tolist())
    return _Row(label, _COLORS[name], dict(zip(places.tolist(), texts, strict=True)), "empty")


def _rows_of(tensor: BaseTensor) -> list[_Row]:
    storage, rows = numeric_storage(_NAME, tensor), []
    for at, (level, kind) in enumerate(storage.tensor_format.levels.items()):
        stored, extra = kind if isinstance(kind, tuple) else (kind, [])
        listed = extra if isinstance(extra, list | tuple) else [extra]
        words = [str(getattr(word, "name", word)).lower() for word in listed]
        heading = f"{printable(repr(level))}: {stored.name.lower()}"
        heading += f"({', '.join(words)})" if words else ""
        arrays = zip(("pos", "crd"), storage.arrays[2 * at : 2 * at + 2], strict=True)
        own = [_row_of(f"{heading}  {n}({at})", n, a) for n, a in arrays if a is not None]
        rows += own or [_Row(heading, "", {}, f"extent {tensor.levels[at]:,}, no array")]
    return [*rows, _row_of("val", "val", storage.arrays[-1])]


def _draw_row(axes: Any, line: int, row: _Row) -> None:
    """Draws each cell with its place above it, and dots where some are left out."""
    if not row.cells:
        axes.text(0, line, row.note, va="center", fontsize=9, color="gray")
        return
    cells, left = [], 0
    for place, text in row.cells.items():
        if place > 0 and place - 1 not in row.cells:
            axes.text(left + 0.5, line, "…", ha="center", va="center")
            left += 1
        axes.text(left + 0.5, line, text, ha="center", va="center", fontsize=9)
        axes.text(left + 0.5, line - 0.3, place, ha="center", fontsize=6, color="gray")
        cells.append((left, 1))
        left += 1
    axes.broken_barh(cells, (line - 0.25, 0.5), facecolor=row.color, edgecolor="dimgray")


def draw_storage(tensor: BaseTensor, path: AnyPath | None = None) -> Any:
    """Returns the figure that `Tensor.draw_storage` promises."""
    rows = _rows_of(tensor)
    across = max(8, *(min(max(row.cells, default=0) + 1, _MAX_CELLS) for row in rows))
    longest = max(3, *(len(text) for row in rows for text in ["", *row.cells.values()]))
    longest = max(longest, *(len(str(max(row.cells, default=0))) * 2 // 3 for row in rows))
    characters = across * (longest + 1) + min(80, max(len(row.label) for row in rows))
    figure = new_figure((1 + characters * _CHARACTER_INCHES, 0.7 + 0.6 * len(rows)))
    axes = figure.add_subplot(frame_on=False, xticks=[])
    for line, row in enumerate(rows):
        _draw_row(axes, line, row)
    axes.set(xlim=(-0.1, across + 0.1), ylim=(len(rows) - 0.5, -0.6))
    axes.set_yticks(range(len(rows)), [row.label[-80:] for row in rows], parse_math=False)
    axes.tick_params(length=0)
    shape = " x ".join(map(str, tensor.shape)) or "scalar"
    title = f"{printable(name_of(tensor))}: {shape}, {tensor.nse:,} stored"
    figure.suptitle(title, parse_math=False)
    if path is not None:
        save(_NAME, figure, path)
    return figure
