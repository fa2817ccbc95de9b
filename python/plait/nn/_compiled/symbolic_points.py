"""Records segment reductions and the functions of points.

A graph has one input, so its points are features of some set's rows, or that set's coordinates.
"""

import math
from typing import Any

import torch

from plait._arguments import checked, reals
from plait.nn._compiled.graph import ROW_PER_CLOUD, Unsupported, Value
from plait.nn._compiled.symbolic_sets import Indices, SymbolicSet
from plait.nn._symbol import Symbol


def _part(symbol: Any, part: str) -> SymbolicSet | None:
    """The set of which a symbol is that part, if it is."""
    held = symbol.value if isinstance(symbol, Symbol) else None
    return held.coordinate_set if isinstance(held, Indices) and held.part == part else None


class PointRecorder:
    """Writes these functions' nodes for a recorder."""

    def __init__(self, recorder: Any) -> None:
        self._recorder, self._graph = recorder, recorder.graph

    def coordinates(self, symbol: Symbol, dtype: torch.dtype) -> Value | None:
        """A set's coordinates as features, if the symbol stands for those."""
        cells = _part(symbol, "coordinates")
        if cells is None:
            return None
        node = self._graph.add("coordinates", once=True, level=cells.number, dtype=dtype)
        return Value(node, cells.number, len(cells.stride), dtype)

    def _points(self, owner: str, points: Any, batch_dims: Any, axes: int) -> Value:
        if not isinstance(points, Symbol):
            raise Unsupported(f"gives `{owner}` points that do not come from its input")
        value: Value = self.coordinates(points, torch.float64) or self._recorder.value_of(points)
        if value.level < 0 or value.channels != axes:
            raise Unsupported(f"gives `{owner}` no point of {axes} axes for each row of a tensor")
        clouds = _part(batch_dims, "boundaries")
        is_own = clouds is not None and clouds.number == value.level
        if not is_own and (self._recorder.is_batch or batch_dims is not None):
            raise Unsupported(f"gives `{owner}` other batch_dims than those of the points' tensor")
        wide: Value = self._graph.cast(value, torch.promote_types(value.dtype, torch.float32))
        return wide

    def _sizes(self, owner: str, voxel_size: Any, axes: int) -> list[float]:
        if isinstance(voxel_size, torch.Tensor):
            raise Unsupported(f"gives `{owner}` a tensor as voxel_size, in place of numbers")
        sizes = checked(f"{owner}: voxel_size", reals, voxel_size)
        if len(sizes) not in (1, axes) or not all(0 < size < math.inf for size in sizes):
            raise ValueError(
                f"{owner}: voxel_size must be positive and finite, for all {axes} axes or for "
                f"each, got {voxel_size}"
            )
        return sizes * (axes // len(sizes))

    def voxelize(
        self, x: Any, points: Any, voxel_size: Any, batch_dims: Any, reduce: str
    ) -> tuple[Symbol, SymbolicSet]:
        recorder, any_set = self._recorder, self._recorder.input_set
        axes = len(any_set.stride)
        with recorder.recording():
            at = self._points("voxelize", points, batch_dims, axes)
            value = recorder.value_of(x, at.level)
            sizes = self._sizes("voxelize", voxel_size, axes)
            node = self._graph.add("voxelize", in_=(value, at), voxel_size=sizes, reduce=reduce)
            level = self._graph.new_level()
            merged = recorder.symbol(Value(node, level, value.channels, value.dtype))
        return merged, any_set.voxels(level)

    def read(
        self, kind: str, x: Any, cells: Any, points: Any, voxel_size: Any, batch_dims: Any
    ) -> Symbol:
        """Records "devoxelize" or "interpolate"."""
        recorder, axes = self._recorder, len(cells.stride)
        with recorder.recording():
            at = self._points(kind, points, batch_dims, axes)
            if not isinstance(cells, SymbolicSet):
                raise Unsupported("uses coordinates that do not come from its input")
            value = recorder.value_of(x, cells.number)
            grid = {"voxel_size": self._sizes(kind, voxel_size, axes), "stride": cells.stride}
            node = self._graph.add(kind, in_=(value, at), **grid)
            symbol: Symbol = recorder.symbol(Value(node, at.level, value.channels, value.dtype))
            return symbol

    def segment_reduce(self, x: Any, index: Any, reduce: str, count: int | None) -> Symbol:
        """Only the clouds are segments whose number is known before the values are."""
        recorder, cells = self._recorder, _part(index, "clouds")
        with recorder.recording():
            if cells is None:
                raise Unsupported("gives `segment_reduce` another index than the rows' clouds")
            if count != cells.batch_size:
                raise Unsupported("gives `segment_reduce` other num_segments than its batch_size")
            if reduce == "first":
                raise Unsupported("takes the first row of each cloud, by `segment_reduce`")
            value = recorder.value_of(x, cells.number)
            pooled = self._graph.after(value, "global_pool", reduce=reduce)
            symbol: Symbol = recorder.symbol(pooled._replace(level=ROW_PER_CLOUD))
            return symbol
