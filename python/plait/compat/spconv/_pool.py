"""spconv's pooling layers."""

from typing import Any

import torch

from plait.compat.spconv import _windows
from plait.compat.spconv._modules import SparseModule
from plait.compat.spconv._tensor import SparseConvTensor
from plait.nn._reductions import pool_clouds, pool_windows

__all__ = [
    "SparseAvgPool1d",
    "SparseAvgPool2d",
    "SparseAvgPool3d",
    "SparseGlobalAvgPool",
    "SparseGlobalMaxPool",
    "SparseMaxPool1d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseMaxPool4d",
]


class _Pool(SparseModule):
    ndim: int
    _reduce: str

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        indice_key: str | None = None,
        algo: Any = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        """Makes the layer.

        Args:
            kernel_size: The number of taps, for all axes or for each.
            stride: The step from one window to the next. It defaults to `kernel_size`.
            padding: How far the first window starts before cell 0.
            dilation: The spacing of the taps.
            indice_key: A name that pairs a strided layer with its inverse.
            algo: It is accepted, and has no effect.
            record_voxel_count: Whether a buffer keeps the largest number of output rows so far.
            name: A label, which is only stored.
        """
        super().__init__(name)
        stride = kernel_size if stride is None else stride
        _windows.set_window(self, self.ndim, kernel_size, stride, padding, dilation)
        _windows.set_voxel_count(self, record_voxel_count)
        self.indice_key = indice_key

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        """Pools each window of a tensor.

        Args:
            input: A `SparseConvTensor` with `ndim` axes.

        Returns:
            A `SparseConvTensor` with a row for each window that touches an input.
        """
        result, kernel_map = _windows.regular(self, input, _windows.coordinate_set_of(self, input))
        return result.replace_feature(pool_windows(input.features, kernel_map, self._reduce))

    def extra_repr(self) -> str:
        """Returns the settings that a printed model shows for this layer."""
        return _windows.describe(self)


class _SparseMaxPool(_Pool):
    _reduce = "max"


class _SparseAvgPool(_Pool):
    _reduce = "mean"


class SparseGlobalMaxPool(SparseModule):
    """Gives the maximum of each cloud's features, [B, C]."""

    def forward(self, input: SparseConvTensor) -> torch.Tensor:
        """Pools each cloud to one row.

        Args:
            input: A `SparseConvTensor` of B clouds and C channels.

        Returns:
            [B, C], the maximum of each cloud's features.
        """
        coordinate_set = _windows.coordinate_set_of(self, input)
        return pool_clouds(input.features, coordinate_set, "max")


class SparseGlobalAvgPool(SparseModule):
    """Gives the mean of each cloud's features, [B, C]."""

    def forward(self, input: SparseConvTensor) -> torch.Tensor:
        """Pools each cloud to one row.

        Args:
            input: A `SparseConvTensor` of B clouds and C channels.

        Returns:
            [B, C], the mean of each cloud's features.
        """
        coordinate_set = _windows.coordinate_set_of(self, input)
        return pool_clouds(input.features, coordinate_set, "mean")


class SparseAvgPool1d(_SparseAvgPool):
    """Gives the mean of the occupied cells in each 1-D window."""

    ndim = 1


class SparseAvgPool2d(_SparseAvgPool):
    """Gives the mean of the occupied cells in each 2-D window."""

    ndim = 2


class SparseAvgPool3d(_SparseAvgPool):
    """Gives the mean of the occupied cells in each 3-D window."""

    ndim = 3


class SparseMaxPool1d(_SparseMaxPool):
    """Gives the maximum of the occupied cells in each 1-D window."""

    ndim = 1


class SparseMaxPool2d(_SparseMaxPool):
    """Gives the maximum of the occupied cells in each 2-D window."""

    ndim = 2


class SparseMaxPool3d(_SparseMaxPool):
    """Gives the maximum of the occupied cells in each 3-D window."""

    ndim = 3


class SparseMaxPool4d(_SparseMaxPool):
    """Gives the maximum of the occupied cells in each 4-D window."""

    ndim = 4
