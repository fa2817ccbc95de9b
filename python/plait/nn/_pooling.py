"""Pooling layers."""

import torch

from plait._coordinates import Integers
from plait._pickled import Versioned
from plait.nn._arguments import axis_count, expect_axes, kernel_extent, per_axis
from plait.nn._functions import global_avg_pool, global_max_pool, global_sum_pool
from plait.nn._geometry import layer_map
from plait.nn._reductions import pool_windows
from plait.nn._tensor import SparseTensor, expect_sparse
from plait.nn._window import pooling_window


class _LocalPool(Versioned, torch.nn.Module):
    _reduce: str
    _transposed = False

    def __init__(
        self,
        ndim: int,
        kernel_size: Integers,
        stride: Integers | None = None,
        dilation: Integers = 1,
    ) -> None:
        """Makes a pool, whose output coordinates are those of a `SparseConv` of this stride.

        On an axis whose size equals its stride, a window is the block of cells that its output
        stands for. On any other axis it is centred, as `SparseConv`'s is.
        """
        super().__init__()
        name = type(self).__name__
        self.ndim = axis_count(name, ndim)
        self.kernel_size = kernel_extent(name, kernel_size, ndim)
        self.stride = per_axis(name, "stride", kernel_size if stride is None else stride, ndim)
        self.dilation = per_axis(name, "dilation", dilation, ndim)

    def forward(self, x: SparseTensor) -> SparseTensor:
        """Pools each window of a tensor.

        Args:
            x: A `SparseTensor` with `ndim` axes.

        Returns:
            A `SparseTensor` with the same channels, on the layer's output coordinates.
        """
        name = type(self).__name__
        expect_sparse(name, x)
        expect_axes(name, self.ndim, x.ndim)
        window = pooling_window(self.kernel_size, self.stride, self.dilation)
        levels, kernel_map = layer_map(name, x._levels, window, transposed=self._transposed)
        return x._of(pool_windows(x.F, kernel_map, self._reduce), levels)

    def extra_repr(self) -> str:
        """Returns the settings that a printed model shows for this layer."""
        return f"kernel_size={self.kernel_size}, stride={self.stride}, dilation={self.dilation}"


class MaxPool(_LocalPool):
    """Gives the maximum of the inputs in each window, or 0 if it has none.

    Args:
        ndim: The number of spatial axes, from 1 to 8.
        kernel_size: The window's extent, for all axes or for each.
        stride: The factor by which the output is coarser. It defaults to `kernel_size`, and each
            row then lies in exactly one window.
        dilation: The spacing of the taps, for all axes or for each.

    Examples:
        >>> import torch
        >>> from plait import nn
        >>> x = nn.SparseTensor(torch.tensor([[1.0], [2], [3]]), torch.tensor([[0], [1], [3]]))
        >>> nn.MaxPool(1, 3)(x).F.tolist()
        [[2.0], [3.0]]
    """

    _reduce = "max"


class AvgPool(_LocalPool):
    """Gives the mean of the inputs in each window. Empty cells are not counted.

    Args:
        ndim: The number of spatial axes, from 1 to 8.
        kernel_size: The window's extent, for all axes or for each.
        stride: The factor by which the output is coarser. It defaults to `kernel_size`, and each
            row then lies in exactly one window.
        dilation: The spacing of the taps, for all axes or for each.
    """

    _reduce = "mean"


class SumPool(_LocalPool):
    """Gives the sum of the inputs in each window.

    Args:
        ndim: The number of spatial axes, from 1 to 8.
        kernel_size: The window's extent, for all axes or for each.
        stride: The factor by which the output is coarser. It defaults to `kernel_size`, and each
            row then lies in exactly one window.
        dilation: The spacing of the taps, for all axes or for each.
    """

    _reduce = "sum"


class Unpool(_LocalPool):
    """Returns to the finer tensor that the input came from, as the transpose of `SumPool`.

    Each finer row gets the sum of the inputs whose window holds it. Where the size equals the
    stride, that is a copy of its block's row.

    Args:
        ndim: The number of spatial axes, from 1 to 8.
        kernel_size: The window's extent, for all axes or for each.
        stride: The factor by which the output is finer. It defaults to `kernel_size`.
        dilation: The spacing of the taps, for all axes or for each.
    """

    _reduce = "sum"
    _transposed = True


class GlobalAvgPool(torch.nn.Module):
    """Gives each cloud's mean, as `functional.global_avg_pool` does."""

    def forward(self, x: SparseTensor) -> torch.Tensor:
        """Pools each cloud to one row.

        Args:
            x: A `SparseTensor` of B clouds and C channels.

        Returns:
            [B, C], the mean of each cloud's features.
        """
        return global_avg_pool(x)


class GlobalMaxPool(torch.nn.Module):
    """Gives each cloud's maximum, as `functional.global_max_pool` does."""

    def forward(self, x: SparseTensor) -> torch.Tensor:
        """Pools each cloud to one row.

        Args:
            x: A `SparseTensor` of B clouds and C channels.

        Returns:
            [B, C], the maximum of each cloud's features.
        """
        return global_max_pool(x)


class GlobalSumPool(torch.nn.Module):
    """Gives each cloud's sum, as `functional.global_sum_pool` does."""

    def forward(self, x: SparseTensor) -> torch.Tensor:
        """Pools each cloud to one row.

        Args:
            x: A `SparseTensor` of B clouds and C channels.

        Returns:
            [B, C], the sum of each cloud's features.
        """
        return global_sum_pool(x)
