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
    """The result of `unique_coordinates`.

    Attributes:
        coordinates: The distinct rows, sorted.
        inverse: [N + 1]: each input's output row, and then the number of outputs. So
            `inverse[batch_dims]` is the result's `batch_dims`.
    """

    coordinates: Any
    inverse: Any


class Downsampled(NamedTuple):
    """The result of `downsample`.

    Attributes:
        coordinates: The coarser cells, sorted and distinct.
        inverse: [N]: each input's output row.
        batch_dims: The row boundaries of the result's clouds, or None if none were given.
    """

    coordinates: Any
    inverse: Any
    batch_dims: Any


class Voxels(NamedTuple):
    """The result of `voxelize`.

    Attributes:
        coordinates: The occupied cells, int32 [V, D], sorted.
        features: Each voxel's reduced features, or None if none were given.
        inverse: [N]: each point's voxel, or -1 if the point was dropped.
        counts: [V]: the number of points that each voxel kept.
        batch_dims: The row boundaries of the result's clouds, or None if none were given.
    """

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
    """Finds the order that sorts each cloud lexicographically, column 0 first.

    Args:
        coordinates: [N, D], int32 or int64, with D from 1 to 8.
        batch_dims: The B + 1 row boundaries of B clouds, or None for one cloud.
        dtype: The result's type. It defaults to that of `batch_dims`, or else to int32 where N
            fits.
        enable_flattening: Whether several columns may share one sort key. It affects speed only.
        bounds: Inclusive `(low, high)` limits of the coordinates, which save the sort one pass.
        validate: Whether to run the checks that read the data, which wait for a GPU.

    Returns:
        The stable permutation p, [N], for which `coordinates[p]` is sorted.

    Examples:
        >>> import numpy as np, plait
        >>> plait.arg_sort_coordinates(np.array([[1, 0], [0, 5], [0, -2]])).tolist()
        [2, 1, 0]
    """
    return _core.arg_sort_coordinates(
        coordinates,
        batch_dims=batch_dims,
        dtype=dtype,
        enable_flattening=bool(enable_flattening),
        bounds=bounds,
        validate=bool(validate),
    )


def build_sorted_index(
    coordinates: Array,
    batch_dims: Any = None,
    enable_flattening: bool = True,
    *,
    bounds: tuple[Integers, Integers] | None = None,
    validate: bool = True,
) -> Array:
    """Sorts as `arg_sort_coordinates` does, under Minuet's other name for it.

    Args:
        coordinates: [N, D], int32 or int64, with D from 1 to 8.
        batch_dims: The B + 1 row boundaries of B clouds, or None for one cloud.
        enable_flattening: Whether several columns may share one sort key. It affects speed only.
        bounds: Inclusive `(low, high)` limits of the coordinates, which save the sort one pass.
        validate: Whether to run the checks that read the data, which wait for a GPU.

    Returns:
        The stable permutation that sorts each cloud, int64 [N].
    """
    return _core.build_sorted_index(
        coordinates,
        batch_dims=batch_dims,
        dtype=None,
        enable_flattening=bool(enable_flattening),
        bounds=bounds,
        validate=bool(validate),
    )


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
    """Builds a kernel map: for each offset and target, the source that lies there.

    Args:
        sources: The coordinates to search, [sources, D], sorted within each cloud.
        targets: The coordinates to search from, [targets, D], sorted within each cloud.
        offsets: [K, D], in any order, such as those of `kernel_offsets`.
        source_batch_dims: The B + 1 row boundaries of the sources' clouds, or None for one cloud.
        target_batch_dims: Those of the targets' clouds.
        index_dtype: The result's type. It defaults to that of the boundaries, or else to that of
            the coordinates.
        validate: Whether to run the checks that read the data, which wait for a GPU.

    Returns:
        [K, targets]. Entry (k, j) is the last row of target j's cloud in `sources` that equals
        `targets[j] + offsets[k]`, or -1 if there is none.

    Examples:
        >>> import numpy as np, plait
        >>> cells = np.array([[0], [1], [3]])
        >>> plait.query_sorted_index_with_offsets(cells, cells, [[-1], [2]]).tolist()
        [[-1, 0, -1], [-1, 2, -1]]
    """
    return _core.query_sorted_index_with_offsets(
        sources,
        targets,
        offsets,
        source_batch_dims=source_batch_dims,
        target_batch_dims=target_batch_dims,
        index_dtype=index_dtype,
        validate=bool(validate),
    )


def kernel_offsets(
    ndim: int,
    kernel_size: Integers,
    *,
    stride: Integers = 1,
    dilation: Integers = 1,
    layout: Literal["minuet", "minkowski", "torchsparse"] = "minuet",
) -> NDArray[np.int32]:
    """Lists the offsets of a convolution's taps.

    An axis of size k has the taps `-((k - 1) // 2)` to `k // 2`, times `stride` and `dilation`.

    Args:
        ndim: The number of axes.
        kernel_size: The number of taps, for all axes or for each.
        stride: The stride of the input tensor, which is not that of the layer.
        dilation: The spacing of the taps, for all axes or for each.
        layout: The order of the taps. The last axis varies fastest under "minuet", and the first
            under "minkowski". "torchsparse" is "minkowski" for an odd number of taps, and "minuet"
            for an even one.

    Returns:
        A NumPy array, int32 [K, ndim].

    Examples:
        >>> import plait
        >>> plait.kernel_offsets(1, 3, dilation=2).tolist()
        [[-2], [0], [2]]
    """
    exported = _core.kernel_offsets(
        ndim=ndim, kernel_size=kernel_size, stride=stride, dilation=dilation, layout=layout
    )
    return np.array(np.from_dlpack(exported), np.int32)


def unique_coordinates(
    coordinates: Any, batch_dims: Any = None, *, validate: bool = True
) -> UniqueCoordinates:
    """Drops the repeated rows of each cloud of sorted coordinates.

    Args:
        coordinates: [N, D], int32 or int64, sorted within each cloud.
        batch_dims: The B + 1 row boundaries of B clouds, or None for one cloud.
        validate: Whether to run the checks that read the data, which wait for a GPU.

    Returns:
        The distinct rows, and each input's place among them.
    """
    return UniqueCoordinates(
        *_core.unique_coordinates(coordinates, batch_dims=batch_dims, validate=bool(validate))
    )


def downsample(
    coordinates: Any, stride: Integers, *, batch_dims: Any = None, validate: bool = True
) -> Downsampled:
    """Finds the coarser cells `floor(c / stride) * stride`. The input needs no order.

    Args:
        coordinates: [N, D], int32 or int64, with D from 1 to 8.
        stride: The edge of a coarser cell, for all axes or for each.
        batch_dims: The B + 1 row boundaries of B clouds, or None for one cloud.
        validate: Whether to run the checks that read the data, which wait for a GPU.

    Returns:
        The sorted, distinct cells, each input's place among them, and their row boundaries.

    Examples:
        >>> import numpy as np, plait
        >>> coarse = plait.downsample(np.array([[5], [0], [1], [-1]]), 2)
        >>> coarse.coordinates.tolist(), coarse.inverse.tolist()
        ([[-2], [0], [4]], [2, 1, 1, 0])
    """
    return Downsampled(
        *_core.downsample(
            coordinates, stride=stride, batch_dims=batch_dims, validate=bool(validate)
        )
    )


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
    """Groups points by their cell, `floor((p - origin) / voxel_size)`, computed in float64.

    A point is dropped if it is not finite, lies outside `crop`, or comes after a limit is reached.

    Args:
        points: [N, D].
        voxel_size: A cell's edge, for all axes or for each.
        features: [N, C], to be reduced over each voxel's points.
        batch_dims: The B + 1 row boundaries of B clouds, or None for one cloud.
        origin: The corner of cell 0. It defaults to 0.
        crop: `(low, high)`, to keep only the points with `low <= p < high`.
        reduce: How a voxel's features are combined. "none" keeps them all, as [V, max_points, C]
            padded with 0.
        max_points: The most points that a voxel keeps, which are the first in the input.
        max_voxels: The most voxels that a cloud keeps, which are the first that the input reaches.
        validate: Whether to run the checks that read the data, which wait for a GPU.

    Returns:
        The occupied cells, their features and counts, and each point's voxel.

    Examples:
        >>> import numpy as np, plait
        >>> points = np.array([[0.25], [2.5], [0.75]])
        >>> voxels = plait.voxelize(points, 1, features=points)
        >>> voxels.coordinates.tolist(), voxels.features.tolist(), voxels.inverse.tolist()
        ([[0], [2]], [[0.5], [2.5]], [0, 1, 0])
    """
    return Voxels(
        *_core.voxelize(
            points,
            voxel_size=voxel_size,
            features=features,
            batch_dims=batch_dims,
            origin=origin,
            crop=crop,
            reduce=reduce,
            max_points=max_points,
            max_voxels=max_voxels,
            validate=bool(validate),
        )
    )
