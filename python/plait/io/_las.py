"""LAS and LAZ, through laspy.

It and its decoders trust a file's counts: laspy loops over as many records as are declared, and
lazrs ends the process if it cannot allocate a declared size. So those are held against the file.
"""

import struct
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from plait._extras import require
from plait._files import parsing
from plait._progress import pieces
from plait.io._cloud import GrowingCloud, PointCloud
from plait.io._columns import flattened
from plait.io._counts import count_records

_PIECE_BYTES = 1 << 23
_RECORD_HEADER_BYTES = 54
_UNCHUNKED, _LAYERED = 1, 3  # LAZ compressors
# Layers of each LAZ item: a point, RGB, RGB with infrared, a wave packet. Extra bytes have 1 each.
_LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}
_CODER_SLACK = 8  # bytes that an arithmetic coder may write past what its decoder needs


def _unpack(file: BinaryIO, place: int, layout: str) -> tuple[Any, ...]:
    file.seek(place)
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _check_records(file: BinaryIO, size: int) -> None:
    signature, first_point, records = _unpack(file, 0, "<4s92xII")
    if signature != b"LASF":
        raise ValueError(f"it begins with {signature!r}")
    if not records * _RECORD_HEADER_BYTES + 227 <= first_point <= size:
        raise ValueError(f"it declares {records} records and points from byte {first_point}")


def _end_of_points(header: Any, size: int) -> int:
    """Where extended records or waveforms begin, or else the end of the file."""
    places = header.start_of_waveform_data_packet_record, header.start_of_first_evlr
    return min([size, *(place for place in places if place >= header.offset_to_point_data)])


def _layered_points(file: BinaryIO, place: int, table: int, layout: str) -> int:
    """Counts the points of the chunks from `place` to `table`, which each begin with `layout`."""
    points = 0
    while place + struct.calcsize(layout) <= table:
        count, *sizes = _unpack(file, place, layout)
        place += struct.calcsize(layout) + sum(sizes)
        points += count if place <= table else 0
    return points


def _has_uncounted_points(file: BinaryIO, header: Any, settings: bytes) -> bool:
    """Whether chunks that do not count their own points hold more than the header declares."""
    lazrs = require("lazrs", "points")
    file.seek(header.offset_to_point_data)
    chunks = lazrs.read_chunk_table(file, lazrs.LazVlr(settings))
    place, left, width = (
        header.offset_to_point_data + 8,
        header.point_count,
        header.point_format.size,
    )
    for points, length in chunks:
        if length >= width and not left:
            return True
        # The last chunk's points need all its bytes, unless more points follow them.
        if 0 < left < points and left * width <= _PIECE_BYTES and width < length <= _PIECE_BYTES:
            file.seek(place)
            most = file.read(length)[:-_CODER_SLACK]
            with suppress(lazrs.LazrsError):
                decoded = bytearray(left * width)
                lazrs.decompress_points_with_chunk_table(
                    most, settings, decoded, [(left, len(most))]
                )
                return True
        place, left = place + length, max(left - points, 0)
    return False


def _check_chunks(file: BinaryIO, size: int, header: Any) -> None:
    settings = header.vlrs.get("LasZipVlr")[0].record_data
    count, width = header.point_count, header.point_format.size
    compressor, item_count = struct.unpack_from("<H30xH", settings)
    items = [struct.unpack_from("<HH", settings, 34 + 6 * item) for item in range(item_count)]
    if sum(part for _, part in items) != width:
        raise ValueError("its compressed items do not make up a point")
    place = header.offset_to_point_data + 8
    if not count and _end_of_points(header, size) < place + width + 8:  # no room for a chunk
        return
    if compressor == _UNCHUNKED:
        if not count:
            raise ValueError("it declares 0 points, but holds more")
        return
    (table,) = _unpack(file, place - 8, "<q")
    if table < place:  # a writer that could not seek puts it last
        (table,) = _unpack(file, size - 8, "<q")
    if not place <= table <= size - 8:
        raise ValueError(f"its table of chunks is at byte {table} of {size}")
    (chunks,) = _unpack(file, table + 4, "<I")
    if (chunks - 1) * width > table - place:
        raise ValueError(f"it declares {chunks} chunks in {size} bytes")
    if compressor == _LAYERED:
        # A chunk has its first point as it is, its count of points, each layer's size, and layers.
        layers = sum(_LAYERS.get(kind, part) for kind, part in items)
        held = _layered_points(file, place, table, f"<{width}xI{layers}I")
        if held != count:
            raise ValueError(f"its chunks do not hold the {count} points it declares, but {held}")
    elif _has_uncounted_points(file, header, settings):
        raise ValueError(f"it declares {count} points, but holds more")


def las_reader(file: BinaryIO, fields: bool) -> Any:
    """Returns laspy's reader of the open `file`. Without `fields` it decodes only coordinates."""
    laspy = require("laspy", "points")
    # laspy takes the first that can decode the file: lazrs is faster, and LASzip knows newer ones.
    # The threads of lazrs' parallel decoder would not survive a fork.
    decoders = laspy.LazBackend.Lazrs, laspy.LazBackend.Laszip
    selection = laspy.DecompressionSelection
    layers = selection.all() if fields else selection.base().decompress_z()
    return laspy.LasReader(file, False, decoders, False, layers)


def read_las(path: Path, fields: bool) -> PointCloud:
    """Reads a LAS or LAZ file in pieces, with its scale and offset applied.

    Args:
        path: The file.
        fields: Whether to decode and keep more than the coordinates.

    Returns:
        The points, with their fields under laspy's names.
    """
    require("laspy", "points")  # here, since `parsing` would take its absence for a bad file
    size = path.stat().st_size
    with path.open("rb") as file:
        with parsing("LAS"):
            _check_records(file, size)
            file.seek(0)
            reader = las_reader(file, fields)
        header = reader.header
        start, width = header.offset_to_point_data, header.point_format.size
        if header.are_points_compressed:
            require("lazrs", "points")
            require("laszip", "points")
        else:
            end = max(_end_of_points(header, size), start + header.point_count * width)
            body = np.memmap(path, np.uint8, "r")[start:end]
            header.point_count = count_records(header.point_count, body, width)
        with parsing("LAZ" if header.are_points_compressed else "LAS"):
            if header.are_points_compressed:
                _check_chunks(file, size, header)
                file.seek(start)
            names = [*header.point_format.dimension_names][3:] if fields else []
            cloud = GrowingCloud()
            for piece in pieces(max(header.point_count, 1), _PIECE_BYTES // width):
                records = reader.read_points(piece.stop - piece.start)
                with np.errstate(all="ignore"):  # a scale may be anything
                    points = np.stack([np.asarray(records[axis]) for axis in "xyz"], axis=1)
                    cloud.add(
                        points, flattened({name: np.asarray(records[name]) for name in names})
                    )
    return cloud.finish()
