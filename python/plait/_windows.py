"""The outputs of a strided window, as a dense convolution has them."""

from typing import Any, NamedTuple

from plait import _core
from plait._coordinates import Integers

__all__ = ["window_outputs"]


class WindowOutputs(NamedTuple):
    coordinates: Any
    batch_dims: Any


def window_outputs(
    coordinates: Any,
    kernel_size: Integers,
    stride: Integers,
    *,
    padding: Integers = 0,
    dilation: Integers = 1,
    shape: Integers | None = None,
    batch_dims: Any = None,
    validate: bool = True,
) -> WindowOutputs:
    """Every output cell whose window touches an input: sorted, in units divided by the stride.

    The input needs no order. `shape` is its extent, and clips the outputs to those of a dense
    convolution. The matching kernel map has the targets `outputs * stride` and the offsets
    `tap * dilation - padding`.
    """
    window = kernel_size, stride, padding, dilation, shape
    return WindowOutputs(*_core.window_outputs(coordinates, *window, batch_dims, bool(validate)))
