"""MinkowskiEngine's local and global pools."""

from typing import Any

import torch

from plait._coordinates import Integers
from plait._pickled import Versioned
from plait.compat.minkowski._kernel import KernelGenerator, kernel_map_of, kernel_of
from plait.compat.minkowski._tensors import SparseTensor, TensorField, expect_sparse
from plait.nn._reductions import pool_clouds, pool_windows


class _LocalPool(Versioned, torch.nn.Module):
    is_transpose = False
    _reduce = "sum"

    def __init__(
        self,
        kernel_size: Integers = -1,
        stride: Integers = 1,
        dilation: Integers = 1,
        kernel_generator: KernelGenerator | None = None,
        dimension: int | None = None,
    ) -> None:
        """Makes a pool. Where its size equals its stride, each row goes to its block.

        Args:
            kernel_size: The window's extent, for all axes or for each, as a convolution's.
            stride: The factor between the input's and the output's strides.
            dilation: The spacing of the taps.
            kernel_generator: A kernel that replaces the size, the stride and the dilation.
            dimension: The number of spatial axes, from 1 to 8.
        """
        super().__init__()
        name = type(self).__name__
        kernel = kernel_of(name, kernel_generator, dimension, kernel_size, stride, dilation)
        self.kernel_generator, self.dimension = kernel, kernel.dimension

    def forward(self, input: SparseTensor, coordinates: Any = None) -> SparseTensor:
        """Pools each window of a tensor.

        Args:
            input: A `SparseTensor` with `dimension` axes.
            coordinates: The output's rows, if the layer is not to choose them, as a convolution's.

        Returns:
            A `SparseTensor` of the input's manager, with the same channels.
        """
        key, kernel_map = kernel_map_of(
            type(self).__name__,
            input,
            self.kernel_generator,
            coordinates,
            transposed=self.is_transpose,
            expand=self.kernel_generator.expand_coordinates,
            is_pool=True,
        )
        features = pool_windows(input._F, kernel_map, self._reduce)
        return SparseTensor._of(features, key, input._manager)

    def extra_repr(self) -> str:
        """Returns the settings that a printed model shows for this layer."""
        return repr(self.kernel_generator)


class MinkowskiSumPooling(_LocalPool):
    """Gives the sum of the inputs in each window."""


class MinkowskiAvgPooling(_LocalPool):
    """Gives the mean of the inputs in each window. Empty cells are not counted."""

    _reduce = "mean"


class MinkowskiMaxPooling(_LocalPool):
    """Gives the maximum of the inputs in each window, or 0 if it has none."""

    _reduce = "max"


class MinkowskiPoolingTranspose(_LocalPool):
    """Gives each finer row the sum of the inputs whose window holds it.

    Its rows are those of a `MinkowskiConvolutionTranspose`.

    Args:
        kernel_size, stride, dilation, kernel_generator, dimension: As in `MinkowskiSumPooling`.
        expand_coordinates: Whether the layer makes every cell that a tap joins to an input.
    """

    is_transpose = True

    def __init__(
        self,
        kernel_size: Integers,
        stride: Integers,
        dilation: Integers = 1,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        dimension: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, dilation, kernel_generator, dimension)
        if kernel_generator is None:
            self.kernel_generator.expand_coordinates = bool(expand_coordinates)


class MinkowskiGlobalPooling(torch.nn.Module):
    """Gives each cloud's mean."""

    _reduce = "mean"

    def forward(self, input: SparseTensor | TensorField) -> SparseTensor:
        """Pools each cloud to one row.

        Args:
            input: A `SparseTensor` or a `TensorField`.

        Returns:
            A `SparseTensor` of stride 0, with the row [b, 0, ...] for each cloud b that the
            manager's inputs have. A cloud that has since lost all its rows gives 0.
        """
        if isinstance(input, TensorField):
            cells = input._key.clouds_for(input._manager)
        else:
            expect_sparse(type(self).__name__, input)
            if input._key._is_origin:
                return input._like(input._F)
            cells = input._cells()
        manager = input._manager
        features = pool_clouds(input._F, manager._in_all_clouds(cells), self._reduce)
        if manager._occupied is not None:
            features = features.index_select(0, manager._origin_set().clouds())
        return SparseTensor._of(features, manager._key((0,) * manager.D), manager)


class MinkowskiGlobalAvgPooling(MinkowskiGlobalPooling):
    """Gives each cloud's mean."""


class MinkowskiGlobalSumPooling(MinkowskiGlobalPooling):
    """Gives each cloud's sum."""

    _reduce = "sum"


class MinkowskiGlobalMaxPooling(MinkowskiGlobalPooling):
    """Gives each cloud's maximum."""

    _reduce = "max"
