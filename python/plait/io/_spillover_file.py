"""A spillover matrix in a file of its own."""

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


def _only_heads_rows(cells: NDArray[Any]) -> bool:
    """Whether a column is empty, or counts the rows. A detector's has a 1 and then fractions."""
    return bool(np.isnan(cells).all() or (len(cells) > 1 and (np.diff(cells) == 1).all()))


def _in_order(values: NDArray[Any], names: list[str], words: list[list[str]]) -> NDArray[Any]:
    """Sorts the rows as the columns are, if a column of `words` gives them the same names."""
    columns = [name.casefold() for name in names]
    for row_names in words:
        rows = [_detector(str(name)).removeprefix("Comp-").casefold() for name in row_names]
        if sorted(rows) == sorted(columns):
            return values[[*map(rows.index, columns)]]
    return values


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
        words = [cells.tolist() for cells in columns.values() if cells.dtype.kind not in "iuf"]
        titled = {name: cells for name, cells in columns.items() if cells.dtype.kind in "iuf"}
        first, cells = next(iter(titled.items()), ("", np.empty(0)))
        if len(titled) == len(cells) + 1 and (first == "0" or _only_heads_rows(cells)):
            del titled[first]
        names = list(map(_detector, titled))
        values = np.array(list(titled.values()), np.float64).T
        if np.isnan(values).any():
            row, column = np.argwhere(np.isnan(values))[0]
            raise ValueError(f"row {row + 1} of the matrix has no value for {names[column][:40]!r}")
        values = _in_order(values, names, words)
        diagonal = checked_matrix(names, values).values.diagonal()
        if np.allclose(diagonal, 100):
            return SpilloverMatrix(names, values / 100)
        if not ((diagonal > 0.5) & (diagonal < 10)).all():
            raise ValueError(
                "the matrix's diagonal must be 1, or 100 for per cent; put its rows in the order "
                "of its columns, or name them"
            )
    if not np.allclose(diagonal, 1):
        warnings.warn(
            f"the diagonal of {path} is not 1; check that it holds the spillover matrix, and not "
            "its inverse",
            stacklevel=2,
        )
    return SpilloverMatrix(names, values)
