from plait.nn import BatchNorm

__all__ = ["BatchNorm"]
