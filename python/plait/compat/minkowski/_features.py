"""What a sparse tensor and a field of points share: features, clouds and arithmetic."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import torch

from plait.compat._unsupported import lacking
from plait.compat.minkowski._manager import CoordinateManager, CoordinateMapKey
from plait.nn._arguments import expect_matrix

Self = TypeVar("Self", bound="Features")
Operator = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


@dataclass(init=False, repr=False, eq=False, match_args=False)
class Features:
    """The base of SparseTensor and TensorField.

    It is a dataclass, so that DistributedDataParallel finds the features in a model's output.
    """

    _F: torch.Tensor

    def _hold(self, features: torch.Tensor, key: CoordinateMapKey, manager: Any) -> None:
        self._F, self._key = features, key
        self._manager: CoordinateManager = manager
        self._C: torch.Tensor | None = None

    def _like(self: Self, features: torch.Tensor) -> Self:
        """Other features on the same rows."""
        raise NotImplementedError

    def _coordinates(self) -> torch.Tensor:
        raise NotImplementedError

    def _rows_of_clouds(self) -> list[torch.Tensor]:
        raise NotImplementedError

    def _combined(self: Self, symbol: str, other: Self, combine: Operator) -> Self:
        """The result of an operator on two tensors of one manager."""
        self._expect_same_rows(symbol, other)
        return self._like(combine(self._F, other._F))

    @property
    def F(self) -> torch.Tensor:
        """The features, [N, C]."""
        return self._F

    @property
    def C(self) -> torch.Tensor:
        """The coordinates, [N, 1 + D], with each row's cloud first, in units of the finest grid."""
        if self._C is None:
            self._C = self._coordinates()
        return self._C

    features = F
    coordinates = C

    @property
    def coordinate_manager(self) -> CoordinateManager:
        """The manager that this tensor shares with all that follows from the same input."""
        return self._manager

    @property
    def coordinate_key(self) -> CoordinateMapKey:
        """The key of this tensor's rows."""
        return self._key

    @property
    def tensor_stride(self) -> list[int]:
        """The step between cells along each axis."""
        return list(self._key._stride)

    @property
    def D(self) -> int:
        """The number of spatial axes."""
        return self._manager.D

    dimension = D

    @property
    def decomposition_permutations(self) -> list[torch.Tensor]:
        """The int64 numbers of each cloud's rows, in rising order."""
        return self._rows_of_clouds()

    _batchwise_row_indices = decomposition_permutations

    @property
    def decomposed_coordinates(self) -> list[torch.Tensor]:
        """Each cloud's coordinates, without the cloud's column."""
        return [self.C[rows, 1:] for rows in self._rows_of_clouds()]

    @property
    def decomposed_features(self) -> list[torch.Tensor]:
        """Each cloud's features."""
        return [self._F.index_select(0, rows) for rows in self._rows_of_clouds()]

    @property
    def decomposed_coordinates_and_features(self) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """The pair of `decomposed_coordinates` and `decomposed_features`."""
        return self.decomposed_coordinates, self.decomposed_features

    def coordinates_at(self, batch_index: int) -> torch.Tensor:
        """Gives one cloud's coordinates.

        Args:
            batch_index: The cloud's number.

        Returns:
            [n, D].
        """
        return self.C[self._rows_of_clouds()[batch_index], 1:]

    def features_at(self, batch_index: int) -> torch.Tensor:
        """Gives one cloud's features.

        Args:
            batch_index: The cloud's number.

        Returns:
            [n, C].
        """
        return self._F.index_select(0, self._rows_of_clouds()[batch_index])

    def coordinates_and_features_at(self, batch_index: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Gives one cloud's coordinates and features.

        Args:
            batch_index: The cloud's number.

        Returns:
            [n, D] and [n, C].
        """
        return self.coordinates_at(batch_index), self.features_at(batch_index)

    @property
    def shape(self) -> torch.Size:
        """The features' shape."""
        return self._F.shape

    def size(self) -> torch.Size:
        """The features' shape."""
        return self._F.shape

    @property
    def dtype(self) -> torch.dtype:
        """The features' type."""
        return self._F.dtype

    @property
    def device(self) -> torch.device:
        """The device of the features and the coordinates."""
        return self._F.device

    @property
    def requires_grad(self) -> bool:
        """Whether autograd tracks the features."""
        return bool(self._F.requires_grad)

    def requires_grad_(self, requires_grad: bool = True) -> None:
        """Sets whether autograd tracks the features.

        Args:
            requires_grad: Whether it does.
        """
        self._F.requires_grad_(requires_grad)

    def float(self: Self) -> Self:
        """Converts this tensor's features to float32, and returns this tensor."""
        self._F = self._F.float()
        return self

    def double(self: Self) -> Self:
        """Converts this tensor's features to float64, and returns this tensor."""
        self._F = self._F.double()
        return self

    def detach(self: Self) -> Self:
        """Detaches this tensor's features from autograd, and returns this tensor."""
        self._F = self._F.detach()
        return self

    def __len__(self) -> int:
        return len(self._F)

    def _expect_same_manager(self, owner: str, other: Any) -> None:
        if not isinstance(other, Features) or type(other._key) is not type(self._key):
            raise TypeError(
                f"{owner}: expected a {type(self).__name__}, got {type(other).__name__}"
            )
        if other._manager is not self._manager and other._manager != self._manager:
            raise ValueError(
                f"{owner}: tensors must have the same coordinate manager; make the second with "
                "coordinate_manager=first.coordinate_manager"
            )

    def _expect_same_rows(self, owner: str, other: Any) -> None:
        self._expect_same_manager(owner, other)
        if other._key is not self._key and other._key != self._key:
            raise ValueError(
                f"{owner}: tensors must have the same coordinate map key, got {self._key} and "
                f"{other._key}"
            )

    def _binary(self: Self, symbol: str, other: Any, combine: Operator) -> Self:
        if isinstance(other, torch.Tensor):
            features = combine(self._F, other)
            expect_rows(symbol, features, self._F.shape[0])
            return self._like(features)
        self._expect_same_manager(symbol, other)
        return self._combined(symbol, other, combine)

    def _in_place(self: Self, symbol: str, other: Any, combine: Operator) -> Self:
        if not isinstance(other, torch.Tensor):
            self._expect_same_rows(symbol, other)
            other = other._F
        self._F = combine(self._F, other)
        return self

    def __add__(self: Self, other: Any) -> Self:
        return self._binary("+", other, operator.add)

    def __sub__(self: Self, other: Any) -> Self:
        return self._binary("-", other, operator.sub)

    def __mul__(self: Self, other: Any) -> Self:
        return self._binary("*", other, operator.mul)

    def __truediv__(self: Self, other: Any) -> Self:
        return self._binary("/", other, operator.truediv)

    def __iadd__(self: Self, other: Any) -> Self:
        return self._in_place("+=", other, operator.iadd)

    def __isub__(self: Self, other: Any) -> Self:
        return self._in_place("-=", other, operator.isub)

    def __imul__(self: Self, other: Any) -> Self:
        return self._in_place("*=", other, operator.imul)

    if not TYPE_CHECKING:
        __getattr__ = lacking(
            {
                "coords_key": "coordinate_map_key",
                "coords_man": "coordinate_manager",
                "coords": "C",
                "feats": "F",
                "sparse": "torch.sparse_coo_tensor(x.C.T, x.F)",
                "splat": "sparse",
            }
        )

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(features={tuple(self.shape)}, tensor_stride="
            f"{self.tensor_stride}, dtype={self.dtype}, device={self.device})"
        )


def expect_rows(owner: str, features: Any, rows: int) -> None:
    expect_matrix(owner, "features", features, "[N, C]")
    if features.shape[0] != rows:
        raise ValueError(f"{owner}: features must keep their {rows} rows, got {features.shape[0]}")


def placed(owner: str, features: Any, coordinates: Any, key: Any, device: Any) -> tuple[Any, Any]:
    """Checks the arguments that both constructors take, and moves the tensors to `device`."""
    expect_matrix(owner, "features", features, "[N, C]")
    if (coordinates is None) == (key is None):
        raise ValueError(f"{owner}: give coordinates or a key, but not both")
    if coordinates is not None:
        expect_matrix(owner, "coordinates", coordinates, "[N, 1 + D]")
    if device is not None:
        features = features.to(device)
        coordinates = None if coordinates is None else coordinates.to(device)
    return features, coordinates


def expect_tensor_or_field(owner: str, value: Any) -> None:
    if not isinstance(value, Features):
        raise TypeError(
            f"{owner}: the input must be a SparseTensor or TensorField, got {type(value).__name__}"
        )
