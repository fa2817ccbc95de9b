"""Compensation by an FCS file's spillover matrix."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait.io._fcs_channels import labels_of
from plait.io._fcs_text import Keywords

_BLOCK = 1 << 12  # events multiplied at a time
_COMPENSATED = re.compile(r"(FJ)?Comp-.+|<.+>")  # how FlowJo names a channel that it compensated


class Spillover(NamedTuple):
    """How much of each channel's dye shows in the other channels.

    Attributes:
        columns: The places of the matrix's channels in the table.
        matrix: A row for each dye, and a column for each detector. It has an inverse.
    """

    columns: list[int]
    matrix: NDArray[np.float64]

    def undo(self, values: NDArray[Any]) -> None:
        """Multiplies the matrix's channels by its inverse, in place.

        Args:
            values: The events, [N, C].
        """
        if np.array_equal(self.matrix, np.eye(len(self.matrix))):
            return  # multiplying would spread one channel's NaN to the others
        inverse = np.linalg.inv(self.matrix)
        for first in range(0, len(values), _BLOCK):
            block = values[first : first + _BLOCK]
            block[:, self.columns] = block[:, self.columns] @ inverse


def expect_invertible(matrix: NDArray[np.float64]) -> None:
    """Refuses a square `matrix` that cannot compensate."""
    if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix) < len(matrix):
        raise ValueError("the spillover matrix is singular or not finite")


def expect_uncompensated(name: str) -> None:
    """Refuses the channel `name` if it shows that FlowJo has compensated it."""
    if _COMPENSATED.fullmatch(name):
        raise ValueError(f"the channel {name[:40]!r} is compensated already")


def _columns(words: list[str], names: list[str], keywords: Keywords) -> list[int]:
    """The places of the matrix's channels. Writers give names, labels, or numbers from 1."""
    spellings = names, labels_of(keywords, len(names)), [str(n + 1) for n in range(len(names))]
    columns = []
    for word in words:
        known = next((known for known in spellings if known.count(word) == 1), None)
        if known is None:
            raise ValueError(
                f"the spillover matrix names {word[:40]!r}, which is not one channel of the file"
            )
        columns.append(known.index(word))
        if known is not names:
            expect_uncompensated(names[columns[-1]])
    if len(set(columns)) < len(columns):
        raise ValueError("the spillover matrix names a channel twice")
    return columns


def spillover_of(names: list[str], keywords: Keywords) -> Spillover:
    """Reads the matrix in $SPILLOVER or SPILL.

    Args:
        names: Those of the channels.
        keywords: Those of the data set.

    Returns:
        The matrix, and its channels.

    Raises:
        ValueError: There is no matrix that can be used. The message says why.
    """
    text = keywords.get("spillover") or keywords.get("spill") or "0"
    head, *fields = (field.strip() for field in text.rstrip(", ").split(","))
    if head == "0":
        raise ValueError("the file has no spillover matrix")
    if not re.fullmatch("0{0,9}[1-9][0-9]{0,8}", head):
        raise ValueError(f"the spillover matrix begins with {head[:40]!a}, and not with its size")
    count = int(head)
    numbers = fields[count:]
    commas = len(numbers) > count * count and not any("." in field for field in numbers)
    if commas and len(numbers) == 2 * count * count:  # each number has its decimal comma
        numbers = list(map(".".join, zip(numbers[::2], numbers[1::2], strict=True)))
    if len(numbers) != count * count:
        cause = "; it may have been written with decimal commas" if commas else ""
        raise ValueError(
            f"the spillover matrix has {len(numbers)} numbers for {head!a} channels, which need "
            f"{count * count}{cause}"
        )
    columns = _columns(fields[:count], names, keywords)
    try:
        matrix = np.array(numbers, np.float64).reshape(count, count)
    except ValueError:
        raise ValueError("the spillover matrix holds more than numbers") from None
    expect_invertible(matrix)
    return Spillover(columns, matrix)


def undo_spillover(values: NDArray[Any], names: list[str], keywords: Keywords) -> None:
    """Compensates a data set by its own matrix, in place.

    Args:
        values: Its events, [N, C], as scale values.
        names: Those of its channels.
        keywords: Those of the data set.
    """
    try:
        spillover = spillover_of(names, keywords)
    except ValueError as error:
        raise ValueError(f"cannot compensate: {error}") from None
    spillover.undo(values)
