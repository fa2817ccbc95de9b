"""ASTM E57, through pye57's binding of libE57Format.

pye57's own `read_scan` cannot hold 16-bit colours, and takes a pose's numbers by position, although
the format gives them by name. So the library's reader is called here.
"""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._extras import require
from plait._files import parsing
from plait._progress import pieces
from plait.io._cloud import GrowingCloud, PointCloud
from plait.io._columns import expect_width
from plait.io._counts import expect_count

_PIECE_VALUES = 1 << 20
_SYSTEMS = {"cartesian": ("X", "Y", "Z"), "spherical": ("Range", "Azimuth", "Elevation")}


def _pose(scan: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The rotation matrix and the translation that take a scan into the file's frame."""

    def given(part: str, names: str, default: list[float]) -> list[float]:
        defined = scan.isDefined("pose") and scan["pose"].isDefined(part)
        return [scan["pose"][part][name].value() for name in names] if defined else default

    turn = require("pyquaternion", "points").Quaternion(given("rotation", "wxyz", [1, 0, 0, 0]))
    rotation = turn.rotation_matrix if turn else np.eye(3)  # some writers leave all four at 0
    return rotation, np.array(given("translation", "xyz", [0, 0, 0]))


def _add_scan(pye57: Any, file: Any, number: int, fields: bool, cloud: GrowingCloud) -> None:
    library, scan = pye57.libe57, file.root()["data3D"][number]
    prototype, count = (
        library.StructureNode(scan["points"].prototype()),
        scan["points"].childCount(),
    )
    numeric = (library.FloatNode, library.IntegerNode, library.ScaledIntegerNode)
    stored = [n for n in pye57.utils.get_fields(prototype) if isinstance(prototype[n], numeric)]
    system = next((s for s, axes in _SYSTEMS.items() if s + axes[0] in stored), "cartesian")
    axes, invalid = [system + axis for axis in _SYSTEMS[system]], system + "InvalidState"
    others = [name for name in stored if name not in axes and (fields or name == invalid)]
    expect_width(len(stored))
    rotation, translation = _pose(scan)
    values = np.empty((3 + len(others), min(count, _PIECE_VALUES // (3 + len(others)))))
    buffers = library.VectorSourceDestBuffer()
    for name, row in zip(axes + others, values, strict=True):
        buffers.append(library.SourceDestBuffer(file, name, row, len(row), True, True))
    with closing(scan["points"].reader(buffers)) as reader:
        for piece in pieces(count, values.shape[1]):
            length = reader.read()
            if length < piece.stop - piece.start:
                expect_count(count, piece.start + length)
            points = values[:3, :length].T
            rest = dict(zip(others, values[3:, :length], strict=True))
            if system == "spherical":
                points = pye57.utils.convert_spherical_to_cartesian(points)
            points = points @ rotation.T + translation
            if invalid in rest:
                points[rest.pop(invalid) != 0] = np.nan
            cloud.add(points, rest | {"scan": np.full(length, number, np.int32)} if fields else {})


def read_e57(path: Path, fields: bool) -> PointCloud:
    """Reads all scans of a file, each moved by its pose. A point marked invalid is NaN.

    Args:
        path: The file.
        fields: Whether to read more than the coordinates.

    Returns:
        The points, with float64 fields under the format's names, and each point's `scan` from 0.
    """
    pye57, cloud = require("pye57", "points"), GrowingCloud()
    path.open("rb").close()  # a file that cannot be opened is not a malformed one
    size = path.stat().st_size
    with parsing("E57"), closing(pye57.libe57.ImageFile(str(path), "r")) as file:
        scans = file.root()["data3D"]
        counts = [scans[number]["points"].childCount() for number in range(len(scans))]
        if sum(counts) > 8 * size:  # a constant takes no bits, so the reader would never run out
            raise ValueError(f"it declares {sum(counts)} points in {size} bytes")
        with np.errstate(all="ignore"):
            for number in np.flatnonzero(counts).tolist():
                _add_scan(pye57, file, number, fields, cloud)
    return cloud.finish()
