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


def ready_event(cells: torch.Tensor) -> Any:
    """An event after the work that is queued so far, or None for cells that are not worth one."""
    if not cells.is_cuda or cells.shape[0] < GPU_BOUND_ROWS:
        return None
    return torch.cuda.current_stream(cells.device).record_event()


def beside_features(
    make: Callable[[], Arrays], cells: torch.Tensor, ready: Any
) -> tuple[Arrays, Any]:
    """Returns make(), which reads only what is written once `ready` occurs, and its own event."""
    if ready is None or torch.cuda.is_current_stream_capturing():
        return make(), None
    own, side = torch.cuda.current_stream(cells.device), _side_stream(cells.device)
    side.wait_event(ready)
    try:
        with torch.cuda.stream(side):
            arrays = make()
    finally:  # since the user's stream may free what the other still reads
        done = side.record_event()
        own.wait_event(done)
    for array in arrays:
        if array is not None:
            array.record_stream(own)
    return arrays, done
