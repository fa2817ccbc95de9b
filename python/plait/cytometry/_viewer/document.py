"""Checks the events, and puts them in one file with plotly.js and the files of `page/`."""

import base64
import json
import re
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._extras import require
from plait.cytometry._viewer.scales import central_range, density, opening_frame

MAX_EVENTS = 100_000

_COLOR_LEVELS = 64
_LONGEST_LABEL = 28


def _expect_shape(name: str, array: NDArray[Any], shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(
            f"viewer_page: {name} must have the shape {list(shape)}, got {list(array.shape)}"
        )


def _floats(name: str, given: Any, *shape: int) -> NDArray[np.float32]:
    """The argument as float32, with NaN for all that is not finite."""
    with np.errstate(over="ignore"):
        array = np.array(given, np.float32)
    _expect_shape(name, array, shape)
    array[np.isinf(array)] = np.nan
    return array


def _integers(name: str, given: Any, count: int, low: int, end: Any) -> NDArray[np.int64]:
    """The argument as int64. Each is at least `low`, and below `end` or its own entry of `end`."""
    array = np.asarray(given)
    _expect_shape(name, array, (count,))
    if count and array.dtype.kind not in "iu":
        raise TypeError(f"viewer_page: {name} must hold integers, got {array.dtype}")
    for at in np.flatnonzero((array < low) | (array >= end))[:1]:
        last = np.broadcast_to(end, count)[at] - 1
        raise ValueError(f"viewer_page: {name}[{at}] must be from {low} to {last}, got {array[at]}")
    return array.astype(np.int64)


def _base64(array: NDArray[Any], dtype: str) -> str:
    return base64.b64encode(array.astype(dtype).tobytes()).decode()


def _channel(name: str, values: NDArray[Any], medians: NDArray[Any]) -> dict[str, Any]:
    """A channel as `page/events.js` reads it. Its ranges hold even a rare cluster's median."""
    return {
        "name": str(name),
        "values": _base64(values, "<f4"),
        "clusterMedians": _base64(medians, "<f4"),
        "colorRange": central_range(values, 1, medians),
        "axisRange": central_range(values, 0.05, medians),
    }


def _file_labels(names: list[str]) -> list[str]:
    """The files' names, which are cut to what tells them apart if one of them is long."""
    if max(map(len, names), default=0) <= _LONGEST_LABEL:
        return names
    words = [re.split(r"([\s/_.-])", name) for name in names]
    for end in (0, -1) if len(names) > 1 else ():
        while min(map(len, words)) > 1 and len({each[end] for each in words}) == 1:
            for each in words:
                del each[end]
    half = _LONGEST_LABEL // 2
    labels = ["".join(each) for each in words]
    short = [s if len(s) <= _LONGEST_LABEL else f"{s[:half]}…{s[-half:]}" for s in labels]
    return short if len(set(short)) == len(short) else labels


def _palettes() -> dict[str, list[str]]:
    colors = require("plotly.colors", "viewer")

    def levels(scale: str, low: float, high: float) -> list[str]:
        """In hexadecimal, which plotly.js parses fastest."""
        shades = colors.sample_colorscale(scale, _COLOR_LEVELS, low, high, colortype="tuple")
        return ["#" + bytes(round(255 * part) for part in shade).hex() for shade in shades]

    groups = colors.qualitative.D3 + colors.qualitative.Dark24 + colors.qualitative.Light24
    groups[groups.index("#7F7F7F")] = "#393B79"  # grey is for events without a cluster
    return {
        "marker": levels("Viridis", 0, 1),
        "density": levels("Turbo", 0.06, 0.94),
        "groups": groups,
    }


def _assemble(content: dict[str, Any]) -> str:
    """The page. Its import map holds each script whole, so that modules work within one file."""
    folder = Path(__file__).with_name("page")
    modules = {
        f"viewer/{file.name}": "data:text/javascript;base64,"
        + base64.b64encode(file.read_bytes()).decode()
        for file in folder.glob("*.js")
    }
    return Template((folder / "index.html").read_text("utf-8")).substitute(
        frame_style=(folder / "frame.css").read_text("utf-8"),
        panels_style=(folder / "panels.css").read_text("utf-8"),
        plotly=require("plotly.offline", "viewer").get_plotlyjs(),
        modules=json.dumps({"imports": modules}, sort_keys=True),
        # Without a "<", no name can end the script element that holds it.
        content=json.dumps(content, allow_nan=False).replace("<", "\\u003c"),
    )


def viewer_page(
    positions: NDArray[Any],
    values: NDArray[Any],
    channels: Sequence[str],
    *,
    files: Sequence[str],
    file_of: NDArray[Any],
    event_of: NDArray[Any],
    totals: Sequence[int],
    cluster_of: NDArray[Any] | None = None,
    medians: NDArray[Any] | None = None,
    seed: int = 0,
    title: str = "",
) -> str:
    """Makes a page in which a map can be zoomed, coloured and lassoed. It needs plotly.

    If there are fewer events than `totals` add up to, the page says that it shows a sample, and
    estimates a selection's count in each whole file. So draw each file's events at random.

    Args:
        positions: The places of the events to show, [N, 2], with N at most 100,000. An event
            whose place is not finite is counted, but not drawn.
        values: Their transformed values, [N, C].
        channels: The C names to show.
        files: The files' names.
        file_of: Each event's index into `files`, [N].
        event_of: Each event's row in its file, [N].
        totals: The number of events in each whole file.
        cluster_of: Each event's cluster, or -1 for none, [N].
        medians: Each cluster's median of each channel, [clusters, C]. It goes with `cluster_of`.
        seed: The seed that drew the sample, which the page states.
        title: The page's heading.

    Returns:
        The whole page, to be saved as UTF-8.

    Raises:
        ValueError: If there are too many events, or the arguments do not fit one another.
    """
    count = len(positions)
    if count > MAX_EVENTS:
        raise ValueError(f"viewer_page: shows at most {MAX_EVENTS:,} events, got {count:,}")
    if (cluster_of is None) != (medians is None):
        raise ValueError("viewer_page: cluster_of and medians must be given together")
    if cluster_of is None or medians is None:
        cluster_of, medians = np.full(count, -1), np.empty((0, len(channels)))
    positions = _floats("positions", positions, count, 2)
    positions[np.isnan(positions).any(axis=1)] = np.nan
    values = _floats("values", values, count, len(channels))
    medians = _floats("medians", medians, len(medians), len(channels))
    sizes = _integers("totals", totals, len(files), 0, 2**53)
    file_of = _integers("file_of", file_of, count, 0, len(files))
    event_of = _integers("event_of", event_of, count, 0, sizes[file_of])
    cluster_of = _integers("cluster_of", cluster_of, count, -1, len(medians))
    if len(np.unique(np.column_stack([file_of, event_of]), axis=0)) < count:
        raise ValueError("viewer_page: file_of and event_of name an event twice")

    # Later dots cover earlier ones, so in the given order the last file would hide the others.
    order = np.random.default_rng(0).permutation(count)
    frame = opening_frame(positions)
    content = {
        "title": title,
        "seed": str(seed),
        "files": [{"name": str(n), "total": int(t)} for n, t in zip(files, sizes, strict=True)],
        "fileLabels": _file_labels([str(name) for name in files]),
        "clusters": len(medians),
        "channels": [_channel(n, values[order, c], medians[:, c]) for c, n in enumerate(channels)],
        "frame": frame.tolist(),
        "x": _base64(positions[order, 0], "<f4"),
        "y": _base64(positions[order, 1], "<f4"),
        "density": _base64(density(positions, frame)[order], "<f4"),
        "fileOf": _base64(file_of[order], "<i4"),
        "eventOf": _base64(event_of[order], "<f8"),
        "clusterOf": _base64(cluster_of[order], "<i4"),
        "palettes": _palettes(),
    }
    return _assemble(content)
