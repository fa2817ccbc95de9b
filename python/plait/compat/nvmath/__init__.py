"""The interface of nvmath-python's sparse tensors and products."""

from plait.compat.nvmath import sparse

__all__ = ["sparse"]
