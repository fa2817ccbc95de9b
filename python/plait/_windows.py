"""The outputs of a strided window, as a dense convolution has them."""

from typing import Any, NamedTuple

from plait import _core
from plait._coordinates import Integers


class WindowOutputs(NamedTuple):
    """The result of `window_outputs`.

    Attributes:
        coordinates: The output cells, sorted and distinct.
        batch_dims: The row boundaries of the result's clouds, or None if none were given.
    """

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
    """Finds every output cell whose window touches an input. The input needs no order.

    The matching kernel map has the targets `outputs * stride` and the offsets `tap * dilation -
    padding`.

    Args:
        coordinates: [N, D], int32 or int64, with D from 1 to 8.
        kernel_size: The number of taps, for all axes or for each.
        stride: The step from one window to the next.
        padding: How far the window of cell 0 starts before coordinate 0.
        dilation: The spacing of the taps, for all axes or for each.
        shape: The input's extent. It clips the outputs to those of a dense convolution.
        batch_dims: The B + 1 row boundaries of B clouds, or None for one cloud.
        validate: Whether to run the checks that read the data, which wait for a GPU.

    Returns:
        The sorted cells, in units divided by the stride, and their row boundaries.
    """
    return WindowOutputs(
        *_core.window_outputs(
            coordinates,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            shape=shape,
            batch_dims=batch_dims,
            validate=bool(validate),
        )
    )
