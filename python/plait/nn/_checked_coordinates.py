"""Makes a CoordinateSet from a user's coordinates, which are sorted and checked here."""

from typing import Any

import torch

import plait
from plait.nn._arguments import Axes, expect_integers
from plait.nn._coordinate_set import CoordinateSet, index_work

MAX_CLOUDS = 2**24  # each cloud number takes a boundary, even if it has no row


def _first(flags: torch.Tensor) -> int:
    return int(flags.nonzero()[0])


def _checked(
    owner: str,
    coordinates: torch.Tensor,
    order: torch.Tensor,
    boundaries: torch.Tensor | None,
    stride: Axes,
    shape: Axes | None,
    duplicates: str,
) -> CoordinateSet:
    if duplicates not in ("error", "last"):
        raise ValueError(f'{owner}: duplicates must be "error" or "last", got {duplicates!r}')
    if shape is not None:
        extent = torch.tensor(shape, device=coordinates.device)
        outside = ((coordinates < 0) | (coordinates >= extent)).any(dim=1)
        if outside.any():
            row = _first(outside)
            raise ValueError(
                f"{owner}: coordinates must lie within spatial_shape {shape}, "
                f"but row {row} is {coordinates[row].tolist()}"
            )
    in_order = not (order[1:] < order[:-1]).any()
    copy = coordinates.clone(memory_format=torch.contiguous_format)
    coordinate_set = CoordinateSet(
        copy, boundaries, stride, shape, order=None if in_order else order
    )
    cells, inverse = plait.unique_coordinates(coordinate_set.sorted, boundaries, validate=False)
    coordinate_set.distinct = len(cells) == len(coordinate_set)
    if not coordinate_set.distinct and duplicates == "error":
        place = _first(inverse.diff() == 0)
        first, second = order[place : place + 2].tolist()
        raise ValueError(
            f"{owner}: duplicate coordinates: rows {first} and {second} are both "
            f"{coordinates[first].tolist()}; merge them with plait.voxelize, "
            'or pass duplicates="last"'
        )
    return coordinate_set


def _row_type(rows: torch.Tensor) -> torch.dtype:
    return torch.int32 if len(rows) < 2**31 else torch.int64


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
    order = plait.arg_sort_coordinates(coordinates, batch_dims, _row_type(coordinates))
    if batch_dims is not None:
        batch_dims = torch.as_tensor(batch_dims).to(coordinates.device, copy=True)
    return _checked(owner, coordinates, order, batch_dims, stride, shape, duplicates)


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
    clouds, coordinates = indices[:, 0], indices[:, 1:]
    low, high = torch.stack(clouds.aminmax()).tolist() if len(indices) else (0, 0)
    if low < 0 or (batch_size is not None and high >= batch_size):
        raise ValueError(
            f"{owner}: the first column of indices must be a cloud from 0 to batch_size - 1, "
            f"got {low if low < 0 else high}"
        )
    batch_size = batch_size or high + 1
    if batch_size > MAX_CLOUDS:
        raise ValueError(
            f"{owner}: the first column of indices can number at most {MAX_CLOUDS} clouds, "
            f"got {batch_size}"
        )
    row_type = _row_type(indices)
    by_cloud = plait.arg_sort_coordinates(indices[:, :1], dtype=row_type)
    numbers = torch.arange(batch_size + 1, dtype=clouds.dtype, device=clouds.device)
    boundaries = torch.searchsorted(clouds[by_cloud], numbers).to(row_type)
    order = by_cloud[plait.arg_sort_coordinates(coordinates[by_cloud], boundaries, validate=False)]
    coordinate_set = _checked(owner, coordinates, order, boundaries, stride, shape, duplicates)
    coordinate_set.interleaved = coordinate_set.order is not None and bool(
        (clouds[1:] < clouds[:-1]).any()
    )
    return coordinate_set
