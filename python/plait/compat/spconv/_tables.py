"""spconv's layers on lists of tensors."""

from collections.abc import Sequence
from typing import Any

import torch

from plait.compat.spconv._modules import SparseModule
from plait.compat.spconv._sums import sparse_add
from plait.compat.spconv._tensor import SparseConvTensor

__all__ = ["AddTable", "AddTableMisaligned", "ConcatTable", "JoinTable"]


class AddTable(SparseModule):
    """Adds the features of tensors on the same coordinates."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        """Adds tensors.

        Args:
            input: Tensors with the same indices and channels.

        Returns:
            The sum of their features, on those indices.
        """
        return sum(input[1:], input[0])


class AddTableMisaligned(SparseModule):
    """Adds tensors on different coordinates, as `functional.sparse_add` does."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        """Adds tensors.

        Args:
            input: Tensors with the same `spatial_shape`, `batch_size` and channels.

        Returns:
            The sum of their features, on the cells that are in any of them.
        """
        return sparse_add(*input)


class JoinTable(SparseModule):
    """Joins the channels of tensors on the same coordinates."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        """Joins tensors.

        Args:
            input: Tensors with the same indices.

        Returns:
            Their channels side by side, on those indices.
        """
        for other in input[1:]:
            input[0]._expect_same_rows("JoinTable", other)
        return input[0].replace_feature(torch.cat([x.features for x in input], dim=1))


class ConcatTable(SparseModule):
    """Gives one input to each of its modules, and lists their results."""

    def add(self, module: torch.nn.Module) -> "ConcatTable":
        """Appends a module.

        Args:
            module: A module that takes the table's input.

        Returns:
            This table.
        """
        self.add_module(str(len(self._modules)), module)
        return self

    def forward(self, input: Any) -> list[Any]:
        """Runs each module on the same input.

        Args:
            input: Whatever the modules take.

        Returns:
            Their results, in the order in which the modules were added.
        """
        return [module(input) for module in self._modules.values()]
