"""The events of an FCS file."""

import math
import re
import warnings
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from plait._progress import pieces
from plait.io._columns import expect_width
from plait.io._fcs_text import DataSet, Keywords, data_sets, data_type, number

Floats = NDArray[np.floating[Any]]

_BLOCK = 1 << 16  # events converted at a time


def _byte_order(keywords: Keywords) -> str:
    """The byte order: "<" for little-endian, ">" for big-endian, or "pdp" for the PDP-11's."""
    digits = re.sub(r"[\s,]", "", keywords.get("byteord", ""))
    if digits and "12345678".startswith(digits):
        return "<"
    if digits and "87654321".endswith(digits):
        return ">"
    if digits == "3412":
        return "pdp"
    raise ValueError(f"the byte order $BYTEORD is unknown: {keywords.get('byteord', '')[:40]!r}")


def _integers(field: NDArray[np.uint8], order: str, limit: str) -> NDArray[Any]:
    """One channel's integers. Bits above $PnR, rounded up to a power of two, are flags."""
    width = field.shape[1]
    if width in (1, 2, 4, 8):
        values = field.view(f"{order}u{width}")[:, 0]
    else:
        weights = 256 ** np.arange(width, dtype=np.uint64)
        values = field @ (weights if order == "<" else weights[::-1])
    try:
        bits = (int(np.ceil(float(limit))) - 1).bit_length()
    except (ValueError, OverflowError):
        bits = 0
    return values & values.dtype.type((1 << bits) - 1) if 1 < bits < 8 * width else values


def fits_float32(values: Floats) -> bool:
    """Returns whether float32 holds each of the `values` exactly."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.array_equal(values.astype(np.float32), values, equal_nan=True)


def _text_numbers(fields: Any) -> Floats:
    try:
        return np.asarray(fields, "S").astype(np.float64)
    except ValueError:
        raise ValueError("DATA is declared as ASCII, but holds something else") from None


class _Layout:
    """The type and the bytes of each channel of an event."""

    def __init__(self, keywords: Keywords, channels: int) -> None:
        self.keywords = keywords
        self.kinds: list[str] = []
        self.widths: list[int] = []
        self.odd_bits = 0
        for n in range(1, channels + 1):
            kind = data_type(keywords, n)
            width = {"F": 4, "D": 8}.get(kind) or number(keywords, f"p{n}b")
            if not 1 <= width <= 64:
                raise ValueError(f"$P{n}B must be from 1 to 64, got {width}")
            if kind == "I":
                # Beckman Coulter's CXP declares 10 bits, and stores them in 16.
                self.odd_bits = width if width % 8 else self.odd_bits
                width = -(-width // 8)
            self.kinds.append(kind)
            self.widths.append(width)
        self.order = "<" if set(self.kinds) == {"A"} else _byte_order(keywords)

    def decode(self, events: NDArray[np.uint8]) -> Floats:
        """Returns the values of `events`, a row of bytes each, as float32 if that holds them."""
        order = "<" if self.order == "pdp" else self.order
        if set(self.kinds) == {"F"} and self.order != "pdp":
            return events.view(f"{order}f4")
        out = np.empty((len(self.widths), len(events))).T
        for channel, end in enumerate(accumulate(self.widths)):
            kind, width = self.kinds[channel], self.widths[channel]
            field = events[:, end - width : end]
            if self.order == "pdp" and kind != "A" and width > 2:
                if width != 4:
                    raise ValueError(f"$BYTEORD 3,4,1,2 does not describe values of {width} bytes")
                field = field[:, [2, 3, 0, 1]]
            field = np.ascontiguousarray(field)
            if kind == "I":
                limit = self.keywords.get(f"p{channel + 1}r", "")
                out[:, channel] = _integers(field, order, limit)
            elif kind == "A":
                out[:, channel] = _text_numbers(field.view(f"S{width}")[:, 0])
            else:
                out[:, channel] = field.view(f"{order}f{width}")[:, 0]
        return out.astype(np.float32) if fits_float32(out) else out


def _delimited_events(data: DataSet, channels: int, count: int) -> Floats:
    span = data.locate(None)
    data.expect(span.last, "DATA")
    fields = re.findall(rb"[^\s,\0]+", data.read(span.first, span.size))
    if len(fields) % channels or count not in (0, len(fields) // channels):
        raise ValueError(f"DATA holds {len(fields)} values, not {count} events of {channels}")
    values = _text_numbers(fields).reshape(-1, channels)
    return values.astype(np.float32) if fits_float32(values) else values


def _events(data: DataSet, channels: int) -> Floats:
    count = number(data.keywords, "tot", 0)  # FCS 2.0 need not give it
    if data.keywords.get("p1b") == "*":
        return _delimited_events(data, channels, count)
    layout = _Layout(data.keywords, channels)
    width = sum(layout.widths)
    least = -math.inf if data.keywords.get("tot") else 0
    if count == 0 and all(least <= span.size < max(width, 2) for span in data.stated_spans()):
        return np.empty((0, channels), np.float32)
    span = data.locate(count * width or None)
    count = count or span.size // width
    size = count * width
    if layout.odd_bits and span.size + 1 < size:
        raise ValueError(
            f"values packed into {layout.odd_bits} bits cannot be read; export them as FCS 3"
        )
    data.expect(span.first + size, "DATA")
    # Many writers give an end that is one byte off, and some pad the segment.
    surplus = data.read(span.first + size, span.size - size) if span.size > size + 1 else b""
    if span.size + 1 < size or surplus.strip(b" \0"):
        raise ValueError(
            f"truncated or damaged FCS file: DATA has {span.size} bytes, but {count} events "
            f"need {size}"
        )
    values: Floats = np.empty((count, channels), np.float32)
    for rows in pieces(count, _BLOCK):
        raw = data.read(span.first + rows.start * width, (rows.stop - rows.start) * width)
        block = layout.decode(np.frombuffer(raw, np.uint8).reshape(-1, width))
        if block.itemsize > values.itemsize:
            earlier, values = values[: rows.start], np.empty(values.shape)
            values[: rows.start] = earlier
        values[rows] = block
    return values


def _chosen_data_set(file: BinaryIO, path: Path, dataset: int | None) -> DataSet:
    for place, data in enumerate(data_sets(file)):
        if dataset is None and data.next_base():
            warnings.warn(
                f"{path} holds several data sets; only the first is read, unless the option "
                "dataset picks one",
                stacklevel=5,
            )
        if place == (dataset or 0):
            return data
    raise ValueError(f"dataset must be below {place + 1}, got {dataset}")


def read_fcs(path: Path, dataset: int | None) -> tuple[Floats, list[str], Keywords]:
    """Reads one data set of an FCS file.

    Args:
        path: The file.
        dataset: Which data set, from 0. None gives the first, with a warning if there are more.

    Returns:
        The stored values, [N, C], the names of the C channels, and the keywords. The values are
        float32, or float64 if that would round any of them.
    """
    with path.open("rb") as file:
        data = _chosen_data_set(file, path, dataset)
        keywords = data.keywords
        if keywords.get("mode", "L").upper() not in ("L", ""):
            raise ValueError(f"it holds histograms ($MODE {keywords['mode'][:40]!a}), not events")
        channels = number(keywords, "par")
        if not 1 <= channels <= len(keywords):
            raise ValueError(f"not a valid FCS file: $PAR declares {channels} channels")
        expect_width(channels)
        values = _events(data, channels)
    names = [
        keywords.get(f"p{n + 1}n") or keywords.get(f"p{n + 1}s") or str(n) for n in range(channels)
    ]
    return values, names, keywords
