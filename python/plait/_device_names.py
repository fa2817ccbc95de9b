"""The `device` argument of plans and maps."""

import re
from typing import Any

from plait._exchange import HOST


def device_index(operation: str, device: Any) -> int | None:
    """A GPU's number or HOST, from a name, a number, or a device of PyTorch, CuPy or JAX."""
    if device is None:
        return None
    if "cpu" in (str(device), getattr(device, "type", None), getattr(device, "platform", None)):
        return HOST
    if found := re.fullmatch(r"cuda|(?:cuda:)?([0-9]{1,4})", str(getattr(device, "id", device))):
        return int(found[1] or 0)
    raise ValueError(f"{operation}: device must be 'cpu', 'cuda', 'cuda:N' or N, got {device!r}")
