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
    """Repeats one value, or checks the length of several.

    Args:
        value: One value, or `size` of them.
        size: The length wanted.
        name: What an error calls the value.

    Returns:
        A tuple of `size` values.
    """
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
    """Lists a convolution's offsets, as `plait.kernel_offsets` does.

    Args:
        ndim: The number of spatial axes.
        kernel_size: The number of taps, for all axes or for each.
        source_stride: The input tensor's stride.
        dilation: The spacing of the taps.
        layout: The order of the taps, as in `plait.kernel_offsets`.

    Returns:
        A NumPy array, int32 [K, ndim].
    """
    return plait.kernel_offsets(
        ndim, kernel_size, stride=source_stride, dilation=dilation, layout=layout
    )


def simple_hash(coordinates: torch.Tensor, reverse: bool = False) -> torch.Tensor:
    """Hashes each row with FNV's constants, adding one column at a time, modulo 2^64.

    Args:
        coordinates: [N, D], int32 or int64.
        reverse: Whether to start from the last column.

    Returns:
        The hashes, int64 [N].
    """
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
    """Finds the occupied cells `floor(coordinates / voxel_size)`.

    Args:
        coordinates: The points, [N, D].
        voxel_size: A cell's edge, for all axes or for each.
        dtype: The cells' type, int32 or int64.
        return_reverse_indices: Whether to give each point's row too.

    Returns:
        The sorted, distinct cells, and on request each point's row among them.
    """
    if dtype not in (torch.int32, torch.int64):
        raise TypeError(f"voxelize: dtype must be int32 or int64, got {dtype}")
    voxels = plait.voxelize(coordinates, voxel_size)
    cells = voxels.coordinates.to(dtype)
    return (cells, voxels.inverse) if return_reverse_indices else cells


def random_unique_points(
    ndim: int, n: int, c_min: int, c_max: int, dtype: Any = np.int32
) -> NDArray[Any]:
    """Draws distinct integer points. `random.seed` fixes them.

    Args:
        ndim: The number of spatial axes.
        n: The number of points.
        c_min: The least coordinate.
        c_max: The greatest coordinate, included.
        dtype: The result's type.

    Returns:
        A NumPy array, [n, ndim].
    """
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
