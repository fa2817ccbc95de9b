"""ResNet's two blocks, with the members that MinkowskiEngine's checkpoints name."""

from typing import Any

import torch

from plait._coordinates import Integers
from plait._pickled import Versioned
from plait.compat.minkowski._convolution import MinkowskiConvolution
from plait.compat.minkowski._nonlinearities import MinkowskiReLU
from plait.compat.minkowski._norms import MinkowskiBatchNorm
from plait.compat.minkowski._tensors import SparseTensor


class _Residual(Versioned, torch.nn.Module):
    expansion: int
    _sizes: tuple[int, ...]
    """The size of each convolution. The first of size 3 has the stride."""

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: Integers = 1,
        dilation: Integers = 1,
        downsample: Any = None,
        bn_momentum: float = 0.1,
        dimension: int = -1,
    ) -> None:
        """Makes the block, whose layers are `conv1`, `norm1`, `conv2`, `norm2` and so on.

        Args:
            inplanes: The input's number of channels.
            planes: The channels inside the block. The output has `expansion` times as many.
            stride: The factor by which the output is coarser.
            dilation: The spacing of the taps.
            downsample: A module that gives the shortcut the output's rows and channels.
            bn_momentum: The batch norms' momentum.
            dimension: The number of spatial axes, from 1 to 8.
        """
        super().__init__()
        widths = [inplanes, *[planes] * (len(self._sizes) - 1), planes * self.expansion]
        for i, size in enumerate(self._sizes):
            step = stride if i == self._sizes.index(3) else 1
            convolution = MinkowskiConvolution(
                widths[i], widths[i + 1], size, step, dilation, dimension=dimension
            )
            self.add_module(f"conv{i + 1}", convolution)
            self.add_module(f"norm{i + 1}", MinkowskiBatchNorm(widths[i + 1], momentum=bn_momentum))
        self.relu = MinkowskiReLU(inplace=True)
        self.downsample = downsample

    def forward(self, x: SparseTensor) -> SparseTensor:
        """Runs the block.

        Args:
            x: A `SparseTensor` with `inplanes` channels.

        Returns:
            The ReLU of the sum of the layers' result and the shortcut.
        """
        y: SparseTensor = self.norm1(self.conv1(x))
        for number in range(2, len(self._sizes) + 1):
            y = getattr(self, f"norm{number}")(getattr(self, f"conv{number}")(self.relu(y)))
        y += x if self.downsample is None else self.downsample(x)
        result: SparseTensor = self.relu(y)
        return result


class BasicBlock(_Residual):
    """A residual block of two convolutions of size 3."""

    expansion = 1
    _sizes = (3, 3)


class Bottleneck(_Residual):
    """A residual block of convolutions of size 1, 3 and 1, whose output is four times as wide."""

    expansion = 4
    _sizes = (1, 3, 1)
