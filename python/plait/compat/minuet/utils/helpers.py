from plait.compat.minuet._cache import set_kernel_map_cache
from plait.compat.minuet._helpers import as_tuple, generate_kernel_offsets
from plait.compat.minuet._tuning import autotune, dump_tunable_config, load_tunable_config

__all__ = [
    "as_tuple",
    "autotune",
    "dump_tunable_config",
    "generate_kernel_offsets",
    "load_tunable_config",
    "set_kernel_map_cache",
]
