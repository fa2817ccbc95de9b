"""Features on a set of coordinates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import torch

from plait._coordinates import Integers
from plait._pickled import State, fields_of, state_of
from plait.nn._arguments import Axes, expect_features, expect_matrix, grid, per_axis, positive
from plait.nn._checked_coordinates import expect_duplicates, set_from_batch_dims, set_from_indices
from plait.nn._container import Container, SetOf, refuse_export
from plait.nn._coordinate_set import CoordinateSet, Levels, copied, index_work
from plait.nn._deferred_set import DeferredSet, deferred_from_batch_dims, deferred_from_indices
from plait.nn._one_graph import attributes_of, in_one_graph
from plait.nn._reductions import dense
from plait.nn._stored import loaded_set, stored_set

Self = TypeVar("Self", bound="SparseTensor")
Duplicates = Literal["error", "last"]
NAME = "SparseTensor"


@dataclass(init=False, repr=False, eq=False, match_args=False)
class SparseTensor(Container):
    """Features on integer coordinates. Rows may come in any order, and keep it.

    The coordinates are copied and checked, which waits for the GPU. Given another tensor's own,
    unchanged `C`, `stride` and `batch_dims`, this one shares its kernel maps.

    Args:
        features: [N, C].
        coordinates: [N, D], int32 or int64, in units of the finest grid.
        stride: The tensor's stride: the step between its cells, in units of the finest grid.
        batch_dims: The B + 1 row boundaries of B clouds, or None for one cloud.
        spatial_shape: An extent that confines the coordinates to [0, spatial_shape).
        duplicates: "error" refuses rows with equal coordinates. "last" keeps them, and lets
            look-ups find the last.

    Examples:
        >>> import torch
        >>> from plait import nn
        >>> x = nn.SparseTensor(torch.tensor([[1.0], [2], [3]]), torch.tensor([[0], [1], [3]]))
        >>> x.dense().tolist()
        [[[1.0, 2.0, 0.0, 3.0]]]
    """

    _features: torch.Tensor
    _suits_graphs = True

    def __init__(
        self,
        features: torch.Tensor,
        coordinates: torch.Tensor,
        *,
        stride: Integers = 1,
        batch_dims: Any = None,
        spatial_shape: Integers | None = None,
        duplicates: Duplicates = "error",
    ) -> None:
        expect_matrix(NAME, "coordinates", coordinates, "[N, D]")
        expect_features(NAME, features, coordinates)
        axes = grid(NAME, coordinates.shape[1], stride, spatial_shape)
        self._features = features
        levels_of = _deferred_levels if in_one_graph() else _levels_of
        self._levels: Levels = levels_of(coordinates, batch_dims, *axes, duplicates)

    @classmethod
    def from_indices(
        cls: type[Self],
        features: torch.Tensor,
        indices: torch.Tensor,
        *,
        stride: Integers = 1,
        batch_size: int | None = None,
        spatial_shape: Integers | None = None,
        duplicates: Duplicates = "error",
    ) -> Self:
        """Makes a tensor from coordinates that have each row's cloud as their first column.

        Args:
            features: [N, C].
            indices: [N, 1 + D]. The clouds' rows may be interleaved.
            stride: The tensor's stride: the step between its cells, in units of the finest grid.
            batch_size: The number of clouds. It defaults to the highest cloud number plus 1.
            spatial_shape: An extent that confines the coordinates to [0, spatial_shape).
            duplicates: "error" refuses rows with equal coordinates. "last" keeps them, and lets
                look-ups find the last.

        Returns:
            A new tensor.
        """
        expect_matrix(NAME, "indices", indices, "[N, 1 + D]")
        expect_features(NAME, features, indices)
        axes = grid(NAME, indices.shape[1] - 1, stride, spatial_shape)
        size = None if batch_size is None else positive(NAME, "batch_size", batch_size)
        expect_duplicates(NAME, duplicates)
        make = deferred_from_indices if in_one_graph() else set_from_indices
        return cls._of(features, (make(NAME, indices, size, *axes, duplicates),))

    @classmethod
    def _of(cls: type[Self], features: torch.Tensor, levels: Levels) -> Self:
        result = object.__new__(cls)
        result._features, result._levels = features, levels
        return result

    def with_features(self: Self, features: torch.Tensor) -> Self:
        """Puts other features on the same coordinates and kernel maps.

        Args:
            features: [N, C], with any number of channels.

        Returns:
            A new tensor.
        """
        expect_features(NAME, features, self._levels[-1].coordinates)
        return self._of(features, self._levels)

    @property
    def F(self) -> torch.Tensor:
        """The features, [N, C]. They can be set, to the same shape."""
        return self._features

    @F.setter
    def F(self, features: torch.Tensor) -> None:
        expect_features(NAME, features, self._levels[-1].coordinates)
        if features.shape != self.shape:
            raise ValueError(
                f"{NAME}: F must keep its shape, {tuple(self.shape)}, got {tuple(features.shape)}; "
                "with_features takes any width"
            )
        self._features = features

    @property
    def C(self) -> torch.Tensor:
        """The coordinates, [N, D]. They must not be changed in place."""
        self._levels[-1].hand_out()
        return self._levels[-1].public_coordinates

    @property
    def indices(self) -> torch.Tensor:
        """[N, 1 + D], with each row's cloud first."""
        return self._levels[-1].indices()

    @property
    def batch_dims(self) -> torch.Tensor | None:
        """The B + 1 row boundaries of the clouds, or None if the tensor is no batch."""
        if self._levels[-1].interleaved:
            raise ValueError(f"{NAME}: interleaved clouds have no batch_dims; use indices")
        self._levels[-1].hand_out()
        return self._levels[-1].public_boundaries

    @property
    def batch_size(self) -> int:
        """The number of clouds."""
        return self._levels[-1].batch_size

    @property
    def stride(self) -> Axes:
        """The step between cells along each axis, in units of the finest grid."""
        return self._levels[-1].stride

    @property
    def spatial_shape(self) -> Axes | None:
        """The extent that confines the coordinates, in units of the finest grid, or None."""
        return self._levels[-1].shape

    @property
    def n(self) -> int:
        """The number of rows."""
        return int(self.F.shape[0])

    @property
    def ndim(self) -> int:
        """The number of spatial axes."""
        return len(self.stride)

    @property
    def num_features(self) -> int:
        """The number of channels."""
        return int(self.F.shape[1])

    @property
    def shape(self) -> torch.Size:
        """The features' shape."""
        return self.F.shape

    @property
    def dtype(self) -> torch.dtype:
        """The features' type."""
        return self.F.dtype

    @property
    def device(self) -> torch.device:
        """The device of the features and the coordinates."""
        return self.F.device

    @property
    def requires_grad(self) -> bool:
        """Whether autograd tracks the features."""
        return bool(self.F.requires_grad)

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self.F.requires_grad = value

    def to(self: Self, *args: Any, **kwargs: Any) -> Self:
        """Converts the features, or moves the tensor. The coordinates keep their type.

        Args:
            *args: Those of `torch.Tensor.to`.
            **kwargs: Those of `torch.Tensor.to`.

        Returns:
            A new tensor.
        """
        return self._unflatten([self.F.to(*args, **kwargs)], self._levels)

    def cuda(self: Self, device: Any = None, non_blocking: bool = False) -> Self:
        """Moves the tensor to a GPU.

        Args:
            device: The GPU. It defaults to the current one.
            non_blocking: As in `torch.Tensor.to`.

        Returns:
            A new tensor.
        """
        return self.to("cuda" if device is None else device, non_blocking=non_blocking)

    def cpu(self: Self) -> Self:
        """The tensor on the CPU."""
        return self.to("cpu")

    def half(self: Self) -> Self:
        """The tensor with float16 features."""
        return self.with_features(self.F.half())

    def clone(self: Self) -> Self:
        """A tensor with a copy of the features, on the same coordinates."""
        return self.with_features(self.F.clone())

    def detach(self: Self) -> Self:
        """A tensor with the same features and coordinates, which autograd does not track."""
        return self.with_features(self.F.detach())

    def dense(
        self,
        spatial_shape: Integers | None = None,
        *,
        origin: Integers = 0,
        channels_first: bool = True,
    ) -> torch.Tensor:
        """Scatters the features into a grid, with coordinate c in the cell (c - origin) / stride.

        Args:
            spatial_shape: The extent from the origin, in units of the finest grid. It defaults to
                the tensor's own, or else to the least that holds every row.
            origin: The coordinate of the grid's first cell.
            channels_first: Whether the channels come before the spatial axes.

        Returns:
            [B, C, ...] or [B, ..., C], with 0 in the empty cells.
        """
        name, cells = f"{NAME}.dense", self._levels[-1]
        cells.guard.check(values=True)
        rows = cells.coordinates
        corner = per_axis(name, "origin", origin, self.ndim, least=-(2**63))
        extent = shape = None
        if spatial_shape is not None:
            extent = per_axis(name, "spatial_shape", spatial_shape, self.ndim)
        elif self.spatial_shape is not None:
            extent = tuple(max(n - c, 0) for n, c in zip(self.spatial_shape, corner, strict=True))
        if extent is not None:
            shape = tuple(-(-n // step) for n, step in zip(extent, self.stride, strict=True))
        return dense(name, self.F, cells, rows, shape, channels_first, corner, self.stride)

    def __add__(self: Self, other: "SparseTensor") -> Self:
        if not isinstance(other, SparseTensor):
            return NotImplemented
        levels = common_levels("+", [self, other])
        if self.F.shape[1] != other.F.shape[1]:
            raise ValueError(
                f"+: tensors must have equal channels, got {self.F.shape[1]} and {other.F.shape[1]}"
            )
        return self._of(self.F + other.F, levels)

    def _flatten(self) -> tuple[list[Any], Levels]:
        if isinstance(self._levels[-1], DeferredSet):
            refuse_export(NAME)
        return [self._features], self._levels

    @classmethod
    def _unflatten(cls: type[Self], leaves: Iterable[Any], rest: Levels) -> Self:
        (features,) = leaves
        if isinstance(features, torch.Tensor) and features.device != rest[-1].coordinates.device:
            rest = copied(rest, features.device)
        return cls._of(features, rest)

    def _parts(self) -> tuple[Any, Levels]:
        return self._features, self._levels[::-1]

    def _settings(self) -> Any:
        return {k: v for k, v in attributes_of(self).items() if k not in ("_features", "_levels")}

    @classmethod
    def _assembled(cls, features: Any, sets: Sequence[CoordinateSet], settings: Any) -> Any:
        tensor = cls._of(features, tuple(sets[::-1]))
        for name, value in settings.items():
            setattr(tensor, name, value)
        return tensor

    def _replaced(self: Self, features: Any, set_of: SetOf) -> Self:
        copy = self.__copy__()
        copy._features, copy._levels = features, tuple(map(set_of, self._levels))
        return copy

    def __copy__(self: Self) -> Self:
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__)
        return copy

    def __getstate__(self) -> State:
        """Kernel maps are left out, and made again on use."""
        attributes = dict(self.__dict__)
        return state_of(
            features=attributes.pop("_features"),
            levels=[stored_set(coordinate_set) for coordinate_set in attributes.pop("_levels")],
            attributes=attributes,
        )

    def __setstate__(self, state: State) -> None:
        state = fields_of(NAME, state)
        levels: Levels = ()
        for level in state["levels"]:
            levels += (loaded_set(NAME, level, *levels[-1:]),)
        expect_features(NAME, state["features"], levels[-1].coordinates)
        self.__dict__.update(state["attributes"], _features=state["features"], _levels=levels)

    def __repr__(self) -> str:
        return (
            f"{NAME}(rows={self.n}, channels={self.num_features}, stride={self.stride}, "
            f"batch_size={self.batch_size}, dtype={self.dtype}, device={self.device})"
        )


torch.serialization.add_safe_globals([SparseTensor])


def _deferred_levels(
    coordinates: torch.Tensor, batch_dims: Any, stride: Axes, shape: Axes | None, duplicates: str
) -> Levels:
    expect_duplicates(NAME, duplicates)
    return (deferred_from_batch_dims(NAME, coordinates, batch_dims, stride, shape, duplicates),)


@index_work
def _levels_of(
    coordinates: torch.Tensor, batch_dims: Any, stride: Axes, shape: Axes | None, duplicates: str
) -> Levels:
    known = CoordinateSet.owning(coordinates)
    if (
        known is not None
        and (known.public_boundaries is batch_dims and not known.interleaved)
        and (known.stride == stride and shape in (None, known.shape))
        and (duplicates == "last" or (duplicates == "error" and known.distinct))
    ):
        return known.levels()
    return (set_from_batch_dims(NAME, coordinates, batch_dims, stride, shape, duplicates),)


def expect_sparse(owner: str, value: Any) -> None:
    if not isinstance(value, SparseTensor):
        raise TypeError(f"{owner}: the input must be a SparseTensor, got {type(value).__name__}")


def common_levels(owner: str, tensors: Sequence[SparseTensor]) -> Levels:
    """Checks that tensors are on the same rows, and returns the longest of their levels."""
    levels = tensors[0]._levels
    for other in tensors[1:]:
        if not levels[-1].same_rows(other._levels[-1]):
            raise ValueError(
                f"{owner}: tensors must be on the same coordinates, in the same order, but "
                f"{tensors[0]} and {other} are on different coordinates"
            )
        if len(other._levels) > len(levels):
            levels = other._levels
    return levels
