"""PyTorch's layers, applied to a sparse tensor's features. They keep their arguments and keys."""

import torch

from plait.nn._tensor import SparseTensor, expect_sparse


class _OnFeatures(torch.nn.Module):
    def forward(self, x: SparseTensor) -> SparseTensor:
        """Applies PyTorch's layer to the features.

        Args:
            x: A `SparseTensor`.

        Returns:
            The new features, on the same coordinates.
        """
        expect_sparse(type(self).__name__, x)
        return x._of(super().forward(x.F), x._levels)


class Pointwise(torch.nn.Sequential):
    """Runs modules on a sparse tensor's features. It takes the arguments of `Sequential`.

    Each module must take [N, C] and keep its rows, as `torch.nn.Linear` and `Dropout` do.
    """

    def forward(self, x: SparseTensor) -> SparseTensor:
        """Runs the modules on the features, in turn.

        Args:
            x: A `SparseTensor`.

        Returns:
            The last module's result, on the same coordinates.
        """
        expect_sparse("Pointwise", x)
        return x.with_features(super().forward(x.F))


class ReLU(_OnFeatures, torch.nn.ReLU):
    """`torch.nn.ReLU`, with its arguments, on a sparse tensor's features."""


class ReLU6(_OnFeatures, torch.nn.ReLU6):
    """`torch.nn.ReLU6`, with its arguments, on a sparse tensor's features."""


class LeakyReLU(_OnFeatures, torch.nn.LeakyReLU):
    """`torch.nn.LeakyReLU`, with its arguments, on a sparse tensor's features."""


class GELU(_OnFeatures, torch.nn.GELU):
    """`torch.nn.GELU`, with its arguments, on a sparse tensor's features."""


class SiLU(_OnFeatures, torch.nn.SiLU):
    """`torch.nn.SiLU`, with its arguments, on a sparse tensor's features."""
