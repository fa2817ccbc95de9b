"""Leica's PTX, a text file of scans.

A scan has its counts of columns and rows, the scanner's position and three axes, a 4 x 4 matrix
whose last row is the translation, and then a line for each cell of its grid.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from plait._files import read_text
from plait.io._cloud import GrowingCloud, PointCloud
from plait.io._counts import expect_count
from plait.io._lines import Line, batches, parse_lines, plain_spelling

_PIECE_LINES = 1 << 15
_COLOURS, _NORMALS = ["red", "green", "blue"], ["nx", "ny", "nz"]
# The names of the values after x, y and z, by how many values a line has.
_FIELDS = {3: [], 4: ["intensity"], 7: ["intensity", *_COLOURS]}
_FIELDS[10] = _FIELDS[7] + _NORMALS


def _lines(path: Path) -> Iterator[Line]:
    """The lines that hold more than a comment."""
    for first, lines in batches(read_text(path)):
        plain = enumerate(plain_spelling("".join(lines)).split("\n"), first)
        yield from ((number, text) for number, text in plain if text.lstrip()[:1] not in ("", "#"))


def _numbers(lines: list[Line], width: int, what: str) -> NDArray[np.float64]:
    """[len(lines), width]. An error says that a line is not `what` it should be."""
    return parse_lines(
        lines,
        lambda texts: np.loadtxt(texts, ndmin=2).reshape(len(texts), width),
        lambda text: f"has {text.strip()[:80]!a}, not {what}",
    )


def _scan_header(lines: list[Line]) -> tuple[int, NDArray[np.float64]]:
    """The count of a scan's cells, and its matrix."""
    what = "the count of columns or rows that begins a scan, after as many points as the last had"
    grid = _numbers(lines[:2], 1, what).ravel()
    if len(lines) < 10:
        raise ValueError(f"truncated: the scan at line {lines[0][0]} has no whole header")
    _numbers(lines[2:6], 3, "the 3 numbers of the scanner's position or of an axis")
    matrix = _numbers(lines[6:], 4, "a row of a 4 x 4 matrix")
    if not all(side.is_integer() and side >= 0 for side in grid) or matrix[:3, 3].any():
        raise ValueError(
            f"the scan at line {lines[0][0]} needs whole counts of columns and rows, "
            "and a matrix with the translation in its last row"
        )
    return int(grid[0]) * int(grid[1]), matrix


def read_ptx(path: Path, fields: bool) -> PointCloud:
    """Reads all scans of a file, each moved by its matrix. A cell with no return is NaN.

    Args:
        path: The file.
        fields: Whether to keep more than the coordinates.

    Returns:
        The points, with their intensities and colours, and each point's `scan` from 0.
    """
    lines, cloud, scan = _lines(path), GrowingCloud(), 0
    while header := [*islice(lines, 10)]:
        count, matrix = _scan_header(header)
        done = 0
        while piece := [*islice(lines, min(count - done, _PIECE_LINES))]:
            widths = np.array([len(text.partition("#")[0].split()) for _, text in piece])
            width = max(_FIELDS, key=lambda width: np.count_nonzero(widths == width) * width)
            # Some writers give no colour to a cell with no return.
            for place in np.flatnonzero(widths == 4) if width > 4 else ():
                number, text = piece[place]
                if not _numbers([piece[place]], 4, "a point")[0, :3].any():
                    piece[place] = number, text.partition("#")[0].strip() + " 0" * (width - 4)
            values = _numbers(piece, width, f"a point of {width} numbers")
            with np.errstate(all="ignore"):
                points = values[:, :3] @ matrix[:3, :3] + matrix[3, :3]
            points[~values[:, :3].any(axis=1)] = np.nan
            rest = dict(zip(_FIELDS[width], values.T[3:], strict=True))
            cloud.add(
                points, rest | {"scan": np.full(len(piece), scan, np.int32)} if fields else {}
            )
            done += len(piece)
        expect_count(count, done)
        scan += 1
    if not scan:
        raise ValueError("it has no scan")
    return cloud.finish()
