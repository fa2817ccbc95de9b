from typing import Any

import torch

import plait

__all__ = ["voxelize"]


def voxelize(
    coordinates: torch.Tensor,
    voxel_size: Any = 1,
    dtype: torch.dtype = torch.int32,
    return_reverse_indices: bool = False,
) -> Any:
    """The sorted, distinct cells floor(coordinates / voxel_size), and on request each point's."""
    if dtype not in (torch.int32, torch.int64):
        raise TypeError(f"voxelize: dtype must be int32 or int64, got {dtype}")
    voxels = plait.voxelize(coordinates, voxel_size)
    cells = voxels.coordinates.to(dtype)
    return (cells, voxels.inverse) if return_reverse_indices else cells
