"""The sampled product (SDDMM) and the softmax, which compute new values for a tensor's slots."""

from __future__ import annotations

from typing import Any

from plait import _core
from plait._autograd import wants_operator
from plait.sparse._arrays import Array
from plait.sparse._interop.importing import from_package
from plait.sparse._storage import BaseTensor
from plait.sparse._values import on_pattern_of


def _tensor_of(a: Any, operation: str) -> BaseTensor:
    """Returns a Tensor, or what `Tensor.from_package` makes of another library's array."""
    if isinstance(a, BaseTensor):
        return a
    try:
        return from_package(BaseTensor, a, validate=True)
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace("Tensor.from_package", f"{operation}: a", 1)) from None


def sddmm(a: Any, x: Array, y: Array) -> Array:
    """Computes the elements of `x @ y.T` for which `a` has slots. The result repeats bit for bit.

    In PyTorch, gradients reach `x` and `y`.

    Args:
        a: A Tensor of shape [..., m, n] in any format, or anything that `Tensor.from_package`
            takes. Its values are no factor of the result.
        x: A dense array, [..., m, d], of the library and device of `a`.
        y: A dense array, [..., n, d]. The batch axes of both broadcast to those of `a`.

    Returns:
        A flat array in the order of `a.val`, with `sum(x[i] * y[j])` in the slot of (i, j). Slots
        outside the tensor, and the fillers of a DELTA level, get 0.

    Examples:
        >>> import numpy as np
        >>> from plait.sparse import Tensor, sddmm
        >>> a = Tensor.from_coo([[0, 1], [1, 1]], [1, 1], (2, 2))
        >>> x = np.array([[1.0, 2], [3, 4]])
        >>> sddmm(a, x, x).tolist()
        [11.0, 25.0]
    """
    storage = _tensor_of(a, "sddmm")._current("sddmm")
    if wants_operator(storage.arrays[-1], x, y):
        from plait.sparse import _gradients

        return _gradients.sddmm(storage, x, y)
    return _core.sddmm(storage, x, y)


def softmax(a: Any, axis: int = -1) -> Any:
    """Computes the softmax of each row's entries. An empty row stays empty, and padding stays 0.

    In PyTorch, gradients reach the values of `a`.

    Args:
        a: A Tensor of real values in any format, or anything that `Tensor.from_package` takes.
        axis: The axis along which a row runs.

    Returns:
        A Tensor with the format and the indices of `a`. Integers give float64.

    Examples:
        >>> from plait.sparse import Tensor, softmax
        >>> a = Tensor.from_coo([[0, 0], [0, 2], [2, 1]], [5.0, 5.0, -9.0], (3, 3))
        >>> softmax(a).val.tolist()
        [0.5, 0.5, 1.0]
    """
    tensor = _tensor_of(a, "softmax")
    storage = tensor._current("softmax")
    if wants_operator(storage.arrays[-1]):
        from plait.sparse import _gradients

        return on_pattern_of(tensor, _gradients.softmax(storage, axis))
    return on_pattern_of(tensor, _core.sparse_softmax(storage, axis))
