"""Headerless .bin files: rows of float32, whose width is told from the values.

Cut at the right width, or a multiple of it, the columns differ in their distributions: heights,
intensities and colours each have their own. Cut at another, each column is a mixture of several.
A contingency table of the values' quantiles against their columns shows that in any order of rows.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait.io._columns import Columns, expect_width

_WIDTHS = range(3, 17)
_STRETCHES, _STRETCH_VALUES = 32, 512  # the sample of a large file
_CLEAR = 4.3  # standard deviations, which chance passes once in 100,000 tries
_ASK = "give their number as columns (--columns)"


class _Evidence(NamedTuple):
    """How much the columns differ when the values are cut at one width."""

    information: float  # the G statistic, less what chance gives
    significance: float  # Pearson's chi-squared, in standard deviations of a normal variable
    freedom: int


def _evidence(bins: NDArray[Any], columns: NDArray[Any], width: int) -> _Evidence:
    """Weighs the table that counts the values of each bin in each column."""
    cells = np.bincount(bins * width + columns, minlength=(bins.max() + 1) * width)
    table = cells.reshape(-1, width)
    independent = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(bins)
    freedom = max((int(table.any(axis=1).sum()) - 1) * (width - 1), 1)
    seen, expected = table[table > 0], independent[table > 0]
    chi_squared = seen @ (seen / expected) - len(bins)
    variance = 2 / (9 * freedom)  # of the cube root, by Wilson and Hilferty's approximation
    significance = (np.cbrt(chi_squared / freedom) - 1 + variance) / np.sqrt(variance)
    return _Evidence(2 * seen @ np.log(seen / expected) - freedom, significance, freedom)


def _width(values: NDArray[Any], usual: int) -> int:
    """The width that the values show, which is `usual` unless they clearly speak against it."""
    places = np.arange(min(len(values), _STRETCHES * _STRETCH_VALUES))
    places += places // _STRETCH_VALUES * ((len(values) - len(places)) // (_STRETCHES - 1))
    places = places[~np.isnan(values[places])]  # a missing point is alike in all columns
    sample = values[places]
    if not len(sample):
        return usual
    count = int(np.clip(np.sqrt(len(sample)) / 2, 3, 16))
    bins = np.searchsorted(np.sort(sample)[len(sample) * np.arange(1, count) // count], sample)
    tried = {width: _evidence(bins, places % width, width) for width in _WIDTHS}
    # Akaike's criterion, so that a multiple of the width does not win by chance.
    best = max(_WIDTHS, key=lambda width: tried[width].information - tried[width].freedom)
    if tried[best].significance < _CLEAR or tried[best].information <= 0:
        return usual
    shares = {width: tried[width].information / tried[best].information for width in _WIDTHS}
    divisors = [w for w in _WIDTHS if best % w == 0 and tried[w].significance >= _CLEAR]
    # Where lasers fire in turn, alternate rows differ too, but less than the columns do. A name
    # that says nuScenes is not doubted for that.
    if shares[usual] > 0.55 or (usual == 5 and tried[usual].significance >= _CLEAR):
        return usual
    # Rows of 6, with colours or normals, look in part like rows of 3. They are known by explaining
    # far more, or by halves that are told apart: up to one bit of information a value.
    bits = (tried[6].information - tried[3].information) / (2 * np.log(2) * len(sample))
    if {3, 6} <= {*divisors} and (shares[3] < 0.44 * shares[6] or bits > 0.8):
        divisors.remove(3)
    if shares[divisors[0]] < 0.85:
        raise ValueError(f"a row may have {divisors[0]} or {best} columns; {_ASK}")
    return divisors[0]


def read_bin(path: Path, columns: int | None) -> Columns:
    """Maps a file of little-endian float32 rows.

    Args:
        path: The file, which is not empty.
        columns: How many values a row has, or None to tell that from the values.

    Returns:
        The columns, named by their numbers from 0.
    """
    if columns is not None and columns < 3:
        raise ValueError(f"columns must be at least 3, got {columns}")
    data = np.asarray(np.memmap(path, np.uint8, "r"))
    values = data[: len(data) // 4 * 4].view("<f4")
    usual = 5 if path.name.lower().endswith(".pcd.bin") else 4
    width = columns or _width(values, usual)
    if len(data) % (4 * width):
        raise ValueError(
            f"{len(data)} bytes are not whole rows of {width} float32 columns; "
            f"the file is truncated, or has other columns: {_ASK}"
        )
    expect_width(width)
    rows = values.reshape(-1, width)
    if columns is None:
        # Other bytes, read as float32, have random exponents. The largest mark missing points.
        with np.errstate(invalid="ignore"):
            sizes = abs(rows[:: len(rows) // 1000 + 1, :3])
            if np.mean((sizes > 1e15) & (sizes < 1e38)) > 0.05:
                raise ValueError(
                    "its values are no coordinates as little-endian float32, and may be float64; "
                    f"save them as .npy or, if the columns are float32, {_ASK}"
                )
    return {str(number): column for number, column in enumerate(rows.T)}
