"""A spillover matrix in a file of its own."""

import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._files import AnyPath, naming
from plait.io._spillover import expect_invertible
from plait.io._table_files import read_columns


class SpilloverMatrix(NamedTuple):
    """How much of each channel's dye shows in the other channels.

    Attributes:
        names: The names or labels of its C channels.
        values: [C, C], with a row for each dye and a column for each detector.
    """

    names: list[str]
    values: NDArray[Any]


def checked_matrix(names: Any, values: Any) -> SpilloverMatrix:
    """Returns the matrix of `names` and `values`, which must be square and have an inverse."""
    matrix = SpilloverMatrix([str(name) for name in names], np.array(values, np.float64))
    if matrix.values.shape != (len(matrix.names),) * 2 or not matrix.names:
        shape = " x ".join(map(str, matrix.values.shape))
        raise ValueError(
            f"the spillover matrix must be square, with a row and a column for each of its "
            f"{len(matrix.names)} names, got {shape}"
        )
    expect_invertible(matrix.values)
    return matrix


def _detector(title: str) -> str:
    """A channel's name, from FlowJo's "FITC-A :: CD3" too."""
    return title.partition("::")[0].strip() or title


def _in_order(values: NDArray[Any], names: list[str], row_names: list[str]) -> NDArray[Any]:
    """Sorts the rows as the columns are, if they have the same names."""
    rows = [re.sub("^Comp-", "", _detector(name)).casefold() for name in row_names]
    columns = [name.casefold() for name in names]
    return values[[*map(rows.index, columns)]] if sorted(rows) == sorted(columns) else values


def read_spillover(path: AnyPath) -> SpilloverMatrix:
    """Reads a square matrix that stands under a row of channel names.

    Args:
        path: A text table or a workbook. A first column may name or number the rows. A matrix
            whose diagonal is 100 is taken to be in per cent.

    Returns:
        The names, and the matrix as fractions.
    """
    path = Path(path)
    with naming("read_spillover", path):
        columns = read_columns(path)
        if list(columns) == [str(place) for place in range(len(columns))]:
            raise ValueError("the matrix needs a row of channel names above it")
        (title, first), *others = columns.items()
        numbered = title == "0" and len(others) == len(first)
        row_names = first.tolist() if numbered or first.dtype.kind == "O" else []
        titled = dict(others) if row_names else columns
        for name in (name for name, cells in titled.items() if cells.dtype.kind not in "iuf"):
            raise ValueError(f"the column {name[:40]!r} holds words, and not a part of the matrix")
        names = list(map(_detector, titled))
        values = np.array(list(titled.values()), np.float64).T
        if np.isnan(values).any():
            row, column = np.argwhere(np.isnan(values))[0]
            raise ValueError(f"row {row + 1} of the matrix has no value for {names[column][:40]!r}")
        values = _in_order(values, names, list(map(str, row_names)))
        diagonal = checked_matrix(names, values).values.diagonal()
        if np.allclose(diagonal, 100):
            return SpilloverMatrix(names, values / 100)
        if not ((diagonal > 0) & (diagonal < 10)).all():
            raise ValueError("the matrix's diagonal must be 1, or 100 for per cent")
    if not np.allclose(diagonal, 1):
        warnings.warn(
            f"the diagonal of {path} is not 1; check that it holds the spillover matrix, and not "
            "its inverse",
            stacklevel=2,
        )
    return SpilloverMatrix(names, values)
