from plait.nn import GlobalAvgPool, GlobalMaxPool, GlobalSumPool

__all__ = ["GlobalAvgPool", "GlobalMaxPool", "GlobalSumPool"]
