"""Compensation by an FCS file's spillover matrix."""

import re

import numpy as np
from numpy.typing import NDArray

from plait._progress import pieces
from plait.io._fcs_text import Keywords

_BLOCK = 1 << 16  # events multiplied at a time


def _spilling_channel(word: str, names: list[str], keywords: Keywords) -> int:
    """Writers give its name, its label, or its number from 1."""
    numbers = [str(n + 1) for n in range(len(names))]
    for known in (names, [keywords.get(f"p{n}s") for n in numbers], numbers):
        if known.count(word) == 1:
            return known.index(word)
    raise ValueError(
        f"the spillover matrix names {word[:40]!r}, which is not one channel of the file"
    )


def undo_spillover(values: NDArray[np.float32], names: list[str], keywords: Keywords) -> None:
    """Multiplies the matrix's channels by its inverse, in place."""
    text = keywords.get("spillover") or keywords.get("spill") or "0"
    head, *fields = (field.strip() for field in text.rstrip(", ").split(","))
    if head == "0":
        raise ValueError("cannot compensate: the file has no spillover matrix")
    count = int(head) if re.fullmatch("[0-9]{1,9}", head) else 0
    if count == 0 or len(fields) != count + count * count:
        raise ValueError(
            f"cannot compensate: the spillover matrix has {len(fields)} entries for {head[:40]!a} "
            "channels; it may have been written with decimal commas"
        )
    columns = [_spilling_channel(word, names, keywords) for word in fields[:count]]
    if len(set(columns)) < count:
        raise ValueError("cannot compensate: the spillover matrix names a channel twice")
    try:
        matrix = np.array(fields[count:], np.float64).reshape(count, count)
    except ValueError:
        raise ValueError(
            "cannot compensate: the spillover matrix holds more than numbers"
        ) from None
    if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix) < count:
        raise ValueError("cannot compensate: the spillover matrix is singular or not finite")
    inverse = np.linalg.inv(matrix)
    for rows in pieces(len(values), _BLOCK):
        block = values[rows]
        block[:, columns] = block[:, columns] @ inverse
