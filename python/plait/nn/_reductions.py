"""Pooling over a kernel map, a cloud or a segment, the way back from those, and the dense form.

Each repeats bit for bit, and so does its gradient. A window or segment with no input gives 0.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch

from plait.nn import _pooling_operators as operators
from plait.nn._arguments import Axes, expect_floating
from plait.nn._coordinate_set import CoordinateSet
from plait.nn._linear import is_differentiated
from plait.nn._symbol import Symbol


class Segments(NamedTuple):
    """Groups of the `rows` rows of some features, in the terms of the native segment_reduce."""

    boundaries: torch.Tensor
    order: torch.Tensor | None
    rows: int


def _integer_max(
    features: torch.Tensor, pool: Callable[[torch.Tensor], torch.Tensor]
) -> torch.Tensor:
    """Pools the ranks of the values, which float64 holds exactly."""
    values, ranks = features.unique(return_inverse=True)
    return torch.cat([values.new_zeros(1), values])[pool(ranks.double() + 1).long()]


def pool_windows(features: torch.Tensor, kernel_map: torch.Tensor, reduce: str) -> torch.Tensor:
    """Returns [T, C]: the "sum", "mean" or "max" of each target's sources."""
    if isinstance(features, Symbol):
        return features.recorder.pool_windows(features, kernel_map, reduce)
    if reduce == "max" and not features.is_floating_point():
        return _integer_max(features, lambda ranks: pool_windows(ranks, kernel_map, reduce))
    keep = reduce == "max" and is_differentiated(features)
    rows = features.shape[0]
    return operators.sparse_pool(features, False, None, kernel_map, None, rows, reduce, keep)


def weigh_windows(
    features: torch.Tensor, kernel_map: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """Returns [T, C]: the sum of each target's sources, each times its constant weight, [K, T]."""
    weights = weights.to(torch.promote_types(features.dtype, torch.float32))
    rows = features.shape[0]
    return operators.sparse_pool(features, False, None, kernel_map, weights, rows, "sum", False)


def pool_segments(features: torch.Tensor, segments: Segments, reduce: str) -> torch.Tensor:
    """Returns [S, C]: the "sum", "mean", "max" or "first" of each segment's rows."""
    if features.is_floating_point():
        keep = reduce == "max" and is_differentiated(features)
        return operators.segment_reduce(features, False, None, *segments, reduce, keep)
    if features.is_complex() and reduce != "max":
        parts = pool_segments(torch.view_as_real(features).flatten(1), segments, reduce)
        return torch.view_as_complex(parts.unflatten(1, (-1, 2)))
    if reduce != "sum":
        if reduce == "mean":
            expect_floating("a mean", "features", features.dtype)
        return _integer_max(features, lambda ranks: pool_segments(ranks, segments, reduce))
    placed = features if segments.order is None else features[segments.order]
    return torch.nn.functional.pad(placed.cumsum(0), (0, 0, 1, 0))[segments.boundaries].diff(dim=0)


def spread(rows: torch.Tensor, segments: Segments) -> torch.Tensor:
    """Returns [N, C]: for each row, its segment's row of `rows`, [S, C]."""
    return operators.segment_reduce(rows, True, None, *segments, "sum", False)


def _one_cloud(coordinates: torch.Tensor) -> torch.Tensor:
    return torch.arange(2, device=coordinates.device) * coordinates.shape[0]


def clouds_of(coordinate_set: CoordinateSet) -> Segments:
    coordinate_set.guard.check()
    boundaries = coordinate_set.boundaries
    if boundaries is None:
        boundaries = coordinate_set.cached("one cloud", _one_cloud, coordinate_set.coordinates)
    order = coordinate_set.order if coordinate_set.interleaved else None
    return Segments(boundaries, order, coordinate_set.coordinates.shape[0])


def pool_clouds(features: torch.Tensor, coordinate_set: CoordinateSet, reduce: str) -> torch.Tensor:
    """Returns [B, C]: each cloud's features, reduced to one row."""
    if reduce == "mean":
        expect_floating("global_avg_pool", "features", features.dtype)
    elif reduce == "sum":
        lowered = features.dtype in (torch.float16, torch.bfloat16) and features.is_cuda
        if lowered and torch.is_autocast_enabled("cuda"):
            features = features.float()  # as autocast does for torch.sum, which could overflow
    if isinstance(features, Symbol):
        return features.recorder.pool_clouds(features, coordinate_set, reduce)
    return pool_segments(features, clouds_of(coordinate_set), reduce)


def broadcast(rows: torch.Tensor, coordinate_set: CoordinateSet) -> torch.Tensor:
    """Returns [N, C]: for each row of the set, its cloud's row of `rows`, [B, C]."""
    if isinstance(rows, Symbol):
        return rows.recorder.broadcast(rows, coordinate_set)
    clouds = clouds_of(coordinate_set)
    if rows.shape[0] != clouds.boundaries.shape[0] - 1:
        raise ValueError(
            f"broadcast: there must be a row for each of the {coordinate_set.batch_size} clouds, "
            f"got {rows.shape[0]}"
        )
    return spread(rows, clouds)


def dense(
    owner: str,
    features: torch.Tensor,
    coordinate_set: CoordinateSet,
    cells: torch.Tensor,
    shape: Axes | None,
    channels_first: bool,
    origin: Axes = (0,),
    stride: Axes = (1,),
) -> torch.Tensor:
    """Scatters features into a grid of `shape` cells, at `(cells - origin) / stride`.

    `cells` are the set's coordinates, or the same in other units. A row off the grid is refused.
    Without a `shape`, the grid is the least that holds every row.
    """
    axes = len(coordinate_set.stride)
    origin, stride = (values * (axes // len(values)) for values in (origin, stride))
    if isinstance(features, Symbol):
        if cells is not coordinate_set.coordinates:
            raise features.recorder.refusal("places a grid by the values of coordinates")
        place = {"origin": origin, "stride": stride, "channels_first": channels_first}
        return features.recorder.dense(features, coordinate_set, shape, **place)
    if shape is None:
        lasts = cells.amax(dim=0).tolist() if len(cells) else [first - 1 for first in origin]
        runs = zip(origin, lasts, stride, strict=True)
        shape = tuple(max((last - first) // step + 1, 0) for first, last, step in runs)
    order, own = coordinate_set.order, cells is coordinate_set.coordinates
    if order is not None:
        cells = coordinate_set.sorted if own else cells.index_select(0, order)
    confined = own and coordinate_set.shape == shape and not any(origin) and max(stride) == 1
    grid = shape, origin, stride, channels_first, not confined
    return operators.to_dense(
        features, False, cells, coordinate_set.boundaries, order, *grid, owner
    )
