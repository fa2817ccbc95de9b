"""LAS and LAZ, through laspy and lazrs.

They trust a file's counts: laspy loops over as many records as are declared, and lazrs ends the
process if it cannot allocate a declared size. So those are held against the file's length first.
"""

import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from plait._extras import require
from plait._files import parsing
from plait._progress import pieces
from plait.io._columns import Columns, expect_count, flattened

_PIECE_BYTES = 1 << 23
_RECORD_HEADER_BYTES = 54
_UNCHUNKED, _LAYERED = 1, 3  # LAZ compressors
# Layers of each LAZ item: a point, RGB, RGB with infrared, a wave packet. Extra bytes have 1 each.
_LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}


def _unpack(file: BinaryIO, place: int, layout: str) -> tuple[Any, ...]:
    file.seek(place)
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _check_records(file: BinaryIO, size: int) -> None:
    signature, first_point, records = _unpack(file, 0, "<4s92xII")
    if signature != b"LASF":
        raise ValueError(f"it begins with {signature!r}")
    if not records * _RECORD_HEADER_BYTES + 227 <= first_point <= size:
        raise ValueError(f"it declares {records} records and points from byte {first_point}")


def _check_chunks(file: BinaryIO, size: int, header: Any) -> None:
    settings = header.vlrs.get("LasZipVlr")[0].record_data
    compressor, item_count = struct.unpack_from("<H30xH", settings)
    items = [struct.unpack_from("<HH", settings, 34 + 6 * item) for item in range(item_count)]
    if sum(width for _, width in items) != header.point_format.size:
        raise ValueError("its compressed items do not make up a point")
    if compressor == _UNCHUNKED:
        return
    place = header.offset_to_point_data + 8
    (table,) = _unpack(file, place - 8, "<q")
    if table < place:  # a writer that could not seek puts it last
        (table,) = _unpack(file, size - 8, "<q")
    if not place <= table <= size - 8:
        raise ValueError(f"its table of chunks is at byte {table} of {size}")
    (chunks,) = _unpack(file, table + 4, "<I")
    if (chunks - 1) * header.point_format.size > table - place:
        raise ValueError(f"it declares {chunks} chunks in {size} bytes")
    if compressor != _LAYERED:
        return
    # A chunk has its first point as it is, its count of points, each layer's size, and the layers.
    layers = sum(_LAYERS.get(kind, width) for kind, width in items)
    layout = f"<{header.point_format.size}xI{layers}I"
    points = 0
    while place < table and points < header.point_count:
        count, *sizes = _unpack(file, place, layout)
        points += count
        place += struct.calcsize(layout) + sum(sizes)
    if place > table or points < header.point_count:
        raise ValueError(f"its chunks do not hold the {header.point_count} points it declares")


def read_las(path: Path) -> Columns:
    laspy = require("laspy", "points")
    size = path.stat().st_size
    with path.open("rb") as file:
        with parsing("LAS"):
            _check_records(file, size)
            file.seek(0)
            # The parallel decoder's threads do not survive a fork.
            reader = laspy.LasReader(file, False, laspy.LazBackend.Lazrs, read_evlrs=False)
        header = reader.header
        count, width = header.point_count, header.point_format.size
        if header.are_points_compressed:
            require("lazrs", "points")
        else:
            expect_count(count, min(count, (size - header.offset_to_point_data) // width))
        with parsing("LAZ" if header.are_points_compressed else "LAS"):
            if header.are_points_compressed and count:
                _check_chunks(file, size, header)
                file.seek(header.offset_to_point_data)
            names = ["x", "y", "z", *[*header.point_format.dimension_names][3:]]
            parts: dict[str, list[Any]] = {name: [] for name in names}
            for piece in pieces(max(count, 1), _PIECE_BYTES // width):
                points = reader.read_points(piece.stop - piece.start)
                with np.errstate(all="ignore"):  # a scale may be anything
                    for name, part in parts.items():
                        part.append(np.array(points[name]))
    return flattened({name: np.concatenate(parts.pop(name)) for name in [*parts]})
