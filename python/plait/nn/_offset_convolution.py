"""A convolution with any offsets, onto any coordinates."""

from typing import Any

import numpy as np
import torch

from plait._pickled import Versioned
from plait.nn._arguments import MAX_TAPS, check_channels, expect_axes, expect_floating
from plait.nn._layer_conv import convolve
from plait.nn._sets import Offsets, joinable, map_between
from plait.nn._tensor import SparseTensor, expect_sparse


def _checked_offsets(owner: str, offsets: Any) -> Offsets:
    taps = np.asarray(offsets.cpu() if isinstance(offsets, torch.Tensor) else offsets)
    if taps.ndim != 2 or not (1 <= len(taps) <= MAX_TAPS and 1 <= taps.shape[1] <= 8):
        raise ValueError(
            f"{owner}: offsets must be [K, D], with 1 to {MAX_TAPS} taps and 1 to 8 axes, "
            f"got shape {taps.shape}"
        )
    if taps.dtype.kind not in "iu":
        raise TypeError(f"{owner}: offsets must be integers, got {taps.dtype}")
    if taps.min() < -(2**31) or taps.max() >= 2**31:
        raise ValueError(f"{owner}: offsets must fit int32, got {taps.min()} to {taps.max()}")
    return tuple(map(tuple, taps.tolist()))


class OffsetConv(Versioned, torch.nn.Module):
    """A sparse convolution whose taps are any offsets, and whose outputs may be any coordinates.

    The output at c is the bias plus the sum over the taps k of the input at `c + offsets[k] * step`
    times `kernel[k]`. On each axis, the step is the finer of the input's and the output's strides.

    Args:
        in_channels: The input's number of channels.
        out_channels: The output's number of channels.
        offsets: Integers, [K, D]. `plait.kernel_offsets` lists those of a cube.
        bias: Whether the layer adds a learnt bias.
        dtype: The parameters' type.
        device: The parameters' device.
        groups: The number of equal runs of channels that are convolved apart.

    Examples:
        >>> import torch
        >>> from plait import nn
        >>> x = nn.SparseTensor(torch.ones(3, 1), torch.tensor([[0], [1], [5]]))
        >>> onto = nn.SparseTensor(torch.empty(2, 0), torch.tensor([[9], [2]]))
        >>> y = nn.OffsetConv(1, 8, [[-4], [3]])(x, onto)
        >>> y.C.tolist(), y.F.shape
        ([[9], [2]], torch.Size([2, 8]))
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        offsets: Any,
        bias: bool = False,
        dtype: torch.dtype | None = None,
        device: Any = None,
        *,
        groups: int = 1,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        check_channels(name, in_channels, out_channels, groups)
        expect_floating(name, "dtype", dtype or torch.float32)
        self.in_channels, self.out_channels = int(in_channels), int(out_channels)
        self.offsets = _checked_offsets(name, offsets)
        self.groups = int(groups)

        def parameter(*shape: int) -> torch.nn.Parameter:
            return torch.nn.Parameter(torch.empty(shape, dtype=dtype, device=device))

        self.kernel = parameter(len(self.offsets), in_channels // groups, out_channels)
        self.register_parameter("bias", parameter(out_channels) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the parameters anew, from a uniform distribution."""
        bound = (len(self.offsets) * self.in_channels / self.groups) ** -0.5
        for parameter in self.parameters(recurse=False):
            torch.nn.init.uniform_(parameter, -bound, bound)

    def forward(self, x: SparseTensor, onto: SparseTensor | None = None) -> SparseTensor:
        """Convolves a tensor.

        Args:
            x: A `SparseTensor` with `in_channels` channels.
            onto: A tensor of as many clouds, whose coordinates the output takes. Its features are
                not read. It defaults to `x`.

        Returns:
            A `SparseTensor` with `out_channels` channels, on the rows of `onto`.
        """
        name = type(self).__name__
        onto = x if onto is None else onto
        expect_sparse(name, x)
        expect_sparse(name, onto)
        expect_axes(name, len(self.offsets[0]), x.ndim)
        sources, targets = joinable(name, x._levels[-1], onto._levels[-1])
        step = tuple(map(min, sources.stride, targets.stride))
        kernel_map = map_between(sources, targets, self.offsets, step)
        features = convolve(name, x.F, self.kernel, kernel_map, self.bias, self.groups)
        return x._of(features, onto._levels)

    def extra_repr(self) -> str:
        """Returns the settings that a printed model shows for this layer."""
        return (
            f"{self.in_channels}, {self.out_channels}, taps={len(self.offsets)}, "
            f"groups={self.groups}, bias={self.bias is not None}"
        )
