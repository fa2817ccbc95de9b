"""spconv's tensor."""

import math
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import torch

from plait._pickled import State, fields_of, state_of
from plait.nn._arguments import (
    Axes,
    expect_features,
    expect_integers,
    expect_matrix,
    grid,
    per_axis,
    positive,
)
from plait.nn._checked_coordinates import set_from_indices
from plait.nn._container import Container
from plait.nn._coordinate_set import CoordinateSet, VersionGuard, index_work
from plait.nn._reductions import dense
from plait.nn._stored import loaded_set, stored_set

_NAME = "SparseConvTensor"
_BY_INDICES: weakref.WeakValueDictionary[int, "_TrackedIndices"] = weakref.WeakValueDictionary()


class ConvAlgo(Enum):
    """Accepted by the layers, and ignored."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2


class IndiceData:
    """What a layer leaves under its indice_key, for the inverse layer. Its contents are private."""

    def __init__(
        self, inputs: CoordinateSet, outputs: CoordinateSet, window: Sequence[Axes], up: bool
    ) -> None:
        """Records one strided layer's step. Only the layers call this.

        Args:
            inputs: The coordinates of the layer's input.
            outputs: The coordinates of its output.
            window: Its kernel size, stride, padding and dilation.
            up: Whether it is transposed.
        """
        self._inputs, self._outputs, self._window, self._up = inputs, outputs, tuple(window), up

    def __getstate__(self) -> State:
        ends = {"inputs": stored_set(self._inputs), "outputs": stored_set(self._outputs)}
        return state_of(**ends, window=self._window, up=self._up)

    def __setstate__(self, state: State) -> None:
        state = fields_of(_NAME, state)
        self._inputs = loaded_set(_NAME, state["inputs"])
        self._outputs = loaded_set(_NAME, state["outputs"])
        self._window, self._up = state["window"], state["up"]


class _TrackedIndices:
    """A user's tensor of indices, with its coordinate set once a layer has needed that.

    Models edit indices in place, and pass them from one sparse tensor to a new one. So the set is
    found through the indices, and is checked against them on each use.
    """

    def __init__(self, indices: torch.Tensor, coordinate_set: CoordinateSet | None = None) -> None:
        self.indices = indices
        self.record(coordinate_set)
        _BY_INDICES[id(indices)] = self

    def record(self, coordinate_set: CoordinateSet | None) -> None:
        """Records that the indices, as they are now, hold these rows."""
        self.coordinate_set = coordinate_set
        self.snapshot = None if coordinate_set is None else self.indices.clone()
        self.guard = VersionGuard((self.indices, self.snapshot))
        self.guard.handed_out = coordinate_set is not None


def _expect_unedited(indices: torch.Tensor, snapshot: torch.Tensor) -> None:
    """Checks, while a compiled graph runs, that the kernel maps in it still fit the indices."""
    rows = _BY_INDICES.get(id(indices))
    if rows is not None and not rows.guard.differs():  # which spares a wait for the GPU
        return
    if not torch.equal(indices, snapshot):
        raise ValueError(
            f"{_NAME}: indices were edited in place inside or ahead of a compiled block; "
            "assign a new tensor to indices instead"
        )


# The snapshot is declared as written to, or the compiler would drop an operator with no result.
_compiled_check = torch.library.custom_op(
    "plait::expect_unedited", _expect_unedited, mutates_args=("snapshot",)
)
_compiled_check.register_fake(lambda indices, snapshot: None)


@index_work
def _track(indices: torch.Tensor) -> _TrackedIndices:
    expect_matrix(_NAME, "indices", indices, "[N, 1 + D]")
    expect_integers(_NAME, "indices", indices)
    if indices.is_inference():  # PyTorch does not count the changes of such a tensor
        indices = indices.clone()
    known = _BY_INDICES.get(id(indices))
    # Values are compared, since PyTorch does not count a change made through NumPy or `data`.
    if known is not None and (
        known.coordinate_set is None or torch.equal(known.coordinate_set.indices(), indices)
    ):
        return known
    return _TrackedIndices(indices)


@index_work
def _track_outputs(coordinate_set: CoordinateSet) -> _TrackedIndices:
    return _TrackedIndices(coordinate_set.indices(), coordinate_set)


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
        benchmark: It is only stored.
        permanent_thrust_allocator: It is accepted, and has no effect.
        enable_timer: It is accepted, and has no effect.
        force_algo: It is accepted, and has no effect.
        duplicates: "error" refuses rows with equal indices. "last" keeps them, and lets look-ups
            find the last.
    """

    features: torch.Tensor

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
        duplicates: str = "error",
    ) -> None:
        self.indices = indices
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
        self._tracked = _track(indices)

    @property
    def spatial_size(self) -> int:
        """The number of cells in one cloud's grid."""
        return math.prod(self.spatial_shape)

    def shadow_copy(self) -> "SparseConvTensor":
        """A new tensor that shares this one's features, indices and kernel maps."""
        copy = object.__new__(type(self))  # member by member: PyTorch 2.11 cannot trace __dict__
        copy.features, copy._tracked, copy._duplicates = (
            self.features,
            self._tracked,
            self._duplicates,
        )
        copy.spatial_shape, copy.batch_size = list(self.spatial_shape), self.batch_size
        copy.grid, copy.voxel_num = self.grid, self.voxel_num
        copy.indice_dict, copy.benchmark = self.indice_dict, self.benchmark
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
            [B, C, ...] or [B, ..., C], with 0 in the empty cells.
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
        self.__dict__.update(state["attributes"])
        self.indices = state["indices"]

    def _flatten(self) -> tuple[list[Any], State]:
        rest = dict(self.__dict__)
        return [rest.pop("features")], rest

    @classmethod
    def _unflatten(cls, leaves: Iterable[Any], rest: State) -> "SparseConvTensor":
        tensor = object.__new__(cls)
        tensor.__dict__.update(rest)
        (tensor.features,) = leaves
        return tensor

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
        coordinate_set = self._tracked.coordinate_set
        if (
            coordinate_set is None
            or self._tracked.guard.differs()
            or coordinate_set.shape != tuple(self.spatial_shape)
            or coordinate_set.batch_size != self.batch_size
            or not (coordinate_set.distinct or self._duplicates == "last")
        ):
            return self._find_coordinate_set()
        if torch.compiler.is_compiling():
            _compiled_check(self.indices, self._tracked.snapshot)
        return coordinate_set

    @index_work
    def _find_coordinate_set(self) -> CoordinateSet:
        axes = grid(_NAME, self.indices.shape[1] - 1, 1, self.spatial_shape)
        coordinate_set = set_from_indices(
            _NAME, self.indices, self.batch_size, *axes, self._duplicates
        )
        self._tracked.record(coordinate_set)
        return coordinate_set

    def _on(self, features: torch.Tensor, coordinate_set: CoordinateSet) -> "SparseConvTensor":
        result = self.replace_feature(features)
        if coordinate_set is not self._tracked.coordinate_set:
            result._tracked = _track_outputs(coordinate_set)
            result.spatial_shape = list(coordinate_set.shape or ())
        return result


torch.serialization.add_safe_globals([IndiceData, SparseConvTensor])
