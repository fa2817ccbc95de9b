"""MinkowskiEngine's convolutions. Their parameters have its shapes, so its checkpoints load."""

from typing import Any

import torch

from plait._coordinates import Integers
from plait._pickled import Versioned
from plait.compat.minkowski._kernel import KernelGenerator, kernel_map_of, kernel_of
from plait.compat.minkowski._options import ConvolutionMode
from plait.compat.minkowski._tensors import SparseTensor, expect_sparse
from plait.nn._arguments import check_channels, expect_axes
from plait.nn._layer_conv import convolve


class _Convolution(Versioned, torch.nn.Module):
    is_transpose = False
    _channelwise = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Integers = -1,
        stride: Integers = 1,
        dilation: Integers = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        convolution_mode: ConvolutionMode = ConvolutionMode.DEFAULT,
        dimension: int | None = None,
    ) -> None:
        """Makes the layer. `kernel` is [K, in, out], or [in, out] at size 1 and stride 1.

        Args:
            in_channels: The input's number of channels.
            out_channels: The output's number of channels.
            kernel_size: The number of taps, for all axes or for each. An odd size is centred, and
                an even one starts at the cell. The first axis varies fastest.
            stride: The factor between the input's and the output's strides.
            dilation: The spacing of the taps.
            bias: Whether the layer adds a learnt `bias`, [1, out].
            kernel_generator: A kernel that replaces the size, the stride and the dilation.
            expand_coordinates: Whether the layer makes every cell that a tap joins to an input.
            convolution_mode: It is accepted, and has no effect.
            dimension: The number of spatial axes, from 1 to 8.
        """
        super().__init__()
        name = type(self).__name__
        check_channels(name, in_channels, out_channels, 1)
        kernel = kernel_of(name, kernel_generator, dimension, kernel_size, stride, dilation)
        self.in_channels, self.out_channels = int(in_channels), int(out_channels)
        self.kernel_generator, self.dimension = kernel, kernel.dimension
        self.expand_coordinates = bool(expand_coordinates)
        self.use_mm = (
            kernel.kernel_volume == max(kernel.kernel_stride) == 1 and not self._channelwise
        )
        taps = () if self.use_mm else (kernel.kernel_volume,)
        inputs = () if self._channelwise else (self.in_channels,)
        self.kernel = torch.nn.Parameter(torch.empty(*taps, *inputs, self.out_channels))
        self.bias = torch.nn.Parameter(torch.empty(1, self.out_channels)) if bias else None
        self.reset_parameters(self.is_transpose)

    def reset_parameters(self, is_transpose: bool = False) -> None:
        """Draws the parameters anew, from a uniform distribution.

        Args:
            is_transpose: Whether its bound follows from the output's channels, and not the input's.
        """
        channels = self.out_channels if is_transpose else self.in_channels
        bound = (self.kernel_generator.kernel_volume * channels) ** -0.5
        for parameter in self.parameters(recurse=False):
            torch.nn.init.uniform_(parameter, -bound, bound)

    def forward(self, input: SparseTensor, coordinates: Any = None) -> SparseTensor:
        """Convolves a tensor.

        Args:
            input: A `SparseTensor` with `dimension` axes and `in_channels` channels.
            coordinates: The output's rows, if the layer is not to choose them: [M, 1 + D]
                coordinates, or a key or a tensor of the input's manager.

        Returns:
            A `SparseTensor` of the input's manager, with `out_channels` channels.
        """
        name, weights, groups = type(self).__name__, self.kernel, 1
        if self.use_mm and coordinates is None:
            expect_sparse(name, input)
            expect_axes(name, self.dimension, input.D)
            key = input._key
            kernel_map: Any = input._cells() if any(key._stride) else None  # or a global pool's
        else:
            key, kernel_map = kernel_map_of(
                name,
                input,
                self.kernel_generator,
                coordinates,
                transposed=self.is_transpose,
                expand=self.expand_coordinates,
            )
        if self.use_mm:
            weights = weights.unsqueeze(0)
        elif self._channelwise:
            weights, groups = weights.unsqueeze(1), self.in_channels
        if (bias := self.bias) is not None:
            bias = bias.squeeze(0)
        features = convolve(name, input._F, weights, kernel_map, bias, groups)
        return SparseTensor._of(features, key, input._manager)

    def extra_repr(self) -> str:
        """Returns the settings that a printed model shows for this layer."""
        return f"in={self.in_channels}, out={self.out_channels}, {self.kernel_generator}"


class MinkowskiConvolution(_Convolution):
    """A sparse convolution. Strided layers on one input share their output's rows."""


class MinkowskiConvolutionTranspose(_Convolution):
    """A transposed convolution, onto the manager's untagged set of the finer stride.

    If there is no such set, it makes every cell that a tap joins to an input.
    """

    is_transpose = True


class MinkowskiGenerativeConvolutionTranspose(_Convolution):
    """A transposed convolution that makes every cell that a tap joins to an input.

    Args:
        in_channels, out_channels, kernel_size, stride, dilation: As in `MinkowskiConvolution`.
        bias, kernel_generator, convolution_mode, dimension: As in `MinkowskiConvolution`.
    """

    is_transpose = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Integers = -1,
        stride: Integers = 1,
        dilation: Integers = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        convolution_mode: ConvolutionMode = ConvolutionMode.DEFAULT,
        dimension: int | None = None,
    ) -> None:
        window = kernel_size, stride, dilation
        super().__init__(
            in_channels, out_channels, *window, bias, kernel_generator, True, dimension=dimension
        )


class MinkowskiChannelwiseConvolution(_Convolution):
    """A convolution of each channel by itself. `kernel` is [K, in_channels].

    Args:
        in_channels, kernel_size, stride, dilation: As in `MinkowskiConvolution`.
        bias, kernel_generator, dimension: As in `MinkowskiConvolution`.
    """

    _channelwise = True

    def __init__(
        self,
        in_channels: int,
        kernel_size: Integers = -1,
        stride: Integers = 1,
        dilation: Integers = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        dimension: int = -1,
    ) -> None:
        window = kernel_size, stride, dilation
        super().__init__(
            in_channels, in_channels, *window, bias, kernel_generator, dimension=dimension
        )
