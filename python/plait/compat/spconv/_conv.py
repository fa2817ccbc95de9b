"""spconv's convolution."""

import math
from typing import Any

import torch

from plait.compat.spconv import _windows
from plait.compat.spconv._duplicates import merge_rows
from plait.compat.spconv._tensor import SparseConvTensor
from plait.nn._arguments import check_channels, per_axis
from plait.nn._layer_conv import convolve


class SparseConvolution(_windows.WindowLayer):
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
        fp32_accum: It is accepted, and has no effect: 16-bit values are always summed in float32.
        record_voxel_count: Whether a buffer keeps the largest number of output rows so far.
        act_type: It must be None. Put an activation after the layer.
        act_alpha: It must be 0.
        act_beta: It must be 0.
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
        act_type: Any = None,
        act_alpha: float = 0,
        act_beta: float = 0,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(name)
        owner = type(self).__name__
        check_channels(owner, in_channels, out_channels, groups)
        if getattr(act_type, "name", act_type) not in (None, "None_") or act_alpha or act_beta:
            raise ValueError(
                f"{owner}: act_type, act_alpha and act_beta are not supported; "
                "put an activation such as torch.nn.ReLU after the layer"
            )
        self.subm, self.transposed, self.inverse = subm, transposed, inverse
        self._set_window(ndim, kernel_size, stride, padding, dilation)
        self.conv1x1 = max(self.kernel_size) == 1 and (subm or max(self.stride) == 1)
        if self.conv1x1 and not subm and max(self.padding) > 0:
            raise ValueError(f"{owner}: padding must be 0 at size and stride 1, got {padding}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.output_padding = list(per_axis(owner, "output_padding", output_padding, ndim, least=0))
        self.indice_key = indice_key
        self.algo, self.fp32_accum = algo, fp32_accum
        self._set_voxel_count(record_voxel_count and not (subm or inverse))

        shape = out_channels, *self.kernel_size, in_channels // groups
        self.weight = torch.nn.Parameter(torch.empty(shape, dtype=dtype, device=device))
        self.bias = torch.nn.Parameter(self.weight.new_empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the parameters anew, from a uniform distribution."""
        bound = math.prod(self.weight.shape[1:]) ** -0.5
        for parameter in self.parameters(recurse=False):
            torch.nn.init.uniform_(parameter, -bound, bound)

    @property
    def weight_shape(self) -> list[int]:
        """The shape of `weight`."""
        return list(self.weight.shape)

    def is_inverseable(self) -> bool:
        """Whether an inverse layer can return along this one."""
        return self.indice_key is not None and not self.subm

    def forward(
        self, input: SparseConvTensor, add_input: SparseConvTensor | None = None
    ) -> SparseConvTensor:
        """Convolves a tensor.

        Args:
            input: A `SparseConvTensor` with `ndim` axes and `in_channels` channels.
            add_input: A tensor on the output's indices, which is added to the result.

        Returns:
            A `SparseConvTensor` with `out_channels` channels, on the layer's output indices.
        """
        coordinate_set = _windows.coordinate_set_of(self, input)
        result, features = input, input.features
        kernel_map: Any = coordinate_set
        kernel, out_first = self.weight, self.groups > 1 or not self.conv1x1
        if not out_first:
            # spconv reads this weight's memory as [in, out], so that is what its checkpoints hold.
            kernel = kernel.reshape(1, self.in_channels, self.out_channels)
        elif self.subm or self.conv1x1:
            paired = not coordinate_set.distinct and input._duplicates == "keep"
            kernel_map = _windows.submanifold(self, coordinate_set, paired)
            if paired:
                features = torch.cat([features, merge_rows(features, coordinate_set, "sum")])
        elif self.inverse:
            result, kernel_map = _windows.inverse(self, input, coordinate_set)
        else:
            result, kernel_map = _windows.regular(self, input, coordinate_set, self.transposed)
            if not coordinate_set.distinct:
                features = merge_rows(features, coordinate_set, "sum")
        name = type(self).__name__
        result = result.replace_feature(
            convolve(name, features, kernel, kernel_map, self.bias, self.groups, out_first)
        )
        return result if add_input is None else result + add_input

    def extra_repr(self) -> str:
        """Returns the settings that a printed model shows for this layer."""
        return f"{self.in_channels}, {self.out_channels}, {super().extra_repr()}"


def is_sparse_conv(module: torch.nn.Module) -> bool:
    """Tells whether a module is one of spconv's convolutions.

    Args:
        module: Any module.

    Returns:
        True for a `SparseConvolution`.
    """
    return isinstance(module, SparseConvolution)
