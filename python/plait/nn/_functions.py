"""Functions of sparse tensors."""

from collections.abc import Iterable
from typing import TypeVar

import torch

from plait.nn import _reductions
from plait.nn._arguments import expect_floating
from plait.nn._sets import add_on_union, pruned
from plait.nn._tensor import SparseTensor, common_levels, expect_sparse

_Sparse = TypeVar("_Sparse", bound=SparseTensor)


def cat(tensors: Iterable[_Sparse]) -> _Sparse:
    """Joins the channels of sparse tensors.

    Args:
        tensors: Tensors on the same coordinates, in the same order.

    Returns:
        A tensor on the same coordinates.
    """
    parts = list(tensors)
    if not parts:
        raise ValueError("cat: tensors must not be empty")
    for part in parts:
        expect_sparse("cat", part)
    levels = common_levels("cat", parts)
    return parts[0]._of(torch.cat([part.F for part in parts], dim=1), levels)


def union(tensors: Iterable[_Sparse]) -> _Sparse:
    """Adds sparse tensors on different coordinates. A cell that a tensor lacks counts as 0.

    Args:
        tensors: Tensors of a floating type, with the same stride, clouds and channels.

    Returns:
        The sum, on the cells that are in any of them. Those are sorted and distinct.

    Examples:
        >>> import torch
        >>> from plait import nn
        >>> a = nn.SparseTensor(torch.tensor([[1.0], [2]]), torch.tensor([[0], [1]]))
        >>> b = nn.SparseTensor(torch.tensor([[20.0], [10]]), torch.tensor([[2], [1]]))
        >>> union([a, b]).F.tolist()
        [[1.0], [12.0], [20.0]]
    """
    parts = list(tensors)
    if not parts:
        raise ValueError("union: tensors must not be empty")
    for part in parts:
        expect_sparse("union", part)
        expect_floating("union", "features", part.dtype)
        if part.stride != parts[0].stride:
            raise ValueError(
                f"union: tensors must have the same stride, got {parts[0].stride} and {part.stride}"
            )
    features, cells = add_on_union("union", [x.F for x in parts], [x._levels[-1] for x in parts])
    return parts[0]._of(features, (*max((x._levels for x in parts), key=len), cells))


def prune(x: _Sparse, mask: torch.Tensor) -> _Sparse:
    """Keeps the rows that a mask selects, in their order.

    Args:
        x: A sparse tensor.
        mask: bool, [N].

    Returns:
        A tensor of the kept rows, with as many clouds. It may have no row.
    """
    expect_sparse("prune", x)
    cells, rows = pruned("prune", x._levels[-1], mask)
    return x._of(x.F.index_select(0, rows), (*x._levels, cells))


def broadcast(rows: torch.Tensor, x: _Sparse) -> _Sparse:
    """Gives each row of a sparse tensor its cloud's row. It is the way back from a global pool.

    Args:
        rows: [B, C] of a floating type, or [C] for a tensor that is no batch.
        x: A sparse tensor of B clouds. Its features are not read.

    Returns:
        A tensor with C channels, on the coordinates of `x`.
    """
    expect_sparse("broadcast", x)
    if not isinstance(rows, torch.Tensor):
        raise TypeError(f"broadcast: rows must be a torch.Tensor, got {type(rows).__name__}")
    expect_floating("broadcast", "rows", rows.dtype)
    cells = x._levels[-1]
    if cells.boundaries is None and rows.ndim == 1:
        rows = rows[None]
    if rows.ndim != 2:
        raise ValueError(f"broadcast: rows must be [B, C], got shape {tuple(rows.shape)}")
    return x._of(_reductions.broadcast(rows, cells), x._levels)


def _global_pool(owner: str, x: SparseTensor, reduce: str) -> torch.Tensor:
    expect_sparse(owner, x)
    coordinate_set = x._levels[-1]
    pooled = _reductions.pool_clouds(x.F, coordinate_set, reduce)
    return pooled[0] if coordinate_set.boundaries is None else pooled


def global_avg_pool(x: SparseTensor) -> torch.Tensor:
    """Gives the mean of each cloud's features. An empty cloud gives 0.

    Args:
        x: A sparse tensor.

    Returns:
        [B, C], or [C] for a tensor that is no batch.
    """
    return _global_pool("global_avg_pool", x, "mean")


def global_max_pool(x: SparseTensor) -> torch.Tensor:
    """Gives the maximum of each cloud's features. An empty cloud gives 0.

    Args:
        x: A sparse tensor.

    Returns:
        [B, C], or [C] for a tensor that is no batch.
    """
    return _global_pool("global_max_pool", x, "max")


def global_sum_pool(x: SparseTensor) -> torch.Tensor:
    """Gives the sum of each cloud's features. An empty cloud gives 0.

    Args:
        x: A sparse tensor.

    Returns:
        [B, C], or [C] for a tensor that is no batch.
    """
    return _global_pool("global_sum_pool", x, "sum")
