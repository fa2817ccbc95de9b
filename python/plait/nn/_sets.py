"""New sets of coordinates from old ones, and maps between any two sets."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray

from plait import _core
from plait.nn._arguments import Axes
from plait.nn._coordinate_set import CoordinateSet, index_work
from plait.nn._geometry import build_kernel_map
from plait.nn._reductions import pool_windows
from plait.nn._symbol import Symbol

T = TypeVar("T")
Offsets = tuple[Axes, ...]


@index_work
def _of_pair(
    holder: CoordinateSet, other: CoordinateSet, key: Hashable, make: Callable[[], T]
) -> T:
    """make(), computed once for each `key`, and freed with the first of the two sets to go."""
    for coordinate_set in (holder, other):
        coordinate_set.guard.check(values=True)
    pairs: WeakKeyDictionary[CoordinateSet, dict[Hashable, T]]
    pairs = holder.cached("pairs", WeakKeyDictionary)
    known = pairs.setdefault(other, {})
    if key not in known:
        known[key] = make()
    return known[key]


@lru_cache(maxsize=256)
def _in_units(offsets: Offsets, unit: Axes) -> NDArray[Any]:
    scaled: NDArray[Any] = np.array(offsets, np.int64) * unit
    scaled.flags.writeable = False  # since the cache shares it
    return scaled


def map_between(
    sources: CoordinateSet, targets: CoordinateSet, offsets: Offsets, unit: Axes
) -> torch.Tensor:
    """The kernel map whose tap k joins the target t to the source t + offsets[k] * unit."""

    def build() -> torch.Tensor:
        return build_kernel_map(sources, targets, _in_units(offsets, unit))

    return _of_pair(targets, sources, ("map", offsets, unit), build)


def _widened(cells: CoordinateSet) -> CoordinateSet:
    rows, layout = cells.coordinates.long(), (cells.boundaries, cells.stride, cells.shape)
    return CoordinateSet(
        rows,
        *layout,
        order=cells.order,
        interleaved=cells.interleaved,
        distinct=cells.distinct,
        parent=cells,
    )


def joinable(
    owner: str, first: CoordinateSet, other: CoordinateSet
) -> tuple[CoordinateSet, CoordinateSet]:
    """Checks that a map can join two sets, and returns them with coordinates of one type."""
    if len(first.stride) != len(other.stride):
        raise ValueError(
            f"{owner}: tensors must have the same axes, got {len(first.stride)} and "
            f"{len(other.stride)}"
        )
    a, b = first.coordinates, other.coordinates
    if first.levels()[0] is not other.levels()[0]:
        if a.device != b.device:
            raise ValueError(f"{owner}: tensors must be on one device, got {a.device}, {b.device}")
        clouds = ["no batch" if s.boundaries is None else s.batch_size for s in (first, other)]
        if clouds[0] != clouds[1]:
            raise ValueError(
                f"{owner}: tensors must have equally many clouds, got {clouds[0]} and {clouds[1]}"
            )
    if a.dtype == b.dtype:
        return first, other
    if a.dtype == torch.int32:
        return first.cached("int64", _widened, first), other
    return first, other.cached("int64", _widened, other)


def united(first: CoordinateSet, second: CoordinateSet) -> CoordinateSet:
    """The sorted set of the cells that are in either set, on the finer of their strides."""

    def unite() -> CoordinateSet:
        stride = tuple(map(min, first.stride, second.stride))
        shape = first.shape if first.shape == second.shape else None
        if isinstance(first.sorted, Symbol):
            return first.united(second, stride, shape)  # type: ignore[attr-defined,no-any-return]
        cells, boundaries = _core.united_level(first.level, second.level)
        return CoordinateSet(cells, boundaries, stride, shape, parent=first)

    return _of_pair(first, second, "union", unite)


def placement(sources: CoordinateSet, targets: CoordinateSet) -> torch.Tensor:
    """The map of one tap that joins each target to the source in the same cell."""
    return map_between(sources, targets, ((0,) * len(sources.stride),), sources.stride)


def add_on_union(
    owner: str, features: Sequence[torch.Tensor], sets: Sequence[CoordinateSet]
) -> tuple[torch.Tensor, CoordinateSet]:
    """The sum of each set's features on the union of the sets, and that union."""
    channels = [part.shape[1] for part in features]
    if min(channels) != max(channels):
        raise ValueError(f"{owner}: tensors must have equal channels, got {channels}")
    union = sets[0]
    for other in sets[1:] or sets:
        union = united(*joinable(owner, union, other))
    first, *rest = (
        pool_windows(part, placement(*joinable(owner, cells, union)), "sum")
        for part, cells in zip(features, sets, strict=True)
    )
    return sum(rest, first), union


@index_work
def pruned(owner: str, cells: CoordinateSet, mask: Any) -> tuple[CoordinateSet, torch.Tensor]:
    """The set of the rows that `mask` keeps, in their order, and their numbers in `cells`."""
    if not isinstance(mask, torch.Tensor) or mask.dtype != torch.bool:
        got = mask.dtype if isinstance(mask, torch.Tensor) else type(mask).__name__
        raise TypeError(f"{owner}: mask must be a tensor of bool, got {got}")
    if mask.shape != (len(cells),):
        raise ValueError(
            f"{owner}: mask must have an entry for each of the {len(cells)} rows, "
            f"got shape {tuple(mask.shape)}"
        )
    cells.guard.check(values=True)
    mask, order = mask.to(cells.coordinates.device), cells.order
    coordinates, (rows,), boundaries = _core.prune_coordinates(
        cells.coordinates, mask, batch_dims=cells.boundaries, validate=False
    )
    if order is not None:  # then the boundaries divide the sorted rows
        kept, _, boundaries = _core.prune_coordinates(
            order[:, None], mask[order], batch_dims=cells.boundaries, validate=False
        )
        order = (mask.cumsum(0) - 1)[kept[:, 0]].to(order.dtype)
    result = CoordinateSet(
        coordinates, boundaries, cells.stride, cells.shape, order=order, parent=cells
    )
    if cells.interleaved:
        result.interleaved = bool((cells.clouds()[rows].diff() < 0).any())
    if not cells.distinct:
        distinct, _ = _core.unique_coordinates(result.sorted, batch_dims=boundaries, validate=False)
        result.distinct = len(distinct) == len(result)
    return result, rows
