"""The columns of a .npy file."""

from pathlib import Path

from plait.io._columns import Columns, expect_width, flattened
from plait.io._numpy_files import map_npy


def read_npy(path: Path) -> Columns:
    """Returns the columns, or the fields, of the array in the .npy file `path`."""
    array = map_npy(path)
    if array.dtype.names:
        return flattened({name: array.reshape(-1)[name] for name in array.dtype.names})
    if array.ndim != 2:
        raise ValueError(f"the array must have shape [rows, columns], got {list(array.shape)}")
    expect_width(array.shape[1])
    return {str(number): column for number, column in enumerate(array.T)}
