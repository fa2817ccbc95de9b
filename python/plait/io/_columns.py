"""Named columns, which every reader of points and tables gives."""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._progress import pieces
from plait.io._numpy_files import native

Columns = dict[str, NDArray[Any]]

_MOST_COLUMNS = 100_000


def expect_width(columns: int) -> None:
    """Refuses a number of `columns` past the limit."""
    if columns > _MOST_COLUMNS:
        raise ValueError(f"there can be at most {_MOST_COLUMNS} columns, got {columns}")


def expect_distinct(names: list[str]) -> None:
    """Refuses `names` of columns if two are equal."""
    for name, times in Counter(names).items():
        if times > 1:
            raise ValueError(f"{times} columns are named {name[:40]!r}")


def named(names: list[str], columns: list[NDArray[Any]]) -> Columns:
    """Returns `columns` by their `names`. One with an empty name gets its number from 0, or is
    left out if it has no value either, as a spreadsheet's margin."""
    pairs = zip(names, columns, strict=True)
    kept = [(n, v) for n, v in pairs if n or v.dtype.kind != "f" or not np.isnan(v).all()]
    names = [name or str(number) for number, (name, _) in enumerate(kept)]
    expect_distinct(names)
    return {name: values for name, (_, values) in zip(names, kept, strict=True)}


def flattened(columns: Columns) -> Columns:
    """Returns `columns`, with each that has several values a row cut into name_0, name_1, ..."""
    expect_width(sum(math.prod(values.shape[1:]) for values in columns.values()))
    flat = {}
    for name, values in columns.items():
        parts = values.reshape(len(values), math.prod(values.shape[1:])).T
        flat.update({f"{name}_{i}" if len(parts) > 1 else name: p for i, p in enumerate(parts)})
    return flat


def stacked(columns: list[NDArray[Any]]) -> NDArray[Any]:
    """Returns `columns` as [N, C], filled in blocks of rows so that a file is read once."""
    whole = columns[0].base
    if isinstance(whole, np.ndarray) and whole.flags.owndata and whole.shape[1:] == (len(columns),):
        views = (view.__array_interface__ for view in whole.T)
        if whole.flags.c_contiguous and [*views] == [c.__array_interface__ for c in columns]:
            return native(whole)  # a reader has laid them out so already
    rows = np.empty((len(columns[0]), len(columns)), np.result_type(*{c.dtype for c in columns}))
    for block in pieces(len(rows), max((1 << 18) // len(columns), 1024)):
        for place, column in enumerate(columns):
            rows[block, place] = column[block]
    return native(rows)
