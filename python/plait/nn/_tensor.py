"""Features on a set of coordinates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import torch

from plait._coordinates import Integers
from plait._pickled import State, fields_of, state_of
from plait.nn._arguments import Axes, expect_features, expect_matrix, grid, per_axis, positive
from plait.nn._checked_coordinates import set_from_batch_dims, set_from_indices
from plait.nn._container import Container
from plait.nn._coordinate_set import CoordinateSet, Levels, copied, index_work
from plait.nn._reductions import dense
from plait.nn._stored import loaded_set, stored_set

Self = TypeVar("Self", bound="SparseTensor")
Duplicates = Literal["error", "last"]
NAME = "SparseTensor"


@dataclass(init=False, repr=False, eq=False, match_args=False)
class SparseTensor(Container):
    """Features, [N, C], on coordinates, [N, D], int32 or int64, in units of the finest grid.

    Rows may come in any order, and keep it. The coordinates are copied and checked, which waits for
    the GPU. Given another tensor's own `C`, `stride` and `batch_dims`, this one shares its kernel
    maps instead. `spatial_shape` confines coordinates to [0, spatial_shape). `duplicates="last"`
    keeps rows with equal coordinates, and lets look-ups find the last of them.
    """

    _features: torch.Tensor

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
        self._levels: Levels = _levels_of(coordinates, batch_dims, *axes, duplicates)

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
        """From [N, 1 + D] with each row's cloud first. Clouds may be interleaved."""
        expect_matrix(NAME, "indices", indices, "[N, 1 + D]")
        expect_features(NAME, features, indices)
        axes = grid(NAME, indices.shape[1] - 1, stride, spatial_shape)
        size = None if batch_size is None else positive(NAME, "batch_size", batch_size)
        return cls._of(features, (set_from_indices(NAME, indices, size, *axes, duplicates),))

    @classmethod
    def _of(cls: type[Self], features: torch.Tensor, levels: Levels) -> Self:
        result = object.__new__(cls)
        result._features, result._levels = features, levels
        return result

    def with_features(self: Self, features: torch.Tensor) -> Self:
        """Other features, of any width, on the same coordinates and kernel maps."""
        expect_features(NAME, features, self._levels[-1].coordinates)
        return self._of(features, self._levels)

    @property
    def F(self) -> torch.Tensor:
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
        """Must not be changed in place."""
        self._levels[-1].hand_out()
        return self._levels[-1].public_coordinates

    @property
    def indices(self) -> torch.Tensor:
        """[N, 1 + D], with each row's cloud first."""
        return self._levels[-1].indices()

    @property
    def batch_dims(self) -> torch.Tensor | None:
        if self._levels[-1].interleaved:
            raise ValueError(f"{NAME}: interleaved clouds have no batch_dims; use indices")
        self._levels[-1].hand_out()
        return self._levels[-1].public_boundaries

    @property
    def batch_size(self) -> int:
        return self._levels[-1].batch_size

    @property
    def stride(self) -> Axes:
        return self._levels[-1].stride

    @property
    def spatial_shape(self) -> Axes | None:
        """In units of the finest grid, as coordinates are."""
        return self._levels[-1].shape

    @property
    def n(self) -> int:
        return int(self.F.shape[0])

    @property
    def ndim(self) -> int:
        return len(self.stride)

    @property
    def num_features(self) -> int:
        return int(self.F.shape[1])

    @property
    def shape(self) -> torch.Size:
        return self.F.shape

    @property
    def dtype(self) -> torch.dtype:
        return self.F.dtype

    @property
    def device(self) -> torch.device:
        return self.F.device

    @property
    def requires_grad(self) -> bool:
        return bool(self.F.requires_grad)

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self.F.requires_grad = value

    def to(self: Self, *args: Any, **kwargs: Any) -> Self:
        """Takes the arguments of torch.Tensor.to. The coordinates keep their type."""
        return self._unflatten([self.F.to(*args, **kwargs)], self._levels)

    def cuda(self: Self, device: Any = None, non_blocking: bool = False) -> Self:
        return self.to("cuda" if device is None else device, non_blocking=non_blocking)

    def cpu(self: Self) -> Self:
        return self.to("cpu")

    def half(self: Self) -> Self:
        return self.with_features(self.F.half())

    def clone(self: Self) -> Self:
        return self.with_features(self.F.clone())

    def detach(self: Self) -> Self:
        return self.with_features(self.F.detach())

    def dense(
        self,
        spatial_shape: Integers | None = None,
        *,
        origin: Integers = 0,
        channels_first: bool = True,
    ) -> torch.Tensor:
        """[B, C, ...], with coordinate c in the cell (c - origin) / stride.

        `spatial_shape` is the extent from the origin, in units of the finest grid. It defaults to
        the tensor's own, or else to the least that holds every row.
        """
        name, device = f"{NAME}.dense", self.device
        self._levels[-1].guard.check(values=True)
        rows = self._levels[-1].coordinates
        corner = per_axis(name, "origin", origin, self.ndim, least=-(2**63))
        low = torch.tensor(corner, device=device)
        moved = torch.where(low > rows, -1, rows - low)  # the difference could wrap around
        steps = torch.tensor(self.stride, device=device)
        if spatial_shape is not None:
            extent = per_axis(name, "spatial_shape", spatial_shape, self.ndim)
        elif self.spatial_shape is not None:
            extent = tuple(max(n - c, 0) for n, c in zip(self.spatial_shape, corner, strict=True))
        else:
            extent = tuple((moved.amax(dim=0) + 1).tolist()) if self.n else (0,) * self.ndim
        bad = (moved < 0) | (moved >= torch.tensor(extent, device=device)) | (moved % steps != 0)
        if bad.any():
            row = int(bad.nonzero()[0, 0])
            raise ValueError(
                f"{name}: row {row}, {rows[row].tolist()}, is no cell of the grid with origin "
                f"{corner}, spatial_shape {extent} and stride {self.stride}"
            )
        shape = tuple(-(-n // step) for n, step in zip(extent, self.stride, strict=True))
        return dense(name, self.F, self._levels[-1], moved // steps, shape, channels_first)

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
        return [self._features], self._levels

    @classmethod
    def _unflatten(cls: type[Self], leaves: Iterable[Any], rest: Levels) -> Self:
        (features,) = leaves
        if isinstance(features, torch.Tensor) and features.device != rest[-1].coordinates.device:
            rest = copied(rest, features.device)
        return cls._of(features, rest)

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
    """Of tensors that must be on the same rows: the one with the most levels to return to."""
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
