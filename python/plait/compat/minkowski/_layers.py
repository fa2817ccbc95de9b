"""MinkowskiEngine's layers on the features alone, and its base of models."""

from abc import ABC, abstractmethod
from typing import Any, TypeVar

import torch

from plait._pickled import Versioned
from plait.compat.minkowski._features import Features, expect_tensor_or_field
from plait.compat.minkowski._tensors import SparseTensor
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
