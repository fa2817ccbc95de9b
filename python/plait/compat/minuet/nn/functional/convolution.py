from plait.compat.minuet._masks import sparse_convolution_forward
from plait.compat.minuet._tuning import set_gemm_parallel_level

__all__ = ["set_gemm_parallel_level", "sparse_convolution_forward"]
