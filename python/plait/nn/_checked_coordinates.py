"""Makes a CoordinateSet from a user's coordinates, which are sorted and checked here."""

from typing import Any

import torch

from plait import _core
from plait.nn._arguments import Axes, expect_integers
from plait.nn._coordinate_set import CoordinateSet, index_work
from plait.nn._side_stream import is_gpu_bound
from plait.nn._symbol import Symbol


def expect_duplicates(owner: str, duplicates: str) -> None:
    if duplicates not in ("error", "last"):
        raise ValueError(f'{owner}: duplicates must be "error" or "last", got {duplicates!r}')


def _sorted_set(
    owner: str, rows: torch.Tensor, stride: Axes, shape: Axes | None, duplicates: str, **clouds: Any
) -> CoordinateSet:
    expect_duplicates(owner, duplicates)
    if isinstance(rows, Symbol):
        raise rows.recorder.refusal("makes a sparse tensor that is not on another one's own rows")
    cells, boundaries, order, distinct, interleaved, (coordinates, *public) = _core.sort_level(
        owner, rows, shape=shape, allows_duplicates=duplicates == "last", **clouds
    )
    made = CoordinateSet(
        cells if order is None else coordinates,
        boundaries,
        stride,
        shape,
        order=order,
        in_order=cells,
        interleaved=interleaved,
        distinct=distinct,
        public=public,
    )
    made.has_side_stream = is_gpu_bound(cells)  # the check has waited for all of its arrays
    return made


@index_work
def set_from_batch_dims(
    owner: str,
    coordinates: torch.Tensor,
    batch_dims: Any,
    stride: Axes,
    shape: Axes | None,
    duplicates: str,
) -> CoordinateSet:
    expect_integers(owner, "coordinates", coordinates)
    clouds = {"batch_dims": batch_dims, "has_clouds": False, "clouds": None}
    return _sorted_set(owner, coordinates, stride, shape, duplicates, **clouds)


@index_work
def set_from_indices(
    owner: str,
    indices: torch.Tensor,
    batch_size: int | None,
    stride: Axes,
    shape: Axes | None,
    duplicates: str,
) -> CoordinateSet:
    expect_integers(owner, "indices", indices)
    clouds = {"batch_dims": None, "has_clouds": True, "clouds": batch_size}
    return _sorted_set(owner, indices, stride, shape, duplicates, **clouds)
