"""The events of an FCS file."""

import math
import re
import warnings
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._progress import pieces
from plait.io._columns import expect_width
from plait.io._fcs_text import DataSet, Keywords, number

Floats = NDArray[np.float32]

_BLOCK = 1 << 16  # events converted at a time


def _byte_order(keywords: Keywords) -> str:
    """Little-endian is "<", big-endian is ">", and the PDP-11's order is "pdp"."""
    digits = re.sub(r"[\s,]", "", keywords.get("byteord", ""))
    if digits and "12345678".startswith(digits):
        return "<"
    if digits and "87654321".endswith(digits):
        return ">"
    if digits == "3412":
        return "pdp"
    raise ValueError(f"the byte order $BYTEORD is unknown: {keywords.get('byteord', '')[:40]!r}")


def _integers(field: NDArray[np.uint8], order: str, limit: str) -> NDArray[Any]:
    """Bits above the range $PnR, rounded up to a power of two, are flags and not data."""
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


def _text_numbers(fields: Any) -> Floats:
    try:
        return np.asarray(fields, "S").astype(np.float32)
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
            kind = (keywords.get(f"p{n}datatype") or keywords.get("datatype", "")).upper()
            if kind not in ("I", "F", "D", "A"):
                raise ValueError(f"$DATATYPE must be I, F, D or A, got {kind[:40]!r}")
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

    def decode(self, events: NDArray[np.uint8], out: Floats) -> None:
        order = "<" if self.order == "pdp" else self.order
        if set(self.kinds) == {"F"} and self.order != "pdp":
            out[:] = events.view(f"{order}f4")
            return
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


def _delimited_events(data: DataSet, channels: int, count: int) -> Floats:
    span = data.locate(None)
    data.expect(span.last, "DATA")
    fields = re.findall(rb"[^\s,\0]+", data.read(span.first, span.size))
    if len(fields) % channels or count not in (0, len(fields) // channels):
        raise ValueError(f"DATA holds {len(fields)} values, not {count} events of {channels}")
    return _text_numbers(fields).reshape(-1, channels)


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
    values = np.empty((count, channels), np.float32)
    for rows in pieces(count, _BLOCK):
        block = values[rows]
        raw = data.read(span.first + rows.start * width, len(block) * width)
        layout.decode(np.frombuffer(raw, np.uint8).reshape(-1, width), block)
    return values


def read_fcs(path: Path, dataset: int | None) -> tuple[Floats, list[str], Keywords]:
    with path.open("rb") as file:
        data = DataSet(file, 0)
        if dataset is None and data.next_base():
            warnings.warn(f"{path} holds several data sets; only the first is read", stacklevel=3)
        for present in range(1, (dataset or 0) + 1):
            base = data.next_base()
            if base is None:
                raise ValueError(f"dataset must be below {present}, got {dataset}")
            data = DataSet(file, base)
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
