"""Minuet's form of a kernel map: each pair's place in the list of its offset."""

import torch

from plait.nn._arguments import expect_integers, expect_matrix
from plait.nn._products import convolve


def compute_kernel_map_sizes(kernel_map: torch.Tensor) -> torch.Tensor:
    """[K]: each offset's hits."""
    expect_matrix("compute_kernel_map_sizes", "kernel_map", kernel_map, "[K, targets]")
    return (kernel_map >= 0).sum(dim=1, dtype=kernel_map.dtype)


def compute_kernel_map_masks(
    num_sources: int, kernel_map: torch.Tensor, kernel_map_sizes: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """[K, sources] and [K, targets], with -1 for a row that is in no pair."""
    name = "compute_kernel_map_masks"
    expect_matrix(name, "kernel_map", kernel_map, "[K, targets]")
    expect_integers(name, "kernel_map", kernel_map)
    if ((kernel_map < -1) | (kernel_map >= num_sources)).any():
        raise ValueError(f"{name}: kernel_map must hold -1 or a row below {num_sources}")
    hits = kernel_map >= 0
    targets = torch.where(hits, hits.cumsum(dim=1, dtype=kernel_map.dtype) - 1, -1)
    sources = kernel_map.new_full((len(kernel_map), num_sources), -1)
    taps, rows = hits.nonzero(as_tuple=True)
    sources[taps, kernel_map[taps, rows]] = targets[taps, rows]
    if not torch.equal((sources >= 0).sum(dim=1), kernel_map_sizes.long()):
        raise ValueError(
            f"{name}: kernel_map_sizes must count each offset's hits, "
            "and no two targets may share a source under one offset"
        )
    return sources, targets


def sparse_convolution_forward(
    sources: torch.Tensor,
    weights: torch.Tensor,
    source_masks: torch.Tensor,
    target_masks: torch.Tensor,
    kernel_map_order: torch.Tensor | None,
    kernel_map_sizes: torch.Tensor,
    gather_tile_size: int,
    scatter_tile_size: int,
    allow_shortcut_matmul: bool = False,
    parallel: int | None = None,
    threshold: float | None = 0,
) -> torch.Tensor:
    """The output features. Row k of the masks goes with weights[kernel_map_order[k]].

    The arguments after that order tune Minuet's kernels, and have no effect.
    """
    name, (taps, count) = "sparse_convolution_forward", source_masks.shape
    if (len(weights), len(target_masks), len(sources)) != (taps, taps, count):
        raise ValueError(
            f"{name}: masks of shapes {(taps, count)} and {tuple(target_masks.shape)} do not fit "
            f"{len(weights)} weights and {len(sources)} sources"
        )
    if any(((masks < -1) | (masks >= count)).any() for masks in (source_masks, target_masks)):
        raise ValueError(f"{name}: masks must hold -1 or a place below {count}")
    listed = source_masks.new_full((taps, count + 1), -1)  # the place -1 finds the last column
    tap, row = (source_masks >= 0).nonzero(as_tuple=True)
    listed[tap, source_masks[tap, row]] = row.to(listed.dtype)
    kernel_map = listed[torch.arange(taps, device=listed.device)[:, None], target_masks]
    if kernel_map_order is not None:
        kernel_map = kernel_map[kernel_map_order.argsort()]
    return convolve(name, sources, weights, kernel_map, None, 1)
