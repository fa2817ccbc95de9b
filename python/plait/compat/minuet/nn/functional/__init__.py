from plait.compat.minuet.nn.functional import voxelize
from plait.compat.minuet.nn.functional.concat import cat
from plait.compat.minuet.nn.functional.convolution import (
    set_gemm_parallel_level,
    sparse_convolution_forward,
)
from plait.compat.minuet.nn.functional.hash import simple_hash
from plait.compat.minuet.nn.functional.indexing import (
    arg_sort_coordinates,
    build_sorted_index,
    query_sorted_index_with_offsets,
    unique_coordinates,
)
from plait.compat.minuet.nn.functional.pooling import (
    global_avg_pool,
    global_max_pool,
    global_sum_pool,
)
from plait.compat.minuet.nn.functional.scan import (
    compute_kernel_map_masks,
    compute_kernel_map_sizes,
)

__all__ = [
    "arg_sort_coordinates",
    "build_sorted_index",
    "cat",
    "compute_kernel_map_masks",
    "compute_kernel_map_sizes",
    "global_avg_pool",
    "global_max_pool",
    "global_sum_pool",
    "query_sorted_index_with_offsets",
    "set_gemm_parallel_level",
    "simple_hash",
    "sparse_convolution_forward",
    "unique_coordinates",
    "voxelize",
]
