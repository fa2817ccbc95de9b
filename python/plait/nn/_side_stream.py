"""Makes the levels of a large set on a second CUDA stream.

A new level waits for its number of rows. On the user's stream it would wait for all the layers
before it too, and the GPU would then idle until the host had queued more.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch

GPU_BOUND_ROWS = 300_000
"""From about this many rows on, an H100 takes longer over a network's layers than the host does."""

Arrays = tuple[Any, Any]


@cache
def _side_stream(device: torch.device) -> Any:
    return torch.cuda.Stream(device, priority=-1)


def is_gpu_bound(cells: torch.Tensor) -> bool:
    return bool(cells.is_cuda and cells.shape[0] >= GPU_BOUND_ROWS)


def beside_features(make: Callable[[], Arrays], cells: torch.Tensor) -> tuple[Arrays, bool]:
    """Returns make(), and whether it ran on the second stream.

    It must read only what that stream has written, or what the host has waited for.
    """
    if torch.cuda.is_current_stream_capturing():
        return make(), False
    own, side = torch.cuda.current_stream(cells.device), _side_stream(cells.device)
    try:
        with torch.cuda.stream(side):
            arrays = make()
    finally:  # since the user's stream may free what the other still reads
        own.wait_stream(side)
    for array in arrays:
        if array is not None:
            array.record_stream(own)
    return arrays, True
