"""Rows that share a cell, as those of two scenes that were mixed for training do.

A kernel map finds only the last row of a cell. So a layer first merges each cell's rows into that
one. Nothing here is called for a set whose rows are distinct.
"""

import torch

from plait.nn._coordinate_set import CoordinateSet
from plait.nn._map_state import MapState, register_map


def _ends(coordinate_set: CoordinateSet) -> tuple[torch.Tensor, torch.Tensor]:
    """For each row, the first and the last row of its cell."""
    order = coordinate_set.order
    if order is None:
        order = torch.arange(len(coordinate_set), device=coordinate_set.sorted.device)
    changes = coordinate_set.indices()[order].diff(dim=0).ne(0).any(dim=1)
    starts = torch.nn.functional.pad(changes, (1, 0), value=True)
    cells = starts.cumsum(dim=0) - 1
    if coordinate_set.order is not None:
        cells = cells[coordinate_set.rank()]
    return order[starts][cells].long(), order[starts.roll(-1)][cells].long()


def merge_rows(features: torch.Tensor, coordinate_set: CoordinateSet, reduce: str) -> torch.Tensor:
    """Returns [N, C], with the "sum" or "max" of each cell in its last row. Maps read no other."""
    _, last = coordinate_set.cached("ends of cells", _ends, coordinate_set)
    if reduce == "max":
        return features.scatter_reduce(0, last[:, None].expand_as(features), features, "amax")
    wide = features.float() if features.dtype in (torch.float16, torch.bfloat16) else features
    sums = torch.zeros_like(wide)
    if wide.is_cuda:  # on each device, the form that uses no atomics
        return sums.index_put((last,), wide, accumulate=True).to(features.dtype)
    return sums.index_add(0, last, wide).to(features.dtype)


def paired_map(coordinate_set: CoordinateSet, kernel_map: torch.Tensor) -> torch.Tensor:
    """Turns a submanifold map into that of spconv's CPU code, whose results it then gives.

    spconv pairs each row with the first row of each neighbouring cell on one side, and uses every
    pair in both directions. So the taps before the centre give the sum of a cell's rows to first
    rows only, the centre reads the row itself, and the taps after it read first rows.

    The map has 2N sources: the rows, and then their sums from `merge_rows`.
    """
    first, _ = coordinate_set.cached("ends of cells", _ends, coordinate_set)
    count, centre = len(coordinate_set), len(kernel_map) // 2
    rows = torch.arange(count, device=first.device)
    before, after = kernel_map[:centre].long(), kernel_map[centre + 1 :]
    before = torch.where((before >= 0) & (first == rows), before + count, -1)
    after = torch.where(after >= 0, first[after], -1)
    result = torch.cat([before, rows[None], after])
    result = result.int() if 2 * count < 2**31 else result
    register_map(result, MapState(coordinate_set.guard))
    return result
