"""cumm's tensor, as a wrapper of a NumPy array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._pickled import Versioned


class Tensor(Versioned):
    """An array in host memory, which the voxel generators take and return.

    Args:
        array: The NumPy array, which is not copied.
    """

    def __init__(self, array: NDArray[Any]) -> None:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"from_numpy: array must be a NumPy array, got {type(array).__name__}")
        self._array = array

    @property
    def shape(self) -> list[int]:
        """The length of each axis."""
        return list(self._array.shape)

    def cpu(self) -> "Tensor":
        """This tensor, which is always in host memory."""
        return self

    def numpy(self) -> NDArray[Any]:
        """A copy of the array."""
        return self._array.copy()

    def numpy_view(self) -> NDArray[Any]:
        """The array itself."""
        return self._array


def from_numpy(array: NDArray[Any]) -> Tensor:
    """Wraps a NumPy array.

    Args:
        array: Any array.

    Returns:
        A tensor that shares its memory.
    """
    return Tensor(array)
