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
        """Convolves a tensor. A transposed layer finds its output coordinates in the cache.

        Args:
            x: A `SparseTensor` with `ndim` axes and `in_channels` channels.

        Returns:
            A `SparseTensor` with `out_channels` channels, on the layer's output coordinates.
        """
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

        Yields:
            None.
        """
        yield


class SparseConv3d(plait.nn.SparseConv3d, SparseConv):
    """Minuet's convolution on three axes.

    Args:
        in_channels: The input's number of channels.
        out_channels: The output's number of channels.
        kernel_size: The number of taps, for all axes or for each.
        stride: The factor by which the output is coarser. 1 keeps the input's rows, and a larger
            one gives the sorted cells `floor(c / T) * T`, where T is the output's stride.
        dilation: The spacing of the taps, for all axes or for each.
        bias: Whether the layer adds a learnt bias.
        dtype: The parameters' type.
        device: The parameters' device.
        **options: `transposed`, `groups`, `generative` and `layout`, as in `SparseConv`.
    """
