"""Minuet's form of a kernel map: each pair's place in the list of its offset."""

import torch

from plait.nn._arguments import expect_integers, expect_matrix

__all__ = ["compute_kernel_map_masks", "compute_kernel_map_sizes"]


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
