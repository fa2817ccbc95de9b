from plait.compat.minuet._helpers import random_unique_points

__all__ = ["random_unique_points"]
