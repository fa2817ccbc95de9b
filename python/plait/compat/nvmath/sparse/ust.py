"""The interface of `nvmath.sparse.ust`. Its tensors and formats are those of `plait.sparse`."""

from plait import sparse as _sparse
from plait.sparse import LevelFormat, LevelProperty, NamedFormats, Tensor, TensorFormat

__all__ = ["Dimension", "LevelFormat", "LevelProperty", "NamedFormats", "Tensor", "TensorFormat"]


def Dimension(*, dimension_name: str) -> _sparse.Dimension:
    """Makes an axis of a tensor.

    Args:
        dimension_name: What the axis is called.

    Returns:
        The `plait.sparse.Dimension` of that name.
    """
    return _sparse.Dimension(dimension_name)
