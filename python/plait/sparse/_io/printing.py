"""A tensor's repr."""

from __future__ import annotations

import math
from typing import Any

from plait.sparse._storage import BaseTensor


def _excerpt(array: Any, size: int) -> str:
    """Returns the ends of an array, read without moving the rest."""
    if not hasattr(array, "reshape"):
        return "..."
    flat = array.reshape(-1)
    parts = [flat] if size <= 16 else [flat[:6], flat[-6:]]
    shown = [
        [f"{x:g}" if isinstance(x, float | complex) else str(x) for x in p.tolist()] for p in parts
    ]
    return " ... ".join(" ".join(part) for part in shown)


def printed(tensor: BaseTensor) -> str:
    """Returns the shape, types and format of `tensor`, and the ends of its arrays."""
    name = tensor.tensor_format.name
    where = "cpu" if tensor.device == "cpu" else f"cuda:{tensor.device_id}"
    lines = [
        f"Tensor(shape={tensor.shape}, nse={tensor.nse}, dtype={tensor.dtype}, "
        f"index_type={tensor.index_type}, device={where})",
        f"  format: {'' if name.startswith('{') else name + ' '}{tensor.tensor_format}",
        f"  levels: {tensor.levels}",
    ]
    labels = [f"{kind}({level})" for level in range(tensor.num_levels) for kind in ("pos", "crd")]
    arrays = [tensor._shared.get(place, own) for place, own in enumerate(tensor._storage.arrays)]
    for label, array, shape in zip([*labels, "val"], arrays, tensor._storage.shapes, strict=True):
        if array is not None and (shape != (0,) or label == "val"):
            lines.append(f"  {label + ':':<7} [{_excerpt(array, math.prod(shape))}]")
    return "\n".join(lines)
