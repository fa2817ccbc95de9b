"""Labelled points as LAS or LAZ, through laspy, for `plait run`."""

import copy
import struct
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from plait._extras import require
from plait._files import parsing
from plait._progress import pieces
from plait.io import PointCloud
from plait.io._las import las_reader

SOFTWARE = "plait run"
"""How a LAS or PLY file says that this command wrote it."""

_PIECE = 1 << 18
_FIRST_WIDE_FORMAT = 6  # earlier point formats have 5 bits for the class
_EXTENDED_HEADER = struct.Struct("<20xQ32x")
_COLORS = ("red", "green", "blue")


def _classification(labels: NDArray[Any], highest: int, point_format: int) -> NDArray[np.uint8]:
    """LAS has no negative class, so a point with no voxel gets the highest that the format has."""
    limit = 255 if point_format >= _FIRST_WIDE_FORMAT else 31
    if highest > limit:
        raise ValueError(
            f"LAS point format {point_format} holds classes up to {limit}, but the labels go up to "
            f"{highest}; give lower --codes, or write PLY, CSV or npz"
        )
    if missing := np.count_nonzero(labels < 0):
        if highest == limit:
            raise ValueError(
                f"{missing} points have no voxel and need the class {limit}, which a label has; "
                "give lower --codes, or write PLY, CSV or npz"
            )
        warnings.warn(f"points with no voxel have the class {limit}", stacklevel=1)
    return np.where(labels < 0, limit, labels).astype(np.uint8)


def _writer(file: BinaryIO, header: Any, compressed: bool) -> Any:
    laspy = require("laspy", "points")
    if compressed:
        require("lazrs", "points")
    header.generating_software = SOFTWARE
    backend = laspy.LazBackend.Lazrs
    # With "ignore", a description that is not ASCII keeps its bytes.
    return laspy.LasWriter(file, header, compressed, backend, False, encoding_errors="ignore")


def _check_extended_records(file: BinaryIO, header: Any, size: int) -> None:
    """laspy trusts their count and their lengths."""
    place = header.start_of_first_evlr
    for _ in range(header.number_of_evlrs):
        file.seek(min(place, size))
        (length,) = _EXTENDED_HEADER.unpack(file.read(_EXTENDED_HEADER.size))
        place += _EXTENDED_HEADER.size + length
        if place > size:
            raise ValueError(f"an extended record ends at byte {place} of {size}")


def _without_octree(records: Any) -> list[Any]:
    """COPC's records give places in the old file, which do not hold in the new one."""
    return [record for record in records if record.user_id != "copc"]


def copy_las(
    file: BinaryIO, compressed: bool, source: Path, labels: NDArray[Any], highest: int
) -> None:
    """Copies a LAS or LAZ file in pieces, with its records and fields, and sets the classification.

    Args:
        file: The output.
        compressed: Whether it is LAZ.
        source: A file that `read_points` has read, and so has checked.
        labels: Each point's code, or -1.
        highest: The highest code of any class.
    """
    laspy = require("laspy", "points")
    with source.open("rb") as scan:
        reader = las_reader(scan, fields=True)
        reader.header.point_count = len(labels)  # a writer that was stopped early leaves 0
        if reader.header.start_of_waveform_data_packet_record:
            raise ValueError("its waveforms cannot be copied; write PLY, CSV or npz")
        classes = _classification(labels, highest, reader.header.point_format.id)
        with parsing("LAS"):
            _check_extended_records(scan, reader.header, source.stat().st_size)
            reader.header.read_evlrs(scan)
        scan.seek(reader.header.offset_to_point_data)
        header = copy.copy(reader.header)
        header.version = max(header.version, laspy.header.Version(1, 1))  # it cannot write 1.0
        header.vlrs = _without_octree(header.vlrs)
        extended, header.evlrs = _without_octree(header.evlrs or ()), None
        with _writer(file, header, compressed) as writer:
            for piece in pieces(len(labels), _PIECE):
                with parsing("LAS"):
                    points = reader.read_points(len(classes[piece]))
                if compressed and header.point_format.id >= 9 and np.any(points.scanner_channel):
                    # lazrs 0.8 garbles the wave packets wherever the channel changes.
                    raise ValueError("wave packets of several scanners need .las, and not .laz")
                points.classification = classes[piece]
                writer.write_points(points)
            if extended:
                writer.write_evlrs(laspy.vlrs.vlrlist.VLRList(extended))


def _fits(values: NDArray[Any], dimension: Any) -> bool:
    if dimension.dtype is not None and dimension.dtype.kind == "f":
        return True
    in_range = (values >= dimension.min) & (values <= dimension.max)
    return bool(in_range.all() and (values.astype(np.float64) % 1 == 0).all())


def write_las(
    file: BinaryIO, compressed: bool, cloud: PointCloud, labels: NDArray[Any], highest: int
) -> None:
    """Writes a scan of another format as LAS 1.4.

    A field takes the place of LAS's own of that name if its values fit, and else is an extra one.

    Args:
        file: The output.
        compressed: Whether it is LAZ.
        cloud: The points, and fields of numbers with ASCII names.
        labels: Each point's code, or -1.
        highest: The highest code of any class.
    """
    laspy = require("laspy", "points")
    kept = np.flatnonzero(np.isfinite(cloud.points).all(axis=1))
    if len(kept) < len(labels):
        warnings.warn("LAS holds only finite points, so the others are left out", stacklevel=1)
    points = cloud.points[kept].astype(np.float64)
    header = laspy.LasHeader(version="1.4", point_format=7 if {*_COLORS} <= {*cloud.fields} else 6)
    classes = _classification(labels[kept], highest, header.point_format.id)
    if len(points):
        header.offsets = np.floor(points.min(axis=0))
        extents = np.maximum(points.max(axis=0) - header.offsets, 1)
        header.scales = 10 ** np.ceil(np.log10(extents / 2e9))

    standard = {dimension.name: dimension for dimension in header.point_format.dimensions}
    reserved = {*standard, *header.point_format.dtype().names}
    fields: dict[str, NDArray[Any]] = {}
    for name, values in cloud.fields.items():
        values = values[kept].astype(
            {"b1": "u1", "f2": "f4"}.get(values.dtype.str[1:], values.dtype)
        )
        if name in standard and name != "classification" and _fits(values, standard[name]):
            fields[name] = values.astype(standard[name].dtype or np.uint8)
            continue
        free, number = f"input_{name}"[:32] if name in reserved else name[:32], 1
        while free in fields:
            free, number = f"{name[:26]}_{number}", number + 1
        fields[free] = values
    header.add_extra_dims(
        [
            laspy.ExtraBytesParams(name, v.dtype)
            for name, v in fields.items()
            if name not in standard
        ]
    )
    with _writer(file, header, compressed) as writer:
        for piece in pieces(len(points), _PIECE):
            records = laspy.ScaleAwarePointRecord.zeros(len(points[piece]), header=header)
            records.x, records.y, records.z = points[piece].T
            records.return_number[:] = records.number_of_returns[:] = 1
            for name, values in fields.items():
                records[name] = values[piece]
            records.classification = classes[piece]
            writer.write_points(records)
