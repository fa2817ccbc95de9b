"""PyTorch's layers, applied to a sparse tensor's features. They keep their arguments and keys."""

import torch

from plait.nn._tensor import SparseTensor, expect_sparse


class _OnFeatures(torch.nn.Module):
    def forward(self, x: SparseTensor) -> SparseTensor:
        expect_sparse(type(self).__name__, x)
        return x._of(super().forward(x.F), x._levels)


class Pointwise(torch.nn.Sequential):
    """Runs any modules that take [N, C] and keep its rows."""

    def forward(self, x: SparseTensor) -> SparseTensor:
        expect_sparse("Pointwise", x)
        return x.with_features(super().forward(x.F))


class ReLU(_OnFeatures, torch.nn.ReLU):
    pass


class ReLU6(_OnFeatures, torch.nn.ReLU6):
    pass


class LeakyReLU(_OnFeatures, torch.nn.LeakyReLU):
    pass


class GELU(_OnFeatures, torch.nn.GELU):
    pass


class SiLU(_OnFeatures, torch.nn.SiLU):
    pass
