"""spconv's tensor."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import torch

from plait._pickled import State, fields_of, state_of
from plait.compat.spconv._indice_data import IndiceData
from plait.compat.spconv._tracking import (
    EDITED,
    DeferredIndices,
    compiled_check,
    track,
    track_after_graph,
    track_outputs,
)
from plait.nn._arguments import expect_features, grid, per_axis, positive
from plait.nn._checked_coordinates import set_from_indices
from plait.nn._container import Container, SetOf, place_of, refuse_export
from plait.nn._coordinate_set import CoordinateSet, index_work
from plait.nn._deferred_set import deferred_from_indices, traced_indices
from plait.nn._one_graph import attributes_of, expect_equal_when_run, in_one_graph
from plait.nn._reductions import dense
from plait.nn._symbol import Symbol

_NAME = "SparseConvTensor"


class ConvAlgo(Enum):
    """spconv's choice of kernel. It only tunes speed, and Plait makes its own choice."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2


@dataclass(init=False, repr=False, eq=False, match_args=False)
class SparseConvTensor(Container):
    """Features at integer indices, with rows in any order. The first layer checks the indices.

    Args:
        features: [N, C].
        indices: [N, 1 + D], with each row's cloud first.
        spatial_shape: The grid's extent along each axis.
        batch_size: The number of clouds.
        grid: It is only stored.
        voxel_num: It is only stored.
        indice_dict: What earlier layers left under their `indice_key`.
        benchmark: It must be False. Time layers with `torch.profiler`.
        permanent_thrust_allocator: It is accepted, and has no effect.
        enable_timer: It must be False.
        force_algo: It is only stored.
        duplicates: "keep" takes rows with equal indices as spconv does, and "error" refuses them.
            With "last", a submanifold convolution reads only the last row of each cell.
    """

    features: torch.Tensor
    _suits_graphs = True

    def __init__(
        self,
        features: torch.Tensor,
        indices: torch.Tensor,
        spatial_shape: Sequence[int],
        batch_size: int,
        grid: Any = None,
        voxel_num: Any = None,
        indice_dict: dict[Any, Any] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: Any = None,
        *,
        duplicates: str = "keep",
    ) -> None:
        if benchmark or enable_timer:
            raise ValueError(
                f"{_NAME}: benchmark and enable_timer are not supported; use torch.profiler"
            )
        if duplicates not in ("keep", "error", "last"):
            raise ValueError(
                f'{_NAME}: duplicates must be "keep", "error" or "last", got {duplicates!r}'
            )
        self._tracked = track(indices)  # PyTorch 2.11 cannot trace the setter
        expect_features(_NAME, features, indices)
        self.features = features
        ndim = max(indices.shape[1] - 1, 1)
        self.spatial_shape = list(per_axis(_NAME, "spatial_shape", spatial_shape, ndim))
        self.batch_size = positive(_NAME, "batch_size", batch_size)
        self.grid = grid
        self.voxel_num = voxel_num
        self.indice_dict = {} if indice_dict is None else indice_dict
        self.benchmark = benchmark
        self._duplicates = duplicates
        self._add_unused_members(force_algo)

    def _add_unused_members(self, force_algo: Any = None) -> None:
        """Adds members that Plait never reads, but that wrappers copy from tensor to tensor."""
        self.benchmark_record: dict[str, Any] = {}
        self.thrust_allocator = self._timer = self.int8_scale = None
        self.force_algo = force_algo

    @classmethod
    def from_dense(cls, x: torch.Tensor) -> "SparseConvTensor":
        """Makes a sparse tensor from a dense one.

        Args:
            x: [B, ..., C].

        Returns:
            The cells that are not all zero.
        """
        occupied = x.ne(0).any(dim=-1)
        return cls(x[occupied], occupied.nonzero().int(), x.shape[1:-1], x.shape[0])

    @property
    def indices(self) -> torch.Tensor:
        """[N, 1 + D], with each row's cloud first."""
        return self._tracked.indices

    @indices.setter
    def indices(self, indices: torch.Tensor) -> None:
        self._tracked = track(indices)

    @property
    def _features(self) -> torch.Tensor:
        """Where spconv keeps the features. Wrappers write to it, with any number of axes."""
        return self.features

    @_features.setter
    def _features(self, features: torch.Tensor) -> None:
        self.features = features

    @property
    def is_quantized(self) -> bool:
        """Whether the features are quantized, which no layer takes."""
        return bool(self.features.is_quantized)

    @property
    def spatial_size(self) -> int:
        """The number of cells in one cloud's grid."""
        return math.prod(self.spatial_shape)

    def shadow_copy(self) -> "SparseConvTensor":
        """A new tensor that shares this one's features, indices and kernel maps."""
        copy = object.__new__(type(self))  # member by member: PyTorch 2.11 cannot trace __dict__
        copy.features, copy._tracked = self.features, self._tracked
        copy._duplicates, copy.force_algo = self._duplicates, self.force_algo
        copy.spatial_shape, copy.batch_size = list(self.spatial_shape), self.batch_size
        copy.grid, copy.voxel_num = self.grid, self.voxel_num
        copy.indice_dict, copy.benchmark = self.indice_dict, self.benchmark
        copy.benchmark_record, copy._timer = self.benchmark_record, self._timer
        copy.thrust_allocator, copy.int8_scale = self.thrust_allocator, self.int8_scale
        return copy

    def replace_feature(self, feature: torch.Tensor) -> "SparseConvTensor":
        """Puts other features at the same indices.

        Args:
            feature: [N, C], with any number of channels.

        Returns:
            A new tensor.
        """
        copy = self.shadow_copy()
        copy.features = feature
        return copy

    def select_by_index(self, valid_indices: torch.Tensor) -> "SparseConvTensor":
        """Keeps some rows.

        Args:
            valid_indices: Row numbers, or a mask of the rows.

        Returns:
            A new tensor, from which an inverse layer has nothing to return to.
        """
        selected = self.replace_feature(self.features[valid_indices])
        selected.indices, selected.indice_dict = self.indices[valid_indices], {}
        return selected

    def q_scale(self) -> float:
        """The scale of quantized features."""
        return float(self.features.q_scale())

    def dequantize(self) -> "SparseConvTensor":
        """The tensor with its quantized features as floats, which the layers take."""
        return self.replace_feature(self.features.dequantize())

    def minus(self) -> "SparseConvTensor":
        """The tensor with its features negated."""
        return self.replace_feature(-self.features)

    def find_indice_pair(self, key: Any) -> Any:
        """Looks up what a layer left for its inverse.

        Args:
            key: That layer's `indice_key`.

        Returns:
            An opaque value, or None.
        """
        return self.indice_dict.get(key)

    def dense(self, channels_first: bool = True) -> torch.Tensor:
        """Scatters the features into the grid.

        Args:
            channels_first: Whether the channels come before the spatial axes.

        Returns:
            [B, C, ...] or [B, ..., C], with 0 in the empty cells, and the last row of each other.
        """
        coordinate_set = self._coordinate_set()
        name, shape = f"{_NAME}.dense", tuple(self.spatial_shape)
        return dense(
            name, self.features, coordinate_set, coordinate_set.coordinates, shape, channels_first
        )

    def __add__(self, other: "SparseConvTensor | torch.Tensor") -> "SparseConvTensor":
        if isinstance(other, SparseConvTensor):
            self._expect_same_rows("+", other)
            other = other.features
        return self.replace_feature(self.features + other)

    __radd__ = __add__

    def __repr__(self) -> str:
        return f"{_NAME}(features={tuple(self.features.shape)}, spatial_shape={self.spatial_shape})"

    def __getstate__(self) -> State:
        attributes = {name: value for name, value in self.__dict__.items() if name != "_tracked"}
        return state_of(indices=self.indices, attributes=attributes)

    def __setstate__(self, state: State) -> None:
        state = fields_of(_NAME, state)
        self._add_unused_members()  # which the pickles of 0.1.0 lack
        self.__dict__.update(state["attributes"])
        self.indices = state["indices"]

    def _flatten(self) -> tuple[list[Any], State]:
        if isinstance(self._tracked, DeferredIndices):
            refuse_export(_NAME)
        rest = dict(self.__dict__)
        return [rest.pop("features")], rest

    @classmethod
    def _unflatten(cls, leaves: Iterable[Any], rest: State) -> "SparseConvTensor":
        tensor = object.__new__(cls)
        tensor.__dict__.update(rest)
        (tensor.features,) = leaves
        return tensor

    def _parts(self) -> tuple[Any, list[CoordinateSet]]:
        sets = [self._coordinate_set()]
        for step in self.indice_dict.values():
            for end in (step._inputs, step._outputs):
                if place_of(end, sets) is None:
                    sets.append(end)
        return self.features, sets

    def _settings(self) -> Any:
        sets = self._parts()[1] if self.indice_dict else []
        steps = {
            key: (
                place_of(step._inputs, sets),
                place_of(step._outputs, sets),
                step._window,
                step._up,
            )
            for key, step in self.indice_dict.items()
        }
        return {**attributes_of(self), "features": None, "_tracked": None, "indice_dict": steps}

    @classmethod
    def _assembled(cls, features: Any, sets: Sequence[CoordinateSet], settings: Any) -> Any:
        tensor = object.__new__(cls)
        for name, value in settings.items():
            setattr(tensor, name, value)
        tensor.features = features
        tensor._tracked = DeferredIndices(traced_indices(sets[0]), sets[0])
        tensor.indice_dict = {
            key: IndiceData(sets[inputs], sets[outputs], window, up)
            for key, (inputs, outputs, window, up) in settings["indice_dict"].items()
        }
        return tensor

    def _replaced(self, features: Any, set_of: SetOf) -> "SparseConvTensor":
        copy = self._unflatten([features], vars(self))
        copy._tracked = track_outputs(set_of(self._tracked.coordinate_set))  # type: ignore[arg-type]
        copy.spatial_shape = list(self.spatial_shape)
        copy.indice_dict = {
            key: IndiceData(set_of(step._inputs), set_of(step._outputs), step._window, step._up)
            for key, step in self.indice_dict.items()
        }
        return copy

    def _suits_engine(self, own: CoordinateSet) -> bool:
        return own.distinct

    def _expect_same_rows(self, owner: str, other: "SparseConvTensor") -> None:
        if self._tracked is not other._tracked and not self._coordinate_set().same_rows(
            other._coordinate_set()
        ):
            raise ValueError(
                f"{owner}: tensors must be on the same coordinates, in the same order, but {self} "
                f"and {other} are on different coordinates"
            )

    def _coordinate_set(self) -> CoordinateSet:
        expect_features(_NAME, self.features, self.indices)
        if isinstance(self._tracked, DeferredIndices):
            if in_one_graph():
                return self._set_in_graph()
            self._tracked = track_after_graph(self._tracked)
        coordinate_set = self._tracked.coordinate_set
        if (
            coordinate_set is None
            or self._tracked.guard.differs()
            or coordinate_set.shape != tuple(self.spatial_shape)
            or coordinate_set.batch_size != self.batch_size
            or (not coordinate_set.distinct and self._duplicates == "error")
        ):
            return self._deferred_set() if in_one_graph() else self._find_coordinate_set()
        if torch.compiler.is_compiling() and not isinstance(self.indices, Symbol):
            compiled_check(self.indices, self._tracked.snapshot)
        return coordinate_set

    def _set_in_graph(self) -> CoordinateSet:
        """The set that the indices came with matters only to an inverse layer."""
        known = self._tracked.coordinate_set
        if (
            known is None
            or not self.indice_dict
            or known.shape != tuple(self.spatial_shape)
            or known.batch_size != self.batch_size
        ):
            return self._deferred_set()
        expect_equal_when_run(self.indices, traced_indices(known), EDITED)
        return known

    def _deferred_set(self) -> CoordinateSet:
        axes = grid(_NAME, self.indices.shape[1] - 1, 1, self.spatial_shape)
        duplicates = "error" if self._duplicates == "error" else "keep"
        return deferred_from_indices(_NAME, self.indices, self.batch_size, *axes, duplicates)

    @index_work
    def _find_coordinate_set(self) -> CoordinateSet:
        axes = grid(_NAME, self.indices.shape[1] - 1, 1, self.spatial_shape)
        duplicates = "error" if self._duplicates == "error" else "last"
        coordinate_set = set_from_indices(_NAME, self.indices, self.batch_size, *axes, duplicates)
        self._tracked.record(coordinate_set)
        return coordinate_set

    def _on(self, features: torch.Tensor, coordinate_set: CoordinateSet) -> "SparseConvTensor":
        result = self.replace_feature(features)
        if coordinate_set is not self._tracked.coordinate_set:
            result._tracked = track_outputs(coordinate_set)
            result.spatial_shape = list(coordinate_set.shape or ())
        return result


torch.serialization.add_safe_globals([SparseConvTensor])
