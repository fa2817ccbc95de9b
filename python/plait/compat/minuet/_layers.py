"""Minuet's convolution layers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import plait.nn
from plait.compat.minuet._cache import KernelMapCache


class SparseConv(plait.nn.SparseConv):
    """Plait chooses its kernels by itself, so the tunable settings are kept and have no effect."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.tunable_config = {"threshold": -1, "gather_tile_size": 1, "scatter_tile_size": 1}
        self._cache: KernelMapCache | None = None

    def forward(self, x: plait.nn.SparseTensor) -> plait.nn.SparseTensor:
        if self._cache is None or max(self.stride) == 1 or self.generative:
            return super().forward(x)
        if self.transposed:
            self._check_input(x)
            return super().forward(self._cache._with_origin(x, self.stride))
        y = super().forward(x)
        self._cache._latest[y.stride, self.stride] = y._levels
        return y

    @property
    def is_trivial(self) -> bool:
        return max(*self.kernel_size, *self.stride, *self.dilation) == 1

    def set_kernel_map_cache(self, cache: KernelMapCache | None) -> None:
        if cache is not None:
            self.layout = cache._layout  # type: ignore[assignment]
        self._cache = cache

    @contextmanager
    def autotune(self, free_buffers: bool = True) -> Iterator[None]:
        yield


class SparseConv3d(plait.nn.SparseConv3d, SparseConv):
    pass
