"""Functions of sparse tensors."""

from plait.nn._functions import (
    broadcast,
    cat,
    global_avg_pool,
    global_max_pool,
    global_sum_pool,
    prune,
    union,
)
from plait.nn._points import devoxelize, interpolate, segment_reduce, voxelize

__all__ = [
    "broadcast",
    "cat",
    "devoxelize",
    "global_avg_pool",
    "global_max_pool",
    "global_sum_pool",
    "interpolate",
    "prune",
    "segment_reduce",
    "union",
    "voxelize",
]
