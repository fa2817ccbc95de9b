from plait.nn.functional import global_avg_pool, global_max_pool, global_sum_pool

__all__ = ["global_avg_pool", "global_max_pool", "global_sum_pool"]
