"""Minuet's cache of kernel maps."""

from typing import Any

import torch

import plait
import plait.nn
from plait._coordinates import Integers
from plait._pickled import State, Versioned
from plait.compat.minuet._helpers import as_tuple, generate_kernel_offsets
from plait.compat.minuet._masks import compute_kernel_map_masks, compute_kernel_map_sizes
from plait.nn._arguments import Axes, times
from plait.nn._coordinate_set import Levels

_Level = tuple[torch.Tensor, Axes, torch.Tensor | None]


class KernelMapCache(Versioned):
    """Gives layers their tap order. Their maps live on the coordinates, so they need no `reset`.

    It also holds the latest output coordinates of each strided layer. So a tensor made from a copy
    of them can still be transposed, as in Minuet.

    Args:
        ndim: The number of spatial axes.
        dtype: It is accepted, and has no effect.
        device: It is accepted, and has no effect.
        layout: The order of the taps, as in `plait.kernel_offsets`.
        disable_reordering: Whether `get_kernel_map` keeps the offsets in order, and does not sort
            them by their hits.
    """

    def __init__(
        self,
        ndim: int,
        dtype: torch.dtype,
        device: Any,
        layout: str = "minuet",
        disable_reordering: bool = False,
    ) -> None:
        generate_kernel_offsets(ndim, 1, 1, 1, layout)  # checks both
        self._ndim = ndim
        self._layout = layout
        self._reorders = not disable_reordering
        self._finer: dict[tuple[Axes, Axes], _Level] = {}
        self._latest: dict[tuple[Axes, Axes], Levels] = {}

    def reset(self) -> None:
        """Forgets the coordinates that it holds, which frees their memory."""
        self._finer.clear()
        self._latest.clear()

    def __getstate__(self) -> State:
        return {**super().__getstate__(), "_finer": {}, "_latest": {}}

    def _with_origin(self, x: plait.nn.SparseTensor, step: Axes) -> plait.nn.SparseTensor:
        if any(times(coordinate_set.stride, step) == x.stride for coordinate_set in x._levels):
            return x
        latest = self._latest.get((x.stride, step))
        if latest is None or not latest[-1].same_rows(x._levels[-1]):
            return x
        return x._of(x.F, latest)

    def get_target_coordinates(
        self,
        source_coordinates: torch.Tensor,
        source_batch_dims: torch.Tensor | None,
        source_stride: Integers,
        kernel_stride: Integers,
        transposed: bool = False,
    ) -> _Level:
        """Finds a layer's output coordinates.

        With `transposed`, it undoes the latest matching call.

        Args:
            source_coordinates: The input's coordinates, [N, D], sorted.
            source_batch_dims: The B + 1 row boundaries of the sources' clouds, or None.
            source_stride: The input tensor's stride.
            kernel_stride: The layer's stride.
            transposed: Whether the layer is transposed.

        Returns:
            The output's coordinates, stride and batch_dims.
        """
        have = as_tuple(source_stride, size=self._ndim, name="source_stride")
        step = as_tuple(kernel_stride, size=self._ndim, name="kernel_stride")
        if max(step) == 1:
            return source_coordinates, have, source_batch_dims
        if transposed:
            if (have, step) not in self._finer:
                raise ValueError(
                    f"KernelMapCache: nothing to return to: no stride {step} has led to {have}"
                )
            return self._finer[have, step]
        stride = times(have, step)
        cells = plait.downsample(source_coordinates, stride, batch_dims=source_batch_dims)
        self._finer[stride, step] = source_coordinates, have, source_batch_dims
        return cells.coordinates, stride, cells.batch_dims

    def get_kernel_map(
        self,
        source_coordinates: torch.Tensor,
        source_stride: Integers,
        source_batch_dims: torch.Tensor | None,
        target_coordinates: torch.Tensor,
        target_stride: Integers,
        target_batch_dims: torch.Tensor | None,
        kernel_size: Integers,
        kernel_dilation: Integers,
        disable_reordering: bool = False,
        transposed: bool = False,
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor | None, torch.Tensor]:
        """Builds a kernel map in Minuet's form, from the arguments alone.

        Args:
            source_coordinates: The input's coordinates, [N, D], sorted.
            source_stride: The input tensor's stride.
            source_batch_dims: The B + 1 row boundaries of the sources' clouds, or None.
            target_coordinates: The output's coordinates, sorted.
            target_stride: The output tensor's stride.
            target_batch_dims: The B + 1 row boundaries of the targets' clouds, or None.
            kernel_size: The number of taps, for all axes or for each.
            kernel_dilation: The spacing of the taps.
            disable_reordering: Whether to keep the offsets in order, and not sort them by their
                hits.
            transposed: Whether the layer is transposed.

        Returns:
            The source masks, the target masks, the order of the offsets or None, and each offset's
            number of hits.
        """
        fine = target_stride if transposed else source_stride
        offsets = generate_kernel_offsets(
            self._ndim, kernel_size, fine, kernel_dilation, self._layout
        )
        kernel_map = plait.query_sorted_index_with_offsets(
            source_coordinates,
            target_coordinates,
            -offsets if transposed else offsets,
            source_batch_dims,
            target_batch_dims,
        )
        sizes, order = compute_kernel_map_sizes(kernel_map), None
        if self._reorders and not disable_reordering:
            sizes, order = sizes.sort(stable=True)
            kernel_map, order = kernel_map[order], order.to(sizes.dtype)
        return *compute_kernel_map_masks(len(source_coordinates), kernel_map, sizes), order, sizes


def set_kernel_map_cache(module: torch.nn.Module, cache: Any) -> torch.nn.Module:
    """Gives a cache to every layer of a model that takes one.

    Args:
        module: A model or a layer.
        cache: A `KernelMapCache`, or None.

    Returns:
        `module`.
    """
    for layer in module.modules():
        if hasattr(layer, "set_kernel_map_cache"):
            layer.set_kernel_map_cache(cache)
    return module
