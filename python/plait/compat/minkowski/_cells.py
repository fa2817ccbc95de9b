"""Turns users' coordinates into distinct cells, which keep the order of their first rows."""

from typing import NamedTuple

import torch

import plait
from plait.nn._coordinate_set import CoordinateSet, index_work
from plait.nn._reductions import Segments, pool_segments


def floored(owner: str, coordinates: torch.Tensor) -> torch.Tensor:
    """The coordinates rounded down, as int32. One that does not fit is refused."""
    if coordinates.dtype == torch.int32:
        return coordinates
    cells = coordinates.detach().floor() if coordinates.is_floating_point() else coordinates.long()
    if cells.numel():
        for end in torch.stack(cells.aminmax()).tolist():
            if not -(2**31) <= end < 2**31:
                raise ValueError(f"{owner}: coordinates must be finite and fit int32, got {end}")
    return cells.int()


class Merge(NamedTuple):
    """How N rows became V distinct cells."""

    unique_index: torch.Tensor
    """int64 [V]: each cell's first row."""
    inverse_mapping: torch.Tensor
    """int64 [N]: each row's cell."""
    segments: Segments
    """The rows of each cell, with the cells in sorted order."""
    places: torch.Tensor
    """int64 [V]: each cell's place in that order."""

    def features(self, features: torch.Tensor, reduce: str) -> torch.Tensor:
        """Returns [V, C]: the reduction of each cell's rows."""
        if reduce == "first":
            return features.index_select(0, self.unique_index)
        return pool_segments(features, self.segments, reduce).index_select(0, self.places)


@index_work
def merged(rows: CoordinateSet) -> tuple[CoordinateSet, Merge | None]:
    """The distinct cells of a set, and how its rows became them, unless they are distinct."""
    if rows.distinct:
        return rows, None
    cells, groups = plait.unique_coordinates(rows.sorted, rows.boundaries, validate=False)
    numbers = torch.arange(len(cells) + 1, dtype=groups.dtype, device=groups.device)
    starts = torch.searchsorted(groups, numbers)
    order = torch.arange(len(rows), device=groups.device) if rows.order is None else rows.order
    first_rows = order[starts[:-1]].long()  # the sort was stable
    places = plait.arg_sort_coordinates(first_rows[:, None], dtype=torch.int64, validate=False)
    row_at = torch.empty_like(places)
    row_at[places] = numbers[:-1].long()
    inverse = places.new_empty(len(rows))
    inverse[order] = row_at[groups[:-1]]
    distinct = CoordinateSet(
        cells.index_select(0, places),
        None if rows.boundaries is None else groups[rows.boundaries],
        rows.stride,
        None,
        order=row_at.int(),
        interleaved=rows.interleaved,
    )
    return distinct, Merge(
        first_rows[places], inverse, Segments(starts, rows.order, len(rows)), places
    )


def _resized(cells: CoordinateSet, clouds: int) -> CoordinateSet:
    assert cells.boundaries is not None
    ends = torch.arange(clouds + 1, device=cells.boundaries.device).clamp(max=cells.batch_size)
    return CoordinateSet(
        cells.coordinates,
        cells.boundaries[ends],
        cells.stride,
        None,
        order=cells.order,
        interleaved=cells.interleaved,
    )


def with_clouds(cells: CoordinateSet, clouds: int) -> CoordinateSet:
    """The same rows in `clouds` clouds. Any that are added or dropped at the end are empty."""
    if clouds == cells.batch_size:
        return cells
    return cells.cached(("with clouds", clouds), _resized, cells, clouds)
