"""Minuet's tensor."""

from typing import Any

import torch

import plait.nn
from plait._coordinates import Integers

__all__ = ["SparseTensor"]


class SparseTensor(plait.nn.SparseTensor):
    """As in Minuet, one cloud is no batch, and moving a tensor changes it in place."""

    def __init__(
        self,
        features: torch.Tensor,
        coordinates: torch.Tensor,
        *,
        stride: Integers = 1,
        batch_dims: Any = None,
        **options: Any,
    ) -> None:
        if batch_dims is not None and len(batch_dims) <= 2:
            batch_dims = None
        super().__init__(features, coordinates, stride=stride, batch_dims=batch_dims, **options)

    def to(self, *args: Any, **kwargs: Any) -> "SparseTensor":
        moved = super().to(*args, **kwargs)
        if kwargs.get("copy") or any(args[3:4]):
            return moved
        self._features, self._lineage = moved._features, moved._lineage
        return self

    def contiguous(self) -> "SparseTensor":
        self.F = self.F.contiguous()
        return self

    def detach_(self) -> "SparseTensor":
        self.F = self.F.detach()
        return self

    def backward(self, *args: Any, **kwargs: Any) -> None:
        self.F.backward(*args, **kwargs)
