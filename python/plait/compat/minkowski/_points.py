"""The points of a field, with their maps to sets of cells."""

from weakref import WeakKeyDictionary

import torch

import plait
from plait.compat.minkowski._cells import Merge, floored
from plait.compat.minkowski._manager import CoordinateManager, CoordinateMapKey
from plait.nn._arguments import Axes
from plait.nn._checked_coordinates import set_from_indices
from plait.nn._coordinate_set import CoordinateSet, index_work
from plait.nn._points import point_map


def rows_by_cloud(clouds: torch.Tensor, least: int) -> list[torch.Tensor]:
    """The rising numbers of each cloud's rows, for at least `least` clouds."""
    order = plait.arg_sort_coordinates(clouds[:, None], dtype=torch.int64)
    return list(order.split(torch.bincount(clouds, minlength=least).tolist()))


class FieldKey(CoordinateMapKey):
    """The key of a field. It holds a private copy of the points, and equals only itself."""

    def __init__(self, points: torch.Tensor, stride: Axes) -> None:
        super().__init__(stride)
        self.points = points.clone()
        self._maps: WeakKeyDictionary[CoordinateSet, torch.Tensor] = WeakKeyDictionary()

    @index_work
    def insert(
        self, owner: str, manager: CoordinateManager, stride: Axes, may_merge: bool
    ) -> tuple[CoordinateMapKey, Merge | None]:
        """Adds the cells that the points lie in to a manager."""
        cells = floored(owner, self.points)
        if max(stride) > 1:
            cells = cells - cells % cells.new_tensor([1, *stride])
        key, merge = manager._insert(owner, cells, stride, may_merge)
        rows = merge.inverse_mapping if merge else torch.arange(len(cells), device=cells.device)
        self._maps[manager._set(key)] = rows[None].int()
        return key, merge

    @index_work
    def cells_in(self, cells: CoordinateSet) -> torch.Tensor:
        """The map of one tap that joins each point to the row of the cell that it lies in."""
        if not any(cells.stride):
            raise ValueError("slice: a global pool has no cells; use MinkowskiBroadcast")
        if cells not in self._maps:
            clouds, points = floored("slice", self.points[:, 0]), self.points[:, 1:]
            self._maps[cells], _ = point_map("slice", cells, points, None, clouds=clouds)
        return self._maps[cells]

    @index_work
    def clouds_for(self, manager: CoordinateManager) -> CoordinateSet:
        """A set with a row for each point, in the point's cloud, of which a manager takes note."""
        clouds = floored("TensorField", self.points[:, :1])
        rows = torch.nn.functional.pad(clouds, (0, 1))
        cells = set_from_indices("TensorField", rows, None, (1,), None, "last")
        manager._note_clouds(cells)
        return cells

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)
