"""Checks the arguments of `save` that say how a network takes raw points."""

import math
import numbers
import sys
from typing import Any

import numpy as np

from plait._arguments import checked, integer, reals
from plait.nn._compiled.trace import Input


def names_of(argument: str, values: Any, allows_numbers: bool = False) -> list[Any]:
    """A sequence of names as a list. A string, a set or a dict would be misread, and is refused."""
    if isinstance(values, str | set | frozenset | dict) or not np.iterable(values):
        raise TypeError(f"save: {argument} must be a list of names, got {values!r:.80}")
    listed: list[Any] = []
    for value in values:
        if isinstance(value, str) and value:
            listed.append(str(value))
        elif allows_numbers and isinstance(value, numbers.Real) and math.isfinite(value):
            listed.append(float(value))
        else:
            kinds = "names or finite numbers" if allows_numbers else "names"
            raise ValueError(f"save: {argument} must hold {kinds}, got {value!r:.80}")
    return listed


def _per_axis(argument: str, values: Any, axes: int, finite: bool = True) -> list[float]:
    listed = checked(f"save: {argument}", reals, values)
    if len(listed) not in (1, axes):
        raise ValueError(
            f"save: {argument} must have one value, or one for each of the {axes} axes, "
            f"got {len(listed)}"
        )
    if any(math.isnan(value) or (finite and math.isinf(value)) for value in listed):
        raise ValueError(f"save: {argument} must be finite, got {listed}")
    most = sys.float_info.max  # JSON has no infinity
    return [min(max(value, -most), most) for value in listed] * (axes // len(listed))


def _axis_names(given: Input, axes: Any, count: int) -> list[str]:
    if axes is None and hasattr(given.tensor, "indice_dict"):
        raise ValueError(
            "save: a spconv model needs axes, the order of its indices' columns: "
            '("z", "y", "x") after PointToVoxel, or else ("x", "y", "z")'
        )
    if axes is None and count <= 3:
        return list("xyz"[:count])
    names = [] if axes is None else names_of("axes", axes)
    if len(names) != count or len(set(names)) != count:
        raise ValueError(f"save: axes must name {count} different fields, got {axes!r:.80}")
    return names


def point_lists(given: Input, voxel_size: Any, fields: Any, **grid: Any) -> dict[str, Any]:
    """The file's metadata. `grid` holds origin, crop, max_points and axes, which may be None."""
    lists: dict[str, Any] = {}
    if fields is not None:
        lists["fields"] = names_of("fields", fields, allows_numbers=True)
        if len(lists["fields"]) != given.channels:
            raise ValueError(
                f"save: fields must have one for each of the input's {given.channels} channels, "
                f"got {len(lists['fields'])}"
            )
    if voxel_size is None:
        if needless := [name for name, value in grid.items() if value is not None]:
            raise ValueError(f"save: {needless[0]} needs a voxel_size")
        return lists

    count = len(given.sets[0].stride)
    lists["axes"] = _axis_names(given, grid["axes"], count)
    lists["voxel_size"] = _per_axis("voxel_size", voxel_size, count)
    if min(lists["voxel_size"]) <= 0:
        raise ValueError(f"save: voxel_size must be positive, got {voxel_size}")
    if grid["origin"] is not None:
        lists["origin"] = _per_axis("origin", grid["origin"], count)
    if (crop := grid["crop"]) is not None:
        if not np.iterable(crop) or len([*crop]) != 2:
            raise ValueError(f"save: crop must be a pair (low, high), got {crop!r:.80}")
        low, high = (_per_axis("crop", end, count, finite=False) for end in crop)
        if any(a > b for a, b in zip(low, high, strict=True)):
            raise ValueError(f"save: crop must have low <= high on each axis, got {low} to {high}")
        lists |= {"crop_low": low, "crop_high": high}
    if grid["max_points"] is not None:
        limit = checked("save: max_points", integer, grid["max_points"])
        if limit < 1:
            raise ValueError(f"save: max_points must be at least 1, got {limit}")
        lists["max_points"] = [limit]
    return lists
