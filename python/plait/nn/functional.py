"""Functions of sparse tensors."""

from plait.nn._functions import cat, global_avg_pool, global_max_pool, global_sum_pool

__all__ = ["cat", "global_avg_pool", "global_max_pool", "global_sum_pool"]
