"""The index work of sparse and spatial computing, at memory speed, on CPU and GPU."""

from plait import io
from plait._conv import *  # noqa: F403
from plait._coordinates import (
    arg_sort_coordinates,
    build_sorted_index,
    downsample,
    kernel_offsets,
    query_sorted_index_with_offsets,
    unique_coordinates,
    voxelize,
)
from plait._core import version as __version__
from plait._curves import *  # noqa: F403
from plait._embedsom import *  # noqa: F403
from plait._knn import *  # noqa: F403
from plait._permute import *  # noqa: F403
from plait._windows import *  # noqa: F403

__all__ = [
    "__version__",
    "arg_sort_coordinates",
    "build_sorted_index",
    "downsample",
    "io",
    "kernel_offsets",
    "query_sorted_index_with_offsets",
    "unique_coordinates",
    "voxelize",
]
