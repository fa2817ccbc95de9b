"""Sorting coordinates, voxelizing points and building kernel maps.

Coordinates are [N, D], int32 or int64, with D from 1 to 8. `batch_dims` holds the B + 1 row
boundaries of B clouds, and every index is global. `validate=False` skips the checks that read the
data. Results are arrays of the first argument's library, on its device.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from plait import _core

Array = TypeVar("Array")
Integers = int | Sequence[int] | NDArray[np.integer[Any]]
Reals = float | Sequence[float] | NDArray[Any]


class UniqueCoordinates(NamedTuple):
    coordinates: Any
    inverse: Any


class Downsampled(NamedTuple):
    coordinates: Any
    inverse: Any
    batch_dims: Any


class Voxels(NamedTuple):
    coordinates: Any
    features: Any
    inverse: Any
    counts: Any
    batch_dims: Any


def arg_sort_coordinates(
    coordinates: Array,
    batch_dims: Any = None,
    dtype: Any = None,
    enable_flattening: bool = True,
    *,
    bounds: tuple[Integers, Integers] | None = None,
    validate: bool = True,
) -> Array:
    """The stable permutation p for which each cloud of coordinates[p] is in lexicographic order.

    Its type is `dtype`, or else that of `batch_dims`, or else int32 where N fits.
    `bounds=(low, high)`, inclusive, saves a pass. `enable_flattening` affects speed only.
    """
    order: Array = _core.arg_sort_coordinates(
        coordinates, batch_dims, dtype, bool(enable_flattening), bounds, bool(validate)
    )
    return order


def build_sorted_index(
    coordinates: Array,
    batch_dims: Any = None,
    enable_flattening: bool = True,
    *,
    bounds: tuple[Integers, Integers] | None = None,
    validate: bool = True,
) -> Array:
    """`arg_sort_coordinates`, as int64."""
    order: Array = _core.build_sorted_index(
        coordinates, batch_dims, None, bool(enable_flattening), bounds, bool(validate)
    )
    return order


def query_sorted_index_with_offsets(
    sources: Array,
    targets: Array,
    offsets: Any,
    source_batch_dims: Any = None,
    target_batch_dims: Any = None,
    *,
    index_dtype: Any = None,
    validate: bool = True,
) -> Array:
    """The kernel map, [K, targets], of sorted sources and targets.

    Entry (k, j) is the last row of target j's cloud in `sources` that equals
    targets[j] + offsets[k], or -1. Its type is `index_dtype`, or else that of the batch_dims, or
    else that of the coordinates.
    """
    kernel_map: Array = _core.query_sorted_index_with_offsets(
        sources, targets, offsets, source_batch_dims, target_batch_dims, index_dtype, bool(validate)
    )
    return kernel_map


def kernel_offsets(
    ndim: int,
    kernel_size: Integers,
    *,
    stride: Integers = 1,
    dilation: Integers = 1,
    layout: Literal["minuet", "minkowski", "torchsparse"] = "minuet",
) -> NDArray[np.int32]:
    """A kernel's offsets, [K, ndim].

    An axis of size k has the taps -((k - 1) // 2) to k // 2, times `stride` (that of the input
    tensor) and `dilation`. The last axis varies fastest under "minuet", and the first under
    "minkowski". "torchsparse" is "minkowski" for an odd K and "minuet" for an even one.
    """
    exported = _core.kernel_offsets(ndim, kernel_size, stride, dilation, layout)
    return np.array(np.from_dlpack(exported), np.int32)


def unique_coordinates(
    coordinates: Any, batch_dims: Any = None, *, validate: bool = True
) -> UniqueCoordinates:
    """The distinct rows of each cloud of sorted coordinates.

    `inverse` has N + 1 entries: each input's output row, then the count. So `inverse[batch_dims]`
    is the result's batch_dims.
    """
    return UniqueCoordinates(*_core.unique_coordinates(coordinates, batch_dims, bool(validate)))


def downsample(
    coordinates: Any, stride: Integers, *, batch_dims: Any = None, validate: bool = True
) -> Downsampled:
    """The sorted, distinct values of floor(c / stride) * stride. The input needs no order."""
    return Downsampled(*_core.downsample(coordinates, stride, batch_dims, bool(validate)))


def voxelize(
    points: Any,
    voxel_size: Reals,
    *,
    features: Any = None,
    batch_dims: Any = None,
    origin: Reals | None = None,
    crop: tuple[Reals, Reals] | None = None,
    reduce: Literal["mean", "sum", "max", "first", "none"] = "mean",
    max_points: int | None = None,
    max_voxels: int | None = None,
    validate: bool = True,
) -> Voxels:
    """Groups points, [N, D], by their cell floor((p - origin) / voxel_size), computed in float64.

    Coordinates come back int32, sorted and distinct. `inverse` is -1 for a point that is not
    finite, lies outside the half-open `crop=(low, high)`, or comes after `max_points` in its voxel
    or `max_voxels` in its cloud. `reduce="none"` gives features as [V, max_points, C], 0-padded.
    """
    settings = origin, crop, reduce, max_points, max_voxels, bool(validate)
    return Voxels(*_core.voxelize(points, voxel_size, features, batch_dims, *settings))
