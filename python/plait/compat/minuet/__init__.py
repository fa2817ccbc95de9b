"""Minuet's interface over plait.nn: `import plait.compat.minuet as minuet`."""

from plait._pickled import publish as _publish
from plait.compat.minuet import nn, utils
from plait.compat.minuet.nn.functional import set_gemm_parallel_level
from plait.compat.minuet.tensors import SparseTensor
from plait.compat.minuet.utils.helpers import (
    autotune,
    dump_tunable_config,
    load_tunable_config,
    set_kernel_map_cache,
)

__all__ = [
    "SparseTensor",
    "autotune",
    "dump_tunable_config",
    "load_tunable_config",
    "nn",
    "set_gemm_parallel_level",
    "set_kernel_map_cache",
    "utils",
]

_publish(__name__)
