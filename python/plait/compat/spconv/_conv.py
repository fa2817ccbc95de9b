"""spconv's convolution layers."""

import math
from typing import Any

import torch

from plait.compat.spconv import _windows
from plait.compat.spconv._modules import SparseModule
from plait.compat.spconv._tensor import SparseConvTensor
from plait.nn._arguments import check_channels, per_axis
from plait.nn._products import convolve

__all__ = [
    "SparseConv1d",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConv4d",
    "SparseConvTranspose1d",
    "SparseConvTranspose2d",
    "SparseConvTranspose3d",
    "SparseConvTranspose4d",
    "SparseConvolution",
    "SparseInverseConv1d",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseInverseConv4d",
    "SubMConv1d",
    "SubMConv2d",
    "SubMConv3d",
    "SubMConv4d",
]


class SparseConvolution(SparseModule):
    """The base of spconv's convolutions, from a `SparseConvTensor` to a `SparseConvTensor`.

    `weight` is [out_channels, *kernel_size, in_channels / groups].

    Args:
        ndim: The number of spatial axes.
        in_channels: The input's number of channels.
        out_channels: The output's number of channels.
        kernel_size: The number of taps, for all axes or for each.
        stride: The step from one window to the next.
        padding: How far the first window starts before cell 0.
        dilation: The spacing of the taps.
        groups: The number of equal runs of channels that are convolved apart.
        bias: Whether the layer adds a learnt bias.
        subm: Whether the layer keeps its input's rows (submanifold).
        output_padding: Cells added to a transposed layer's `spatial_shape`.
        transposed: Whether the layer makes every finer cell that a tap reaches.
        inverse: Whether the layer returns to the input of the layer with its `indice_key`.
        indice_key: A name that pairs a strided layer with its inverse.
        algo: It is accepted, and has no effect.
        fp32_accum: It is accepted, and has no effect.
        record_voxel_count: Whether a buffer keeps the largest number of output rows so far.
        large_kernel_fast_algo: It is accepted, and has no effect.
        name: A label, which is only stored.
        device: The parameters' device.
        dtype: The parameters' type.
    """

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Any = 3,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: Any = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: str | None = None,
        algo: Any = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        *,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(name)
        owner = type(self).__name__
        check_channels(owner, in_channels, out_channels, groups)
        _windows.set_window(self, ndim, kernel_size, stride, padding, dilation)
        if subm and any(k % 2 == 0 for k in self.kernel_size):
            raise ValueError(f"{owner}: kernel_size must be odd, got {kernel_size}")
        self.conv1x1 = max(self.kernel_size) == 1 and (subm or max(self.stride) == 1)
        if self.conv1x1 and not subm and max(self.padding) > 0:
            raise ValueError(f"{owner}: padding must be 0 at size and stride 1, got {padding}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.subm, self.transposed, self.inverse = subm, transposed, inverse
        self.output_padding = list(per_axis(owner, "output_padding", output_padding, ndim, least=0))
        self.indice_key = indice_key
        self.algo = algo
        _windows.set_voxel_count(self, record_voxel_count and not (subm or inverse))

        shape = out_channels, *self.kernel_size, in_channels // groups
        self.weight = torch.nn.Parameter(torch.empty(shape, dtype=dtype, device=device))
        self.bias = torch.nn.Parameter(self.weight.new_empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the parameters anew, from a uniform distribution."""
        bound = math.prod(self.weight.shape[1:]) ** -0.5
        for parameter in self.parameters(recurse=False):
            torch.nn.init.uniform_(parameter, -bound, bound)

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        """Convolves a tensor.

        Args:
            input: A `SparseConvTensor` with `ndim` axes and `in_channels` channels.

        Returns:
            A `SparseConvTensor` with `out_channels` channels, on the layer's output indices.
        """
        coordinate_set = _windows.coordinate_set_of(self, input)
        result, kernel_map = input, None
        if self.conv1x1 and self.groups == 1:
            # spconv reads this weight's memory as [in, out], so that is what its checkpoints hold.
            kernel = self.weight.reshape(1, self.in_channels, self.out_channels)
        else:
            kernel = self.weight.flatten(1, -2).permute(1, 2, 0)
            if self.subm or self.conv1x1:
                kernel_map = _windows.submanifold(self, coordinate_set)
            elif self.inverse:
                result, kernel_map = _windows.inverse(self, input, coordinate_set)
            else:
                result, kernel_map = _windows.regular(self, input, coordinate_set, self.transposed)
        name = type(self).__name__
        return result.replace_feature(
            convolve(name, input.features, kernel, kernel_map, self.bias, self.groups)
        )

    def extra_repr(self) -> str:
        """Returns the settings that a printed model shows for this layer."""
        return f"{self.in_channels}, {self.out_channels}, {_windows.describe(self)}"


class _SparseConv(SparseConvolution):
    ndim: int
    _mode = ""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: Any = None,
        fp32_accum: bool | None = None,
        **options: Any,
    ) -> None:
        """Makes the layer.

        Args:
            in_channels: The input's number of channels.
            out_channels: The output's number of channels.
            kernel_size: The number of taps, for all axes or for each.
            stride: The step from one window to the next.
            padding: How far the first window starts before cell 0.
            dilation: The spacing of the taps.
            groups: The number of equal runs of channels that are convolved apart.
            bias: Whether the layer adds a learnt bias.
            indice_key: A name that pairs a strided layer with its inverse.
            algo: It is accepted, and has no effect.
            fp32_accum: It is accepted, and has no effect.
            **options: The other keywords of `SparseConvolution`.
        """
        options.update(groups=groups, bias=bias, indice_key=indice_key, algo=algo)
        options.update(subm=self._mode == "subm", transposed=self._mode == "transposed")
        super().__init__(
            self.ndim, in_channels, out_channels, kernel_size, stride, padding, dilation, **options
        )


class _SubMConv(_SparseConv):
    _mode = "subm"


class _SparseConvTranspose(_SparseConv):
    _mode = "transposed"


class _SparseInverseConv(SparseConvolution):
    ndim: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        indice_key: str,
        bias: bool = True,
        algo: Any = None,
        fp32_accum: bool | None = None,
        **options: Any,
    ) -> None:
        """Makes the layer.

        Args:
            in_channels: The input's number of channels.
            out_channels: The output's number of channels.
            kernel_size: That of the layer with the same `indice_key`.
            indice_key: A name that pairs a strided layer with its inverse.
            bias: Whether the layer adds a learnt bias.
            algo: It is accepted, and has no effect.
            fp32_accum: It is accepted, and has no effect.
            **options: The other keywords of `SparseConvolution`.
        """
        options.update(bias=bias, inverse=True, indice_key=indice_key, algo=algo)
        super().__init__(self.ndim, in_channels, out_channels, kernel_size, **options)


class SparseConv1d(_SparseConv):
    """A 1-D convolution with an output wherever a window touches an input."""

    ndim = 1


class SparseConv2d(_SparseConv):
    """A 2-D convolution with an output wherever a window touches an input."""

    ndim = 2


class SparseConv3d(_SparseConv):
    """A 3-D convolution with an output wherever a window touches an input."""

    ndim = 3


class SparseConv4d(_SparseConv):
    """A 4-D convolution with an output wherever a window touches an input."""

    ndim = 4


class SparseConvTranspose1d(_SparseConvTranspose):
    """A 1-D transposed convolution, which makes every finer cell that a tap reaches."""

    ndim = 1


class SparseConvTranspose2d(_SparseConvTranspose):
    """A 2-D transposed convolution, which makes every finer cell that a tap reaches."""

    ndim = 2


class SparseConvTranspose3d(_SparseConvTranspose):
    """A 3-D transposed convolution, which makes every finer cell that a tap reaches."""

    ndim = 3


class SparseConvTranspose4d(_SparseConvTranspose):
    """A 4-D transposed convolution, which makes every finer cell that a tap reaches."""

    ndim = 4


class SparseInverseConv1d(_SparseInverseConv):
    """A 1-D convolution back to the input of the layer with the same `indice_key`."""

    ndim = 1


class SparseInverseConv2d(_SparseInverseConv):
    """A 2-D convolution back to the input of the layer with the same `indice_key`."""

    ndim = 2


class SparseInverseConv3d(_SparseInverseConv):
    """A 3-D convolution back to the input of the layer with the same `indice_key`."""

    ndim = 3


class SparseInverseConv4d(_SparseInverseConv):
    """A 4-D convolution back to the input of the layer with the same `indice_key`."""

    ndim = 4


class SubMConv1d(_SubMConv):
    """A 1-D submanifold convolution, which keeps its input's rows."""

    ndim = 1


class SubMConv2d(_SubMConv):
    """A 2-D submanifold convolution, which keeps its input's rows."""

    ndim = 2


class SubMConv3d(_SubMConv):
    """A 3-D submanifold convolution, which keeps its input's rows."""

    ndim = 3


class SubMConv4d(_SubMConv):
    """A 4-D submanifold convolution, which keeps its input's rows."""

    ndim = 4
