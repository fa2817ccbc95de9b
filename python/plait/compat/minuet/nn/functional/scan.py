from plait.compat.minuet._masks import compute_kernel_map_masks, compute_kernel_map_sizes

__all__ = ["compute_kernel_map_masks", "compute_kernel_map_sizes"]
