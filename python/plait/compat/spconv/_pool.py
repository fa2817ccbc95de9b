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
        super().__init__(name)
        stride = kernel_size if stride is None else stride
        _windows.set_window(self, self.ndim, kernel_size, stride, padding, dilation)
        _windows.set_voxel_count(self, record_voxel_count)
        self.indice_key = indice_key

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        result, kernel_map = _windows.regular(self, input, _windows.coordinate_set_of(self, input))
        return result.replace_feature(pool_windows(input.features, kernel_map, self._reduce))

    def extra_repr(self) -> str:
        return _windows.describe(self)


class _SparseMaxPool(_Pool):
    _reduce = "max"


class _SparseAvgPool(_Pool):
    _reduce = "mean"


class SparseGlobalMaxPool(SparseModule):
    def forward(self, input: SparseConvTensor) -> torch.Tensor:
        coordinate_set = _windows.coordinate_set_of(self, input)
        return pool_clouds(input.features, coordinate_set, "max")


class SparseGlobalAvgPool(SparseModule):
    def forward(self, input: SparseConvTensor) -> torch.Tensor:
        coordinate_set = _windows.coordinate_set_of(self, input)
        return pool_clouds(input.features, coordinate_set, "mean")


class SparseAvgPool1d(_SparseAvgPool):
    ndim = 1


class SparseAvgPool2d(_SparseAvgPool):
    ndim = 2


class SparseAvgPool3d(_SparseAvgPool):
    ndim = 3


class SparseMaxPool1d(_SparseMaxPool):
    ndim = 1


class SparseMaxPool2d(_SparseMaxPool):
    ndim = 2


class SparseMaxPool3d(_SparseMaxPool):
    ndim = 3


class SparseMaxPool4d(_SparseMaxPool):
    ndim = 4
