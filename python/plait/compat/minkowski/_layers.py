"""MinkowskiEngine's norms, its layers on sets, and the small modules that models are built of."""

from abc import ABC, abstractmethod
from typing import Any, TypeVar

import torch

from plait._pickled import Versioned
from plait.compat.minkowski._features import Features, expect_tensor_or_field
from plait.compat.minkowski._tensors import SparseTensor, expect_sparse
from plait.nn._arguments import expect_axes, expect_channels, positive
from plait.nn._instance_norm import normalize_clouds
from plait.nn._sets import add_on_union, pruned
from plait.nn._stock_layers import call_layer

_Rows = TypeVar("_Rows", bound=Features)


class OnFeatures(Versioned, torch.nn.Module):
    """The base of a layer that applies its child of the name `_child` to the features."""

    _child = "module"

    def forward(self, input: _Rows) -> _Rows:
        """Applies PyTorch's layer to the features.

        Args:
            input: A `SparseTensor` or a `TensorField`.

        Returns:
            The same kind of tensor, on the same rows.
        """
        if type(input) is not SparseTensor:
            expect_tensor_or_field(type(self).__name__, input)
        layer = self._modules[self._child]  # an attribute is slower to read
        return input._like(call_layer(layer, input._F))


class MinkowskiLinear(OnFeatures):
    """Applies `linear`, a `torch.nn.Linear`, to the features.

    Args:
        in_features, out_features, bias: Those of `torch.nn.Linear`.
    """

    _child = "linear"

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(in_features, out_features, bias)


class MinkowskiBatchNorm(OnFeatures):
    """Applies `bn`, a `torch.nn.BatchNorm1d`, to the rows of all clouds.

    Args:
        num_features, eps, momentum, affine, track_running_stats: Those of `torch.nn.BatchNorm1d`.
    """

    _child = "bn"

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__()
        self.bn = torch.nn.BatchNorm1d(num_features, eps, momentum, affine, track_running_stats)


class MinkowskiSyncBatchNorm(MinkowskiBatchNorm):
    """Applies `bn`, a `torch.nn.SyncBatchNorm`, to the rows of every process.

    Args:
        num_features, eps, momentum, affine, track_running_stats: Those of `torch.nn.BatchNorm1d`.
        process_group: The processes that share statistics. By default they all do.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats)
        self.bn = torch.nn.SyncBatchNorm.convert_sync_batchnorm(self.bn, process_group)

    @classmethod
    def convert_sync_batchnorm(
        cls, module: torch.nn.Module, process_group: Any = None
    ) -> torch.nn.Module:
        """Replaces each `MinkowskiBatchNorm` in a model by this class, with the same parameters.

        Args:
            module: The model, whose children are replaced in place.
            process_group: The processes that share statistics. By default they all do.

        Returns:
            The model, or its replacement if it is such a layer itself.
        """
        if isinstance(module, MinkowskiBatchNorm):
            synced = cls(module.bn.num_features)
            synced.bn = torch.nn.SyncBatchNorm.convert_sync_batchnorm(module.bn, process_group)
            synced.training = module.training
            return synced
        for name, child in module.named_children():
            module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return module


class MinkowskiInstanceNorm(Versioned, torch.nn.Module):
    """Normalizes each channel of each cloud. `weight` and `bias` are [1, C].

    Args:
        num_features: The number of channels.
        dimension: If positive, the number of axes that the input must have.
    """

    def __init__(self, num_features: int, dimension: int = -1) -> None:
        super().__init__()
        self.dimension = dimension
        self.num_features = positive(type(self).__name__, "num_features", num_features)
        self.weight = torch.nn.Parameter(torch.ones(1, num_features))
        self.bias = torch.nn.Parameter(torch.zeros(1, num_features))

    def reset_parameters(self) -> None:
        """Sets the weight to 1 and the bias to 0."""
        torch.nn.init.ones_(self.weight)
        torch.nn.init.zeros_(self.bias)

    def forward(self, input: SparseTensor) -> SparseTensor:
        """Normalizes each cloud by its mean and its biased variance, to which 1e-8 is added.

        Args:
            input: A `SparseTensor` with `num_features` channels.

        Returns:
            The normalized features, on the same rows.
        """
        name = type(self).__name__
        expect_sparse(name, input)
        expect_channels(name, self.num_features, input._F)
        if self.dimension > 0:
            expect_axes(name, self.dimension, input.D)
        cells = input._cells()
        return input._like(normalize_clouds(name, input._F, cells, self.weight, self.bias, 1e-8))


class MinkowskiPruning(torch.nn.Module):
    """Keeps the rows that a mask selects."""

    def forward(self, input: SparseTensor, mask: torch.Tensor) -> SparseTensor:
        """Prunes a tensor.

        Args:
            input: A `SparseTensor`.
            mask: bool, [N].

        Returns:
            The kept rows, in their order and under a new key. There may be none.
        """
        name = type(self).__name__
        expect_sparse(name, input)
        cells, rows = pruned(name, input._cells(), mask)
        key = input._manager._add(cells, tagged=True)
        return SparseTensor._of(input._F.index_select(0, rows), key, input._manager)


class MinkowskiUnion(torch.nn.Module):
    """Adds tensors on different coordinates. A cell that a tensor lacks counts as 0."""

    def forward(self, *inputs: SparseTensor) -> SparseTensor:
        """Adds tensors.

        Args:
            *inputs: Two or more tensors of one manager, with the same channels.

        Returns:
            Their sum, on the union of their cells and under a new key.
        """
        name = type(self).__name__
        if len(inputs) < 2:
            raise ValueError(f"{name}: there must be at least 2 tensors, got {len(inputs)}")
        for x in inputs:
            expect_sparse(name, x)
            inputs[0]._expect_same_manager(name, x)
        manager = inputs[0]._manager
        sets = [manager._in_all_clouds(x._cells()) for x in inputs]
        features, cells = add_on_union(name, [x._F for x in inputs], sets)
        return SparseTensor._of(features, manager._add(cells, tagged=True), manager)


class MinkowskiInterpolation(torch.nn.Module):
    """Interpolates a tensor at points, as `SparseTensor.features_at_coordinates` does."""

    def forward(self, input: SparseTensor, tfield: torch.Tensor) -> torch.Tensor:
        """Interpolates a tensor.

        Args:
            input: A `SparseTensor`.
            tfield: [Q, 1 + D], with each point's cloud first.

        Returns:
            [Q, C].
        """
        expect_sparse(type(self).__name__, input)
        return input.features_at_coordinates(tfield)


class MinkowskiToFeature(torch.nn.Module):
    """Gives a tensor's features, for PyTorch's own layers."""

    def forward(self, x: Features) -> torch.Tensor:
        """Drops the coordinates.

        Args:
            x: A `SparseTensor` or a `TensorField`.

        Returns:
            [N, C].
        """
        expect_tensor_or_field(type(self).__name__, x)
        return x._F


class MinkowskiNetwork(torch.nn.Module, ABC):
    """A base for models, which keeps their number of axes.

    Args:
        D: The number of spatial axes.
    """

    def __init__(self, D: int) -> None:
        super().__init__()
        self.D = D

    @abstractmethod
    def forward(self, x: Any) -> Any:
        """Runs the model.

        Args:
            x: Its input.

        Returns:
            Its output.
        """
