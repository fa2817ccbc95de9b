"""Minuet's convolution layers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import plait.nn
from plait.compat.minuet._cache import KernelMapCache


class SparseConv(plait.nn.SparseConv):
    """Minuet's convolution. Its tuning settings are kept, and have no effect.

    Args:
        *args: Those of `plait.nn.SparseConv`.
        **kwargs: Those of `plait.nn.SparseConv`.
    """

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
        """Whether the layer is a plain matrix product."""
        return max(*self.kernel_size, *self.stride, *self.dilation) == 1

    def set_kernel_map_cache(self, cache: KernelMapCache | None) -> None:
        """Gives the layer a cache, and with it a tap order.

        Args:
            cache: A `KernelMapCache`, or None.
        """
        if cache is not None:
            self.layout = cache._layout  # type: ignore[assignment]
        self._cache = cache

    @contextmanager
    def autotune(self, free_buffers: bool = True) -> Iterator[None]:
        """A context that does nothing, since Plait chooses its kernels by itself.

        Args:
            free_buffers: It is accepted, and has no effect.
        """
        yield


class SparseConv3d(plait.nn.SparseConv3d, SparseConv):
    """Minuet's convolution on three axes, with the arguments of `plait.nn.SparseConv3d`."""
