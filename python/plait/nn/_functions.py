"""Functions of sparse tensors."""

from collections.abc import Iterable
from typing import TypeVar

import torch

from plait.nn._reductions import pool_clouds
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


def _global_pool(owner: str, x: SparseTensor, reduce: str) -> torch.Tensor:
    expect_sparse(owner, x)
    coordinate_set = x._levels[-1]
    pooled = pool_clouds(x.F, coordinate_set, reduce)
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
