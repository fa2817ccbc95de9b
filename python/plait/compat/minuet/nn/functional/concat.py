from plait.nn import cat

__all__ = ["cat"]
