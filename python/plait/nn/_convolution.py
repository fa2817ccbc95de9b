"""Convolution layers."""

import math
from typing import Any, Literal

import torch

from plait._coordinates import Integers, kernel_offsets
from plait._pickled import Versioned
from plait.nn._arguments import (
    axis_count,
    check_channels,
    expect_axes,
    expect_floating,
    kernel_extent,
    per_axis,
)
from plait.nn._geometry import layer_map, submanifold_map
from plait.nn._layer_conv import convolve
from plait.nn._tensor import SparseTensor, expect_sparse
from plait.nn._window import centred_window


class SparseConv(Versioned, torch.nn.Module):
    """A sparse convolution, from a `SparseTensor` to a `SparseTensor`.

    Output j is the bias plus the sum over the taps k of the input at `C[j] + offset[k]` times
    `kernel[k]`. `kernel` is [K, in_channels / groups, out_channels], in the order of
    `kernel_offsets`.

    Args:
        ndim: The number of spatial axes, from 1 to 8.
        in_channels: The input's number of channels.
        out_channels: The output's number of channels.
        kernel_size: The number of taps, for all axes or for each.
        stride: The factor by which the output is coarser. 1 keeps the input's rows, and a larger
            one gives the sorted cells `floor(c / T) * T`, where T is the output's stride.
        dilation: The spacing of the taps, for all axes or for each.
        bias: Whether the layer adds a learnt bias.
        transposed: Whether the layer returns to the finer tensor that the input came from.
        dtype: The parameters' type.
        device: The parameters' device.
        groups: The number of equal runs of channels that are convolved apart.
        generative: Whether the layer makes every cell that a tap joins to an input.
        layout: The order of the taps. The last axis varies fastest under "minuet", and the first
            under "minkowski". "torchsparse" is "minkowski" for an odd number of taps, and "minuet"
            for an even one.

    Examples:
        >>> import torch
        >>> from plait import nn
        >>> x = nn.SparseTensor(torch.tensor([[1.0], [2], [3]]), torch.tensor([[0], [1], [3]]))
        >>> y = nn.SparseConv(1, in_channels=1, out_channels=8, kernel_size=2, stride=2)(x)
        >>> y.C.tolist(), y.F.shape
        ([[0], [2]], torch.Size([2, 8]))
    """

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Integers,
        stride: Integers = 1,
        dilation: Integers = 1,
        bias: bool = False,
        transposed: bool = False,
        dtype: torch.dtype | None = None,
        device: Any = None,
        *,
        groups: int = 1,
        generative: bool = False,
        layout: Literal["minuet", "minkowski", "torchsparse"] = "minuet",
    ) -> None:
        super().__init__()
        name = type(self).__name__
        self.ndim = axis_count(name, ndim)
        kernel_offsets(ndim, 1, layout=layout)  # checks the layout
        check_channels(name, in_channels, out_channels, groups)
        expect_floating(name, "dtype", dtype or torch.float32)
        self.in_channels = int(in_channels)
        self.out_channels = int(out_channels)
        self.kernel_size = kernel_extent(name, kernel_size, ndim)
        self.stride = per_axis(name, "stride", stride, ndim)
        self.dilation = per_axis(name, "dilation", dilation, ndim)
        self.transposed = bool(transposed)
        self.generative = bool(generative)
        self.groups = int(groups)
        self.layout = layout

        def parameter(*shape: int) -> torch.nn.Parameter:
            return torch.nn.Parameter(torch.empty(shape, dtype=dtype, device=device))

        self.kernel = parameter(math.prod(self.kernel_size), in_channels // groups, out_channels)
        self.register_parameter("bias", parameter(out_channels) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the parameters anew, from a uniform distribution."""
        channels = self.out_channels if self.transposed else self.in_channels
        bound = (len(self.kernel) * channels / self.groups) ** -0.5
        for parameter in self.parameters(recurse=False):
            torch.nn.init.uniform_(parameter, -bound, bound)

    def _check_input(self, x: SparseTensor) -> None:
        expect_sparse(type(self).__name__, x)
        expect_axes(type(self).__name__, self.ndim, len(x._levels[-1].stride))

    def forward(self, x: SparseTensor) -> SparseTensor:
        """Convolves a tensor.

        Args:
            x: A `SparseTensor` with `ndim` axes and `in_channels` channels.

        Returns:
            A `SparseTensor` with `out_channels` channels, on the layer's output coordinates.
        """
        self._check_input(x)
        name = type(self).__name__
        levels = x._levels
        kernel_map: Any = levels[-1]
        size, is_strided = self.kernel_size, max(self.stride) > 1
        has_map = is_strided or max(size) > 1 or self.groups > 1
        if is_strided or (has_map and (self.transposed or self.generative)):
            window = centred_window(size, self.stride, self.dilation)
            levels, kernel_map = layer_map(
                name, levels, window, self.layout, self.transposed, self.generative
            )
        elif has_map:
            kernel_map = submanifold_map(levels[-1], size, self.dilation, self.layout)
        return x._of(convolve(name, x.F, self.kernel, kernel_map, self.bias, self.groups), levels)

    def extra_repr(self) -> str:
        """Returns the settings that a printed model shows for this layer."""
        ones = (1,) * self.ndim
        defaults = {
            "kernel_size": None,
            "stride": ones,
            "dilation": ones,
            "groups": 1,
            "transposed": False,
            "generative": False,
            "layout": "minuet",
        }
        shown = [f"{k}={getattr(self, k)!r}" for k, v in defaults.items() if getattr(self, k) != v]
        channels = f"{self.in_channels}, {self.out_channels}"
        return ", ".join([channels, *shown, f"bias={self.bias is not None}"])


class SparseConv3d(SparseConv):
    """`SparseConv` on three axes.

    Args:
        in_channels: The input's number of channels.
        out_channels: The output's number of channels.
        kernel_size: The number of taps, for all axes or for each.
        stride: The factor by which the output is coarser. 1 keeps the input's rows, and a larger
            one gives the sorted cells `floor(c / T) * T`, where T is the output's stride.
        dilation: The spacing of the taps, for all axes or for each.
        bias: Whether the layer adds a learnt bias.
        dtype: The parameters' type.
        device: The parameters' device.
        **options: `transposed`, `groups`, `generative` and `layout`, as in `SparseConv`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Integers,
        stride: Integers = 1,
        dilation: Integers = 1,
        bias: bool = False,
        dtype: torch.dtype | None = None,
        device: Any = None,
        **options: Any,
    ) -> None:
        options.update(dtype=dtype, device=device)
        super().__init__(
            3, in_channels, out_channels, kernel_size, stride, dilation, bias, **options
        )
