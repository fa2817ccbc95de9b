"""Minuet's form of a kernel map: each pair's place in the list of its offset."""

import torch

from plait.nn._arguments import expect_integers, expect_matrix
from plait.nn._layer_conv import convolve


def compute_kernel_map_sizes(kernel_map: torch.Tensor) -> torch.Tensor:
    """Counts the hits of a kernel map.

    Args:
        kernel_map: [K, targets]: a source row, or -1.

    Returns:
        [K]: each offset's number of hits.
    """
    expect_matrix("compute_kernel_map_sizes", "kernel_map", kernel_map, "[K, targets]")
    return (kernel_map >= 0).sum(dim=1, dtype=kernel_map.dtype)


def compute_kernel_map_masks(
    num_sources: int, kernel_map: torch.Tensor, kernel_map_sizes: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Gives each pair of a kernel map its place in the list of its offset.

    Args:
        num_sources: The number of input rows.
        kernel_map: [K, targets]: a source row, or -1.
        kernel_map_sizes: [K]: each offset's number of hits.

    Returns:
        The source masks, [K, sources], and the target masks, [K, targets]. A row that is in no pair
        has -1.
    """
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
    """Convolves features over a kernel map in Minuet's form.

    Args:
        sources: The input features, [sources, C_in].
        weights: [K, C_in, C_out].
        source_masks: [K, sources], from `compute_kernel_map_masks`.
        target_masks: [K, targets], from the same call.
        kernel_map_order: The tap of each row of the masks, or None if they are in order.
        kernel_map_sizes: It is accepted, and has no effect.
        gather_tile_size: It is accepted, and has no effect.
        scatter_tile_size: It is accepted, and has no effect.
        allow_shortcut_matmul: It is accepted, and has no effect.
        parallel: It is accepted, and has no effect.
        threshold: It is accepted, and has no effect.

    Returns:
        The output features, [targets, C_out].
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
