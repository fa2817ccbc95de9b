"""Files of one array: headerless .bin, and .npy."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait.io._columns import Columns, expect_width, flattened
from plait.io._numpy_files import map_npy


def _numbered(rows: NDArray[Any]) -> Columns:
    expect_width(rows.shape[1])
    return {str(number): column for number, column in enumerate(rows.T)}


def read_bin(path: Path, columns: int | None) -> Columns:
    if columns is None:
        columns = 5 if path.name.lower().endswith(".pcd.bin") else 4
    if columns < 3:
        raise ValueError(f"columns must be at least 3, got {columns}")
    size = path.stat().st_size
    if size % (4 * columns):
        raise ValueError(
            f"{size} bytes are not whole rows of {columns} float32 columns; "
            "the file is truncated, or needs another number of columns"
        )
    return _numbered(np.asarray(np.memmap(path, "<f4", "r")).reshape(-1, columns))


def read_npy(path: Path) -> Columns:
    """Returns the columns, or the fields, of the array in the .npy file `path`."""
    array = map_npy(path)
    if array.dtype.names:
        return flattened({name: array.reshape(-1)[name] for name in array.dtype.names})
    if array.ndim != 2:
        raise ValueError(f"the array must have shape [rows, columns], got {list(array.shape)}")
    return _numbered(array)
