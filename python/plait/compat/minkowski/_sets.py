"""MinkowskiEngine's layers that prune, unite and interpolate sets of cells."""

import torch

from plait.compat.minkowski._tensors import SparseTensor, expect_sparse
from plait.nn._sets import add_on_union, pruned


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
