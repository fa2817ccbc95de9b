"""Scale values: an FCS file's stored numbers, with its amplifiers and its time step undone."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._progress import pieces
from plait.io._fcs_text import Keywords, data_type

_BLOCK = 1 << 16  # events converted at a time


class Scale(NamedTuple):
    """How one channel's stored numbers become scale values.

    Attributes:
        decades: The powers of ten that a logarithmic channel spans, or 0 for a linear one.
        steps: The stored number at which a logarithmic channel has spanned them.
        factor: The value of a logarithmic channel's 0, or of a linear channel's `gain`.
        gain: What a linear channel is divided by.
    """

    decades: float = 0
    steps: float = 1
    factor: float = 1
    gain: float = 1

    def __str__(self) -> str:
        if self.decades:
            return f"log, {self.decades:g} decades from {self.factor:g}"
        if self.factor != 1:
            return f"linear, steps of {self.factor:g}"
        return "linear" if self.gain == 1 else f"linear, gain {self.gain:g}"


def _real(key: str, text: str) -> float:
    """The number, from 0 up, in a keyword's `text`. A value that is left out gives 0."""
    if text.strip().lower() in ("", "na", "n/a"):
        return 0
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise ValueError(
            f"the keyword ${key.upper()} must hold a number from 0 up, got {text[:40]!r}"
        )
    return value


def _amplifier(key: str, text: str) -> tuple[float, float]:
    """The two numbers of a $PnE keyword: the decades, and the value of 0."""
    fields = text.split(",")
    if len(fields) == 4:  # both were written with decimal commas
        fields = [".".join(fields[:2]), ".".join(fields[2:])]
    if len(fields) > 2:
        raise ValueError(f"the keyword ${key.upper()} must hold two numbers, got {text[:40]!r}")
    return _real(key, fields[0]), _real(key, "".join(fields[1:]))


def scale_of(keywords: Keywords, channel: int) -> Scale:
    """Reads a channel's scale from $PnE, $PnR, $PnG and $TIMESTEP.

    Args:
        keywords: Those of the data set.
        channel: The channel's number, from 1.

    Returns:
        Its scale. Floating-point data is linear whatever $PnE says, as the standard has it.
    """
    name, amplifier, steps, gain = (f"p{channel}{letter}" for letter in "nerg")
    if keywords.get(name, "").lower() == "time":
        return Scale(factor=_real("timestep", keywords.get("timestep", "")) or 1)
    if data_type(keywords, channel) in ("I", "A"):
        decades, first = _amplifier(amplifier, keywords.get(amplifier, ""))
        if decades:
            count = _real(steps, keywords.get(steps, ""))
            if not count:
                raise ValueError(f"channel {channel} is logarithmic, but has no ${steps.upper()}")
            return Scale(decades, count, first or 1)
    return Scale(gain=_real(gain, keywords.get(gain, "")) or 1)


def to_scale_values(values: NDArray[Any], keywords: Keywords) -> None:
    """Turns stored numbers into scale values, in place.

    Args:
        values: The events of a data set, [N, C].
        keywords: Those of that data set.
    """
    scales = {column: scale_of(keywords, column + 1) for column in range(values.shape[1])}
    scales = {column: scale for column, scale in scales.items() if scale != Scale()}
    for rows in pieces(len(values), _BLOCK):
        for column, scale in scales.items():
            part = values[rows, column].astype(np.float64)
            if scale.decades:
                part = 10 ** (scale.decades * part / scale.steps)
            values[rows, column] = part * scale.factor / scale.gain
