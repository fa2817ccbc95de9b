"""The window of a convolution or a pool, which decides a layer's outputs and its taps."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._coordinates import kernel_offsets
from plait.nn._arguments import Axes, times


class LevelRule(NamedTuple):
    """How a set of coordinates follows from another, for the layers and for the engine alike.

    Without a `size`, cells are rounded down to multiples of `stride`. With one, the cells c become
    c * input_scale + input_shift, each of their `window_outputs` is multiplied by `output_scale`,
    and those outside `shape` are dropped.
    """

    stride: Axes
    size: Axes | None = None
    padding: Axes | None = None
    dilation: Axes | None = None
    input_scale: Axes | None = None
    input_shift: Axes | None = None
    output_scale: Axes | None = None
    shape: Axes | None = None


class Window(NamedTuple):
    """Tap r of output cell o is the input cell o * stride - padding + r * dilation, on each axis.

    That is the rule of a dense convolution and of spconv. Minuet's has a centred padding.
    """

    size: Axes
    stride: Axes
    padding: Axes
    dilation: Axes

    def in_units(self, cell: Axes) -> "Window":
        """The same window, for coordinates that step by `cell` from one input cell to the next."""
        size, *lengths = self
        return Window(size, *(times(length, cell) for length in lengths))

    def mirrored(self) -> "Window":
        """The window of stride 1 whose outputs are the inputs plus each of this one's offsets."""
        axes = zip(self.size, self.dilation, self.padding, strict=True)
        padding = tuple((k - 1) * d - p for k, d, p in axes)
        return Window(self.size, (1,) * len(self.size), padding, self.dilation)

    def offsets(
        self, layout: str = "minuet", unit: Axes | None = None, transposed: bool = False
    ) -> NDArray[Any]:
        """int64 [K, D]: r * dilation - padding for each tap r, in the order of `layout`. Read-only.

        They are multiplied by `unit`, and negated for a `transposed` layer.
        """
        return _offsets(self, layout, unit, transposed)

    def rule(self, **options: Axes | None) -> LevelRule:
        """The rule that makes every output cell whose window touches an input."""
        return LevelRule(self.stride, self.size, self.padding, self.dilation, **options)


def centred_window(size: Axes, stride: Axes, dilation: Axes) -> Window:
    """The window whose taps are those of `kernel_offsets`."""
    padding = [(k - 1) // 2 * d for k, d in zip(size, dilation, strict=True)]
    return Window(size, stride, tuple(padding), dilation)


def pooling_window(size: Axes, stride: Axes, dilation: Axes) -> Window:
    """As `centred_window`, but it is the output's block on an axis where blocks tile the grid."""
    axes = zip(size, stride, dilation, strict=True)
    padding = [0 if k == s and d == 1 else (k - 1) // 2 * d for k, s, d in axes]
    return Window(size, stride, tuple(padding), dilation)


@lru_cache(maxsize=256)
def _offsets(window: Window, layout: Any, unit: Axes | None, transposed: bool) -> NDArray[Any]:
    window = window if unit is None else window.in_units(unit)
    centred = kernel_offsets(len(window.size), window.size, stride=window.dilation, layout=layout)
    shift = np.subtract(centred_window(window.size, (), window.dilation).padding, window.padding)
    offsets: NDArray[Any] = (centred.astype(np.int64) + shift) * (-1 if transposed else 1)
    offsets.flags.writeable = False  # since the cache shares it
    return offsets
