import torch

from plait.nn._products import convolve

__all__ = ["set_gemm_parallel_level", "sparse_convolution_forward"]


def set_gemm_parallel_level(level: int) -> None:
    """Has no effect: a convolution runs on the current stream alone."""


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
    table = listed[torch.arange(taps, device=listed.device)[:, None], target_masks]
    if kernel_map_order is not None:
        table = table[kernel_map_order.argsort()]
    return convolve(name, sources, weights, table, None, 1)
