"""MinkowskiEngine's broadcasts, which undo its global pools."""

import torch

from plait.compat.minkowski._tensors import SparseTensor, expect_sparse
from plait.nn._reductions import broadcast, pool_clouds


class MinkowskiBroadcast(torch.nn.Module):
    """Gives each row its cloud's row of a global pool."""

    def _combine(self, features: torch.Tensor, spread: torch.Tensor) -> torch.Tensor:
        return spread

    def forward(self, input: SparseTensor, input_glob: SparseTensor) -> SparseTensor:
        """Brings each cloud's pooled row to the cloud's rows.

        Args:
            input: A `SparseTensor`.
            input_glob: A tensor of stride 0 and of the same manager, as a global pool gives.

        Returns:
            A `SparseTensor` on the rows of `input`.
        """
        name = type(self).__name__
        expect_sparse(name, input)
        input._expect_same_manager(name, input_glob)
        if not input_glob._key._is_origin:
            raise ValueError(
                f"{name}: input_glob must lie on the rows of a global pool, got {input_glob._key}"
            )
        manager, rows = input._manager, input_glob._F
        if manager._occupied is not None:
            rows = pool_clouds(rows, manager._origin_set(), "sum")
        spread = broadcast(rows, manager._in_all_clouds(input._cells()))
        return input._like(self._combine(input._F, spread))


class MinkowskiBroadcastAddition(MinkowskiBroadcast):
    """Adds to each row its cloud's row of a global pool."""

    def _combine(self, features: torch.Tensor, spread: torch.Tensor) -> torch.Tensor:
        return features + spread


class MinkowskiBroadcastMultiplication(MinkowskiBroadcast):
    """Multiplies each row by its cloud's row of a global pool."""

    def _combine(self, features: torch.Tensor, spread: torch.Tensor) -> torch.Tensor:
        return features * spread


class MinkowskiBroadcastConcatenation(MinkowskiBroadcast):
    """Appends to each row its cloud's row of a global pool."""

    def _combine(self, features: torch.Tensor, spread: torch.Tensor) -> torch.Tensor:
        return torch.cat([features, spread], dim=1)
