from plait.compat.minuet._cache import KernelMapCache
from plait.compat.minuet._layers import SparseConv, SparseConv3d

__all__ = ["KernelMapCache", "SparseConv", "SparseConv3d"]
