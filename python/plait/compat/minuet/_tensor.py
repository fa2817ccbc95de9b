"""Minuet's tensor."""

from collections.abc import Sized
from typing import Any

import torch

import plait.nn
from plait._arguments import integers
from plait._coordinates import Integers
from plait.nn._coordinate_set import copied


class SparseTensor(plait.nn.SparseTensor):
    """Minuet's tensor. One cloud is no batch, and moving a tensor changes it in place.

    Args:
        features: [N, C].
        coordinates: [N, D], int32 or int64, in any order.
        stride: The step between cells, in units of the finest grid.
        batch_dims: The B + 1 row boundaries of B clouds, or None for one cloud.
        **options: The other keywords of `plait.nn.SparseTensor`.
    """

    def __init__(
        self,
        features: torch.Tensor,
        coordinates: torch.Tensor,
        *,
        stride: Integers = 1,
        batch_dims: Any = None,
        **options: Any,
    ) -> None:
        if isinstance(batch_dims, Sized) and len(batch_dims) <= 2:
            if len(batch_dims) == 2 and integers(batch_dims) != [0, len(coordinates)]:
                raise ValueError(
                    f"SparseTensor: batch_dims must run from 0 to the {len(coordinates)} rows, "
                    f"got {integers(batch_dims)}"
                )
            batch_dims = None
        super().__init__(features, coordinates, stride=stride, batch_dims=batch_dims, **options)

    def to(self, *args: Any, **kwargs: Any) -> "SparseTensor":
        """Converts the features, or moves the tensor, in place.

        Args:
            *args: Those of `torch.Tensor.to`.
            **kwargs: Those of `torch.Tensor.to`.

        Returns:
            This tensor, or a new one with `copy=True`.
        """
        moved = super().to(*args, **kwargs)
        if kwargs.get("copy") or any(args[3:4]):
            return moved._apart_from(self)
        self._features, self._levels = moved._features, moved._levels
        return self

    def clone(self) -> "SparseTensor":
        """A copy of the features and of the coordinates."""
        return super().clone()._apart_from(self)

    def _apart_from(self, other: "SparseTensor") -> "SparseTensor":
        """Returns the tensor with coordinates of its own, as Minuet's copies have."""
        if self._levels is other._levels:
            self._levels = copied(self._levels, self.device)
        return self

    def contiguous(self) -> "SparseTensor":
        """Packs the features in place, and returns this tensor."""
        self.F = self.F.contiguous()
        return self

    def detach_(self) -> "SparseTensor":
        """Detaches the features from autograd in place, and returns this tensor."""
        self.F = self.F.detach()
        return self

    def backward(self, *args: Any, **kwargs: Any) -> None:
        """Runs autograd's backward pass from the features.

        Args:
            *args: Those of `torch.Tensor.backward`.
            **kwargs: Those of `torch.Tensor.backward`.
        """
        self.F.backward(*args, **kwargs)


torch.serialization.add_safe_globals([SparseTensor])
