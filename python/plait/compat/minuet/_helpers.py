"""Minuet's small functions of coordinates."""

import random
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import plait
from plait._coordinates import Integers
from plait.nn._arguments import expect_integers, expect_matrix


def as_tuple(value: Any, *, size: int = 3, name: str | None = None) -> tuple[Any, ...]:
    values = tuple(value) if isinstance(value, Iterable) else (value,) * size
    if len(values) != size:
        raise ValueError(
            f"as_tuple: {name or 'value'} must be one value or {size}, got {len(values)}"
        )
    return values


def generate_kernel_offsets(
    ndim: int,
    kernel_size: Integers,
    source_stride: Integers,
    dilation: Integers,
    layout: Any = "minuet",
) -> NDArray[np.int32]:
    return plait.kernel_offsets(
        ndim, kernel_size, stride=source_stride, dilation=dilation, layout=layout
    )


def simple_hash(coordinates: torch.Tensor, reverse: bool = False) -> torch.Tensor:
    """int64 [N]: FNV's constants, with each column added, modulo 2^64."""
    expect_matrix("simple_hash", "coordinates", coordinates, "[N, D]")
    expect_integers("simple_hash", "coordinates", coordinates)
    result = torch.full(
        (len(coordinates),), 14695981039346656037 - 2**64, device=coordinates.device
    )
    for column in coordinates.unbind(dim=1)[:: -1 if reverse else 1]:
        result = result * 1099511628211 + column
    return result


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


def random_unique_points(
    ndim: int, n: int, c_min: int, c_max: int, dtype: Any = np.int32
) -> NDArray[Any]:
    """[n, ndim] distinct points from c_min to c_max inclusive. `random.seed` fixes them."""
    side = max(int(c_max) - int(c_min) + 1, 0)
    volume = side**ndim
    if not 0 <= n <= volume:
        raise ValueError(f"random_unique_points: n must be from 0 to {volume}, got {n}")
    chosen: set[int] = set()
    for top in range(volume - n, volume):  # Floyd's sampling, since the volume may pass 2^63
        drawn = random.randint(0, top)
        chosen.add(top if drawn in chosen else drawn)
    numbers = random.sample(sorted(chosen), n)
    points = [[c_min + number // side**axis % side for axis in range(ndim)] for number in numbers]
    return np.array(points, dtype).reshape(n, ndim)
