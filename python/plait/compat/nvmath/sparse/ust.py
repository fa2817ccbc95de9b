"""The interface of `nvmath.sparse.ust`. Its tensors and formats are those of `plait.sparse`."""

from plait import sparse as _sparse
from plait.sparse import (
    LevelExpr,
    LevelFormat,
    LevelProperty,
    NamedFormats,
    Tensor,
    TensorFormat,
    is_ordered,
    is_unique,
)

__all__ = [
    "Dimension",
    "LevelExpr",
    "LevelFormat",
    "LevelProperty",
    "NamedFormats",
    "Tensor",
    "TensorFormat",
    "is_ordered",
    "is_unique",
]


def Dimension(*, dimension_name: str) -> _sparse.Dimension:
    """Makes an axis of a tensor.

    Args:
        dimension_name: What the axis is called.

    Returns:
        The `plait.sparse.Dimension` of that name.
    """
    return _sparse.Dimension(dimension_name)
