from plait.compat.minuet._tensor import SparseTensor

__all__ = ["SparseTensor"]
