"""MinkowskiEngine's batch and instance norms."""

from typing import Any

import torch

from plait._pickled import Versioned
from plait.compat.minkowski._layers import OnFeatures
from plait.compat.minkowski._tensors import SparseTensor, expect_sparse
from plait.nn._arguments import expect_axes, expect_channels, positive
from plait.nn._instance_norm import normalize_clouds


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
