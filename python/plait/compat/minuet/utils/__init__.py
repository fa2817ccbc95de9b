from plait.compat.minuet.utils import helpers, random, typing

__all__ = ["helpers", "random", "typing"]
