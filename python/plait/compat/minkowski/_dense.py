"""The dense form, by MinkowskiEngine's rules for its extent."""

from typing import Any

import numpy as np
import torch

from plait.compat.minkowski._cells import with_clouds
from plait.nn._arguments import per_axis
from plait.nn._coordinate_set import CoordinateSet
from plait.nn._reductions import dense

_NAME = "SparseTensor.dense"


def dense_form(
    features: torch.Tensor, cells: CoordinateSet, shape: Any, corner: Any, contract_stride: bool
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """What `SparseTensor.dense` returns."""
    axes = len(cells.stride)
    steps = tuple(max(step, 1) if contract_stride else 1 for step in cells.stride)
    if corner is None:
        origin = (0,) * axes
        least = cells.coordinates.amin(dim=0).tolist() if len(cells) else origin
        if min(least) < 0:
            raise ValueError(f"{_NAME}: negative coordinates need min_coordinate, got {least}")
    else:
        values = np.ravel(corner.cpu() if isinstance(corner, torch.Tensor) else corner).tolist()
        least = origin = per_axis(_NAME, "min_coordinate", values, axes, least=-(2**31))
    if shape is not None:
        if len(shape) != axes + 2:
            raise ValueError(f"{_NAME}: shape must be [B, C] and {axes} extents, got {shape}")
        clouds, _, *extent = per_axis(_NAME, "shape", shape, axes + 2, least=0)
        if clouds < cells.batch_size and any(cells.counts()[clouds:]):
            raise ValueError(f"{_NAME}: shape has {clouds} clouds, but the tensor has more")
    elif len(cells):
        last, *ends = cells.indices().amax(dim=0).tolist()
        clouds = last + 1
        extent = [max((n - c) // s + 1, 0) for n, c, s in zip(ends, origin, steps, strict=True)]
    else:
        raise ValueError(f"{_NAME}: a tensor with no rows needs a shape")
    cells = with_clouds(cells, clouds)
    grid = dense(_NAME, features, cells, cells.coordinates, tuple(extent), True, origin, steps)
    corner = torch.tensor([least], dtype=torch.int32, device=features.device)
    return grid, corner, torch.tensor(cells.stride, dtype=torch.int32)
