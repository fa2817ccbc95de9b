"""Segment reductions, and the ways between points and the cells of a sparse tensor."""

from typing import Any, Literal

import torch

import plait
from plait import _core
from plait.nn._arguments import expect_floating, expect_integers, expect_matrix, per_axis
from plait.nn._coordinate_set import CoordinateSet, index_work
from plait.nn._linear import is_differentiated
from plait.nn._reductions import Segments, pool_segments, pool_windows, weigh_windows
from plait.nn._symbol import Symbol
from plait.nn._tensor import SparseTensor, expect_sparse

Reduction = Literal["sum", "mean", "max", "first"]


def _recorder_of(*tensors: Any) -> Any:
    """What records these functions, if `compile` is running the model."""
    return next((t.recorder.points for t in tensors if isinstance(t, Symbol)), None)


def _check_rows(owner: str, features: Any, name: str, rows: torch.Tensor, reduce: str) -> None:
    expect_matrix(owner, "features", features, "[N, C]")
    expect_floating(owner, "features", features.dtype)
    if reduce not in ("sum", "mean", "max", "first"):
        raise ValueError(f'{owner}: reduce must be "sum", "mean", "max" or "first", got {reduce!r}')
    if _recorder_of(features, rows):  # which compares their sets
        return
    if features.shape[0] != rows.shape[0]:
        raise ValueError(
            f"{owner}: {name} must have an entry for each of the {features.shape[0]} rows of the "
            f"features, got {rows.shape[0]}"
        )
    if features.device != rows.device:
        raise ValueError(f"{owner}: features are on {features.device}, but {name} on {rows.device}")


@index_work
def _segments_of(owner: str, index: torch.Tensor, count: int | None) -> Segments:
    """Groups rows by their segment's number, in their order. A row of segment -1 is left out."""
    low, high = torch.stack(index.aminmax()).tolist() if len(index) else (0, -1)
    count = high + 1 if count is None else count
    if low < -1 or high >= count:
        raise ValueError(
            f"{owner}: index must hold -1 or a segment below {count}, "
            f"got {low if low < -1 else high}"
        )
    if count >= 2**31:
        raise ValueError(f"{owner}: there must be fewer than 2^31 segments, got {count}")
    order = plait.arg_sort_coordinates(index[:, None], bounds=(-1, count), validate=False)
    numbers = torch.arange(count + 1, dtype=index.dtype, device=index.device)
    boundaries = torch.searchsorted(index.index_select(0, order), numbers)
    dropped = int(boundaries[0]) if low < 0 else 0
    return Segments(boundaries - dropped, order[dropped:], len(index))


def segment_reduce(
    features: torch.Tensor,
    index: torch.Tensor,
    reduce: Reduction = "sum",
    num_segments: int | None = None,
) -> torch.Tensor:
    """Reduces the rows that share a segment. The result and its gradient repeat bit for bit.

    Args:
        features: [N, C], of a floating type.
        index: int32 or int64, [N]: each row's segment, in any order, or -1 to leave the row out.
        reduce: "sum", "mean", "max", or "first" for the row that comes first.
        num_segments: S. It defaults to the highest number in `index` plus 1.

    Returns:
        [S, C]. An empty segment gives 0.

    Examples:
        >>> import torch
        >>> features = torch.tensor([[1.0], [2], [4]])
        >>> segment_reduce(features, torch.tensor([2, 0, 2]), "mean").tolist()
        [[2.0], [0.0], [2.5]]
    """
    name = "segment_reduce"
    if not isinstance(index, torch.Tensor):
        raise TypeError(f"{name}: index must be a torch.Tensor, got {type(index).__name__}")
    if index.ndim != 1:
        raise ValueError(f"{name}: index must be [N], got shape {tuple(index.shape)}")
    expect_integers(name, "index", index)
    _check_rows(name, features, "index", index, reduce)
    if num_segments is not None:
        (num_segments,) = per_axis(name, "num_segments", num_segments, 1, least=0)
    if recorder := _recorder_of(features, index):
        return recorder.segment_reduce(features, index, reduce, num_segments)
    return pool_segments(features, _segments_of(name, index, num_segments), reduce)


@index_work
def _voxels(points: torch.Tensor, size: Any, batch_dims: Any) -> tuple[CoordinateSet, Segments]:
    voxels = plait.voxelize(points.detach(), size, batch_dims=batch_dims)
    cells = CoordinateSet(voxels.coordinates, voxels.batch_dims, (1,) * points.shape[1], None)
    return cells, _segments_of("voxelize", voxels.inverse, len(cells))


def voxelize(
    features: torch.Tensor,
    points: torch.Tensor,
    voxel_size: Any = 1.0,
    *,
    batch_dims: Any = None,
    reduce: Reduction = "mean",
) -> SparseTensor:
    """Merges the features of the points in each cell, `floor(points / voxel_size)`, with gradients.

    Args:
        features: [N, C], of a floating type.
        points: [N, D]. A point that is not finite is left out.
        voxel_size: A voxel's edge length, for all axes or for each.
        batch_dims: The B + 1 row boundaries of B clouds, or None for one cloud.
        reduce: "mean", "sum", "max", or "first" for the point that comes first.

    Returns:
        A tensor of stride 1 on the occupied cells, which are sorted.
    """
    expect_matrix("voxelize", "points", points, "[N, D]")
    _check_rows("voxelize", features, "points", points, reduce)
    if recorder := _recorder_of(features, points):
        merged, cells = recorder.voxelize(features, points, voxel_size, batch_dims, reduce)
        return SparseTensor._of(merged, (cells,))
    cells, segments = _voxels(points, voxel_size, batch_dims)
    return SparseTensor._of(pool_segments(features, segments, reduce), (cells,))


@index_work
def point_map(
    owner: str,
    cells: CoordinateSet,
    points: torch.Tensor,
    weights: torch.dtype | None,
    voxel_size: Any = 1.0,
    batch_dims: Any = None,
    clouds: torch.Tensor | None = None,
) -> tuple[torch.Tensor, Any]:
    """The map from a set's rows to points, and the multilinear weights if a type is given for them.

    Without weights, a point takes only the cell that it lies in. `batch_dims` or `clouds` divide
    the points into clouds.
    """
    if isinstance(cells.sorted, Symbol):
        raise cells.sorted.recorder.refusal(f"reads features at points, by `{owner}`")
    cells.guard.check(values=True)
    is_narrow = points.is_floating_point() and points.dtype != torch.float64
    try:
        kernel_map, factors = _core.interpolation_map(
            cells.sorted,
            points.detach().to(torch.float32 if is_narrow else torch.float64),
            batch_dims=cells.boundaries,
            point_batch_dims=batch_dims,
            point_clouds=clouds,
            voxel_size=voxel_size,
            stride=cells.stride,
            multilinear=weights is not None,
            dtype=weights,
            validate=batch_dims is not None,
        )
    except ValueError as error:
        problem = str(error).removeprefix("interpolation_map: ").removeprefix("point_")
        raise ValueError(f"{owner}: {problem}") from None
    if cells.order is not None:
        kernel_map = torch.nn.functional.pad(cells.order, (0, 1), value=-1)[kernel_map]
    return kernel_map, factors


def devoxelize(
    x: SparseTensor, points: torch.Tensor, voxel_size: Any = 1.0, *, batch_dims: Any = None
) -> torch.Tensor:
    """Gives each point the features of the cell that it lies in, at the tensor's stride.

    Args:
        x: A sparse tensor of a floating type.
        points: [Q, D], in any order.
        voxel_size: The edge length of the finest grid's voxels, for all axes or for each.
        batch_dims: The B + 1 boundaries of the points' clouds, if `x` has several.

    Returns:
        [Q, C]. A point whose cell is empty gets 0.
    """
    expect_sparse("devoxelize", x)
    expect_matrix("devoxelize", "points", points, "[Q, D]")
    if recorder := _recorder_of(x.F, points):
        return recorder.read("devoxelize", x.F, x._levels[-1], points, voxel_size, batch_dims)
    kernel_map, _ = point_map("devoxelize", x._levels[-1], points, None, voxel_size, batch_dims)
    return pool_windows(x.F, kernel_map, "sum")


def _following(weights: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """The same multilinear weights, as a function of the points' `positions` in cells."""
    axes, device = positions.shape[1], positions.device
    bits = torch.arange(axes - 1, -1, -1, device=device)
    is_high = (torch.arange(2**axes, device=device)[:, None, None] >> bits & 1).bool()
    fractions = (weights[..., None] * is_high).sum(dim=0) + (positions - positions.detach())
    return torch.where(is_high, fractions, 1 - fractions).prod(dim=2)


def interpolate_features(
    owner: str,
    features: torch.Tensor,
    cells: CoordinateSet,
    points: torch.Tensor,
    voxel_size: Any = 1.0,
    batch_dims: Any = None,
    clouds: torch.Tensor | None = None,
) -> torch.Tensor:
    """Returns [Q, C]: the features of a set, interpolated at points, as `interpolate` describes."""
    expect_floating(owner, "features", features.dtype)
    wide = torch.promote_types(features.dtype, torch.float32)
    kernel_map, weights = point_map(owner, cells, points, wide, voxel_size, batch_dims, clouds)
    if not is_differentiated(points):
        return weigh_windows(features, kernel_map, weights)
    cell_size = weights.new_tensor(cells.stride) * torch.as_tensor(voxel_size).to(weights)
    weights = _following(weights, points.where(points.isfinite(), 0).to(wide) / cell_size)
    first, *rest = (
        pool_windows(features, rows[None], "sum") * factors[:, None]
        for rows, factors in zip(kernel_map, weights, strict=True)
    )
    return sum(rest, first).to(features.dtype)


def interpolate(
    x: SparseTensor, points: torch.Tensor, voxel_size: Any = 1.0, *, batch_dims: Any = None
) -> torch.Tensor:
    """Interpolates multilinearly among the 2^D cells around each point, at the tensor's stride.

    A row's value stands at `x.C * voxel_size`, the lowest corner of its cell. An empty cell counts
    as 0, and the weights are not scaled up for it. Features and points both get gradients.

    Args:
        x: A sparse tensor of a floating type.
        points: [Q, D], in any order.
        voxel_size: The edge length of the finest grid's voxels, for all axes or for each.
        batch_dims: The B + 1 boundaries of the points' clouds, if `x` has several.

    Returns:
        [Q, C]. A point that is not finite gets 0.

    Examples:
        >>> import torch
        >>> from plait import nn
        >>> x = nn.SparseTensor(torch.tensor([[10.0], [20]]), torch.tensor([[0], [2]]), stride=2)
        >>> interpolate(x, torch.tensor([[0.5], [3]])).tolist()
        [[12.5], [10.0]]
    """
    expect_sparse("interpolate", x)
    expect_matrix("interpolate", "points", points, "[Q, D]")
    if recorder := _recorder_of(x.F, points):
        return recorder.read("interpolate", x.F, x._levels[-1], points, voxel_size, batch_dims)
    return interpolate_features("interpolate", x.F, x._levels[-1], points, voxel_size, batch_dims)
