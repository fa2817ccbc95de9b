"""spconv's pooling layers."""

from typing import Any

import torch

from plait.compat.spconv import _windows
from plait.compat.spconv._duplicates import merge_rows
from plait.compat.spconv._modules import SparseModule
from plait.compat.spconv._tensor import SparseConvTensor
from plait.nn._arguments import expect_floating
from plait.nn._coordinate_set import CoordinateSet
from plait.nn._reductions import pool_clouds, pool_windows

__all__ = [
    "SparseAvgPool",
    "SparseAvgPool1d",
    "SparseAvgPool2d",
    "SparseAvgPool3d",
    "SparseGlobalAvgPool",
    "SparseGlobalMaxPool",
    "SparseMaxPool",
    "SparseMaxPool1d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseMaxPool4d",
]


class _Pool(_windows.WindowLayer):
    _reduce: str

    def __init__(
        self,
        ndim: int,
        kernel_size: Any = 3,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        indice_key: str | None = None,
        subm: bool = False,
        algo: Any = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        """Makes the layer.

        Args:
            ndim: The number of spatial axes.
            kernel_size: The number of taps, for all axes or for each.
            stride: The step from one window to the next. None stands for `kernel_size`.
            padding: How far the first window starts before cell 0.
            dilation: The spacing of the taps.
            indice_key: A name that pairs a strided layer with its inverse.
            subm: Whether the layer keeps its input's rows, with a window centred on each.
            algo: It is accepted, and has no effect.
            record_voxel_count: Whether a buffer keeps the largest number of output rows so far.
            name: A label, which is only stored.
        """
        super().__init__(name)
        self.indice_key, self.subm, self.algo = indice_key, subm, algo
        stride = kernel_size if stride is None else stride
        self._set_window(ndim, kernel_size, stride, padding, dilation)
        self._set_voxel_count(record_voxel_count and not subm)

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        """Pools each window of a tensor. Every row counts, also where several share a cell.

        Args:
            input: A `SparseConvTensor` with `ndim` axes.

        Returns:
            A `SparseConvTensor` with a row for each window that touches an input.
        """
        coordinate_set, features = _windows.coordinate_set_of(self, input), input.features
        if self.subm:
            result, kernel_map = input, _windows.submanifold(self, coordinate_set)
        else:
            result, kernel_map = _windows.regular(self, input, coordinate_set)
        if coordinate_set.distinct:
            return result.replace_feature(pool_windows(features, kernel_map, self._reduce))
        return result.replace_feature(
            _pool_duplicates(features, coordinate_set, kernel_map, self._reduce)
        )


def _pool_duplicates(
    features: torch.Tensor, coordinate_set: CoordinateSet, kernel_map: torch.Tensor, reduce: str
) -> torch.Tensor:
    if reduce == "max":
        return pool_windows(merge_rows(features, coordinate_set, "max"), kernel_map, "max")
    expect_floating("SparseAvgPool", "features", features.dtype)
    wide = features.to(torch.promote_types(features.dtype, torch.float32))
    counted = torch.nn.functional.pad(wide, (0, 1), value=1)  # the last channel counts the rows
    sums = pool_windows(merge_rows(counted, coordinate_set, "sum"), kernel_map, "sum")
    return (sums[:, :-1] / sums[:, -1:]).to(features.dtype)


class SparseMaxPool(_Pool):
    """Gives the maximum of the occupied cells in each window, for any number of axes."""

    _reduce = "max"


class SparseAvgPool(_Pool):
    """Gives the mean of the occupied cells in each window, for any number of axes."""

    _reduce = "mean"


class _FixedAxes(_Pool):
    ndim: int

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
        window = kernel_size, stride, padding, dilation
        super().__init__(self.ndim, *window, indice_key, False, algo, record_voxel_count, name)


class _GlobalPool(SparseModule):
    _reduce: str

    def forward(self, input: SparseConvTensor) -> torch.Tensor:
        """Pools each cloud to one row.

        Args:
            input: A `SparseConvTensor` of B clouds and C channels.

        Returns:
            [B, C].
        """
        return pool_clouds(input.features, _windows.coordinate_set_of(self, input), self._reduce)


class SparseGlobalMaxPool(_GlobalPool):
    """Gives the maximum of each cloud's features, [B, C]."""

    _reduce = "max"


class SparseGlobalAvgPool(_GlobalPool):
    """Gives the mean of each cloud's features, [B, C]."""

    _reduce = "mean"


class SparseAvgPool1d(_FixedAxes, SparseAvgPool):
    """Gives the mean of the occupied cells in each 1-D window."""

    ndim = 1


class SparseAvgPool2d(_FixedAxes, SparseAvgPool):
    """Gives the mean of the occupied cells in each 2-D window."""

    ndim = 2


class SparseAvgPool3d(_FixedAxes, SparseAvgPool):
    """Gives the mean of the occupied cells in each 3-D window."""

    ndim = 3


class SparseMaxPool1d(_FixedAxes, SparseMaxPool):
    """Gives the maximum of the occupied cells in each 1-D window."""

    ndim = 1


class SparseMaxPool2d(_FixedAxes, SparseMaxPool):
    """Gives the maximum of the occupied cells in each 2-D window."""

    ndim = 2


class SparseMaxPool3d(_FixedAxes, SparseMaxPool):
    """Gives the maximum of the occupied cells in each 3-D window."""

    ndim = 3


class SparseMaxPool4d(_FixedAxes, SparseMaxPool):
    """Gives the maximum of the occupied cells in each 4-D window."""

    ndim = 4
