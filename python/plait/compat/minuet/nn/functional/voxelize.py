from plait.compat.minuet._helpers import voxelize

__all__ = ["voxelize"]
