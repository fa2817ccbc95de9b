"""MinkowskiEngine's sparse tensor, and its field of points. Each converts to the other."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from plait._coordinates import Integers
from plait.compat.minkowski._cells import Merge, floored
from plait.compat.minkowski._dense import dense_form
from plait.compat.minkowski._features import Features, Operator, placed
from plait.compat.minkowski._manager import CoordinateManager, CoordinateMapKey, manager_for
from plait.compat.minkowski._options import SparseTensorQuantizationMode as Mode
from plait.compat.minkowski._options import reduction_of
from plait.compat.minkowski._points import FieldKey, rows_by_cloud
from plait.nn._arguments import expect_features, expect_matrix, per_axis
from plait.nn._container import Container
from plait.nn._coordinate_set import CoordinateSet, copied
from plait.nn._points import interpolate_features
from plait.nn._reductions import pool_windows
from plait.nn._sets import placement, united
from plait.nn._symbol import Symbol


class SparseTensor(Features, Container):
    """Features on integer coordinates. Distinct rows keep their order, and equal ones are merged.

    Args:
        features: [N, C].
        coordinates: [N, 1 + D], with each row's cloud first. They are rounded down to int32.
        tensor_stride: The step between the cells of `coordinates`, for all axes or for each.
        coordinate_map_key: In the place of `coordinates`, the key of known rows.
        coordinate_manager: The manager to join. A key needs its own.
        quantization_mode: How equal rows are merged. By default the first stays.
        allocator_type: It is accepted, and has no effect.
        minkowski_algorithm: It is accepted, and has no effect.
        requires_grad: If given, whether autograd tracks the features.
        device: If given, the device to move the features and the coordinates to.

    Examples:
        >>> import torch
        >>> cells = torch.tensor([[0, 5], [0, 0], [0, 5]])
        >>> x = SparseTensor(torch.tensor([[1.0], [2], [3]]), cells)
        >>> x.C.tolist(), x.F.tolist(), x.inverse_mapping.tolist()
        ([[0, 5], [0, 0]], [[1.0], [2.0]], [0, 1, 0])
    """

    quantization_mode = Mode.RANDOM_SUBSAMPLE
    _merge: Merge | None = None

    def __init__(
        self,
        features: torch.Tensor,
        coordinates: torch.Tensor | None = None,
        tensor_stride: Integers = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: Mode = Mode.RANDOM_SUBSAMPLE,
        allocator_type: Any = None,
        minkowski_algorithm: Any = None,
        requires_grad: bool | None = None,
        device: Any = None,
    ) -> None:
        name, key = "SparseTensor", coordinate_map_key
        reduce = reduction_of(name, quantization_mode)
        features, rows = placed(name, features, coordinates, key, device)
        manager = manager_for(name, coordinate_manager, rows)
        if key is None:
            expect_features(name, features, rows)
            key, self._merge = manager._insert(name, rows, tensor_stride, reduce is not None)
            if self._merge is not None and reduce is not None:
                features = self._merge.features(features, reduce)
        else:
            manager = manager._holder_of(key)
            if not (key._is_origin and isinstance(features, Symbol)):  # compile checks pooled rows
                expect_features(name, features, manager._set(key).coordinates)
        self._hold(features, key, manager)
        self.quantization_mode = quantization_mode
        if requires_grad is not None:
            features.requires_grad_(requires_grad)

    @classmethod
    def _of(cls, features: Any, key: CoordinateMapKey, manager: Any) -> "SparseTensor":
        result = object.__new__(cls)
        result._hold(features, key, manager)
        return result

    def _like(self, features: torch.Tensor) -> "SparseTensor":
        result = object.__new__(SparseTensor)  # as `_of`, in one call: every layer comes here
        result._F, result._key = features, self._key
        result._manager, result._C = self._manager, None
        return result

    def _cells(self) -> CoordinateSet:
        return self._manager._set(self._key)

    def _coordinates(self) -> torch.Tensor:
        return self._cells().indices()

    def _rows_of_clouds(self) -> list[torch.Tensor]:
        cells = self._cells()
        if not cells.interleaved:
            return list(torch.arange(len(cells), device=self.device).split(cells.counts()))
        return rows_by_cloud(cells.clouds(), cells.batch_size)

    @property
    def coordinate_map_key(self) -> CoordinateMapKey:
        """The key of this tensor's rows."""
        return self._key

    @property
    def unique_index(self) -> torch.Tensor:
        """int64: for each row, the first of the constructor's rows in its cell."""
        if self._merge is None:
            return torch.arange(len(self), device=self.device)
        return self._merge.unique_index.clone()

    @property
    def inverse_mapping(self) -> torch.Tensor:
        """int64: for each of the constructor's rows, the row that it became."""
        return self.unique_index if self._merge is None else self._merge.inverse_mapping.clone()

    def dense(
        self, shape: Any = None, min_coordinate: Any = None, contract_stride: bool = True
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Scatters the features into a grid, which starts at 0 or at `min_coordinate`.

        Args:
            shape: [B, C, ...], whose C is ignored. It defaults to the least that holds every row.
            min_coordinate: The coordinates of the grid's first cell. Negative cells need it.
            contract_stride: Whether the grid's cells are a stride apart, and not 1.

        Returns:
            The grid, [B, C, ...]; `min_coordinate`, or else the rows' least coordinates, [1, D];
            and the stride, [D].
        """
        return dense_form(self._F, self._cells(), shape, min_coordinate, contract_stride)

    def features_at_coordinates(self, query_coordinates: torch.Tensor) -> torch.Tensor:
        """Interpolates multilinearly on the tensor's stride. An empty cell counts as 0.

        Args:
            query_coordinates: [Q, 1 + D], with each point's cloud first.

        Returns:
            [Q, C].
        """
        name, points = "features_at_coordinates", query_coordinates
        expect_matrix(name, "query_coordinates", points, "[Q, 1 + D]")
        clouds = floored(name, points[:, 0])
        return interpolate_features(name, self._F, self._cells(), points[:, 1:], clouds=clouds)

    def interpolate(self, X: "TensorField") -> "TensorField":
        """Interpolates at the points of a field, as `features_at_coordinates` does.

        Args:
            X: The field.

        Returns:
            A field on the same points.
        """
        return X._like(self.features_at_coordinates(X.C))

    def slice(self, X: "TensorField | SparseTensor") -> "TensorField":
        """Gives each point the features of the cell that it lies in, or 0 if that is empty.

        Args:
            X: A field, or a tensor on this one's rows, whose rows before merging are the points.

        Returns:
            A field on those points.
        """
        if isinstance(X, SparseTensor):
            self._expect_same_rows("slice", X)
            rows = X.inverse_mapping
            features = pool_windows(self._F, rows[None], "sum")
            return TensorField(features, X.C[rows], coordinate_manager=self._manager)
        if not isinstance(X, TensorField):
            raise TypeError(f"slice: X must be a TensorField, got {type(X).__name__}")
        return X._like(pool_windows(self._F, X._key.cells_in(self._cells()), "sum"))

    def cat_slice(self, X: "TensorField") -> "TensorField":
        """As `slice`, with the field's own features after this tensor's.

        Args:
            X: The field.

        Returns:
            A field on the same points.
        """
        if not isinstance(X, TensorField):
            raise TypeError(f"cat_slice: X must be a TensorField, got {type(X).__name__}")
        return X._like(torch.cat([self.slice(X)._F, X._F], dim=1))

    def _combined(self, symbol: str, other: "SparseTensor", combine: Operator) -> "SparseTensor":
        """On the union, rows only of this tensor stay, and rows only of the other meet 0."""
        if other._key is self._key or other._key == self._key:
            return self._like(combine(self._F, other._F))
        manager = self._manager
        first, second = (manager._in_all_clouds(x._cells()) for x in (self, other))
        union = united(first, second)
        left = pool_windows(self._F, placement(first, union), "sum")
        from_second = placement(second, union)
        right = pool_windows(other._F, from_second, "sum")
        if symbol in "*/":  # where the other has no row, it counts as 1
            ones = torch.ones_like(other._F[:, :1])
            right = right + (1 - pool_windows(ones, from_second, "sum"))
        return SparseTensor._of(combine(left, right), manager._add(union, tagged=True), manager)

    def _parts(self) -> tuple[Any, list[CoordinateSet]]:
        families = self._manager._untagged, self._key._family or {}
        own = [] if self._key._is_origin else [self._cells()]
        sets = [*own, *(cells for family in families for cells in family.values())]
        return self._F, list(dict.fromkeys(sets))

    def _settings(self) -> Any:
        manager, key = self._manager, self._key
        return key._stride, list(manager._untagged), list(key._family or ())

    def _is_pooled(self) -> bool:
        return self._key._is_origin

    def _suits_engine(self, own: CoordinateSet) -> bool:
        """The engine pools every cloud, and would not leave out those that no input has."""
        return self._manager._occupied is None and not self._is_pooled()

    def _replaced(self, features: Any, set_of: Callable[..., CoordinateSet]) -> "SparseTensor":
        key = self._manager._rebuilt(self._key, set_of)
        return self._of(features, key, key._owner)

    def _flatten(self) -> tuple[list[Any], Any]:
        return [self._F], (self._key, self._manager, self.device)

    @classmethod
    def _unflatten(cls, leaves: Iterable[Any], rest: Any) -> "SparseTensor":
        (features,), (key, manager, device) = leaves, rest
        result = cls._of(features, key, manager)
        if not isinstance(features, torch.Tensor) or features.device == device:
            return result
        moved = {cells: copied((cells,), features.device)[0] for cells in result._parts()[1]}
        return result._replaced(features, moved.__getitem__)


class TensorField(Features):
    """Features on points, whose coordinates are real numbers in units of the finest grid.

    Args:
        features: [N, C].
        coordinates: [N, 1 + D], with each point's cloud first.
        tensor_stride: A label, which `sparse` does not read.
        coordinate_field_map_key: In the place of `coordinates`, the key of known points.
        coordinate_manager: The manager to join. A key needs its own.
        quantization_mode: How `sparse` merges the points in a cell. By default it averages.
        allocator_type: It is accepted, and has no effect.
        minkowski_algorithm: It is accepted, and has no effect.
        requires_grad: If given, whether autograd tracks the features.
        device: If given, the device to move the features and the coordinates to.
    """

    _key: FieldKey

    def __init__(
        self,
        features: torch.Tensor,
        coordinates: torch.Tensor | None = None,
        tensor_stride: Integers = 1,
        coordinate_field_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: Mode = Mode.UNWEIGHTED_AVERAGE,
        allocator_type: Any = None,
        minkowski_algorithm: Any = None,
        requires_grad: bool | None = None,
        device: Any = None,
    ) -> None:
        name, key = "TensorField", coordinate_field_map_key
        reduction_of(name, quantization_mode)
        features, points = placed(name, features, coordinates, key, device)
        manager = manager_for(name, coordinate_manager, points)
        if key is None:
            key = FieldKey(points, per_axis(name, "tensor_stride", tensor_stride, manager.D))
        if not isinstance(key, FieldKey):
            raise TypeError(f"{name}: coordinate_field_map_key must be a field's, got {key!r}")
        expect_features(name, features, key.points)
        self._hold(features, key, manager)
        self.quantization_mode = quantization_mode
        if requires_grad is not None:
            features.requires_grad_(requires_grad)

    def _like(self, features: torch.Tensor) -> "TensorField":
        result = object.__new__(TensorField)
        result._hold(features, self._key, self._manager)
        result.quantization_mode = self.quantization_mode
        return result

    def _coordinates(self) -> torch.Tensor:
        return self._key.points.clone()

    def _rows_of_clouds(self) -> list[torch.Tensor]:
        return rows_by_cloud(floored("TensorField", self._key.points[:, 0]), 1)

    @property
    def coordinate_field_map_key(self) -> CoordinateMapKey:
        """The key of this field's points."""
        return self._key

    def sparse(
        self, tensor_stride: Integers = 1, *, quantization_mode: Mode | None = None
    ) -> SparseTensor:
        """Merges the points in each cell, with gradients.

        Args:
            tensor_stride: The cells' edge length, for all axes or for each.
            quantization_mode: How the points are merged. It defaults to the field's own.

        Returns:
            A tensor of this field's manager, whose cells come in the order of their first points.
        """
        name, manager = "TensorField.sparse", self._manager
        reduce = reduction_of(name, quantization_mode or self.quantization_mode)
        stride = per_axis(name, "tensor_stride", tensor_stride, manager.D)
        key, merge = self._key.insert(name, manager, stride, reduce is not None)
        features = self._F if merge is None or reduce is None else merge.features(self._F, reduce)
        return SparseTensor._of(features, key, manager)

    def inverse_mapping(self, sparse_tensor_map_key: CoordinateMapKey) -> torch.Tensor:
        """Finds the cell that each point lies in.

        Args:
            sparse_tensor_map_key: The key of a sparse tensor of this field's manager.

        Returns:
            int64 [N]: each point's row in that tensor, or -1 if its cell is empty.
        """
        cells = self._manager._set(sparse_tensor_map_key)
        return self._key.cells_in(cells)[0].to(torch.int64, copy=True)


def expect_sparse(owner: str, value: Any) -> None:
    if not isinstance(value, SparseTensor):
        raise TypeError(f"{owner}: the input must be a SparseTensor, got {type(value).__name__}")
