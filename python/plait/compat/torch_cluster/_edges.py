"""The searches behind torch_cluster's functions and PyTorch Geometric's operators.

`x` is the references and `y` the queries. A `ptr` is Plait's batch_dims, or None for one cloud.
Edges are int64 [2, E] of (query, reference), by query and then nearest first.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

import plait

# With a higher cap, padded rows would be mostly empty, so the whole graph is found and then cut.
_MAX_PADDED_NEIGHBORS = 256


def _rows(points: Tensor) -> Tensor:
    return points.detach()[:, None] if points.dim() == 1 else points.detach().flatten(1)


def _clouds(x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None) -> dict[str, Any]:
    """Both batch_dims. Where one has fewer clouds, its last ones are empty."""
    if ptr_x is None and ptr_y is None:
        return {}
    ptr_x = torch.tensor([0, len(x)]) if ptr_x is None else ptr_x
    ptr_y = torch.tensor([0, len(y)]) if ptr_y is None else ptr_y
    size = max(len(ptr_x), len(ptr_y), 2)
    ptr_x, ptr_y = (torch.cat([ptr, ptr[-1:].expand(size - len(ptr))]) for ptr in (ptr_x, ptr_y))
    return {"reference_batch_dims": ptr_x, "query_batch_dims": ptr_y}


def _edges(indices: Tensor) -> Tensor:
    rows, slots = (indices >= 0).nonzero(as_tuple=True)
    return torch.stack([rows, indices[rows, slots]])


def knn(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None,
    ptr_y: Tensor | None,
    k: int,
    cosine: bool,
    exclude_self: bool = False,
) -> Tensor:
    if k == 0:
        return x.new_empty((2, 0), dtype=torch.long)
    found = plait.knn(
        _rows(y),
        _rows(x),
        min(k, max(len(x), 1)),
        metric="cosine" if cosine else "sqeuclidean",
        exclude_self=exclude_self,
        **_clouds(x, y, ptr_x, ptr_y),
    )
    return _edges(found.indices)


def radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None,
    ptr_y: Tensor | None,
    r: float,
    cap: int,
    ignore_same_index: bool,
) -> Tensor:
    x, y, r = _rows(x), _rows(y), float(r)
    clouds = _clouds(x, y, ptr_x, ptr_y)
    length = np.float64(r) if x.dtype == torch.float64 else np.float32(r)
    if cap == 0 or length == 0:
        return x.new_empty((2, 0), dtype=torch.long)
    if cap <= _MAX_PADDED_NEIGHBORS:
        below = float(np.nextafter(length, 0, dtype=length.dtype)) if r > 0 else r
        edges = _edges(plait.radius_neighbors(y, x, below, cap + ignore_same_index, **clouds)[1])
    else:
        offsets, indices, _ = plait.radius_graph(y, x, r, inclusive=False, **clouds)
        edges = torch.stack([torch.repeat_interleave(offsets.diff()), indices])
    if ignore_same_index:
        edges = edges[:, edges[0] != edges[1]]
    elif cap <= _MAX_PADDED_NEIGHBORS:
        return edges
    rows = edges[0].contiguous()
    return edges[:, torch.arange(len(rows), device=x.device) - torch.searchsorted(rows, rows) < cap]


def nearest(x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None) -> Tensor:
    """Here `x` is the queries."""
    indices = plait.knn(_rows(x), _rows(y), 1, **_clouds(y, x, ptr_y, ptr_x)).indices[:, 0]
    if (indices < 0).any():
        raise ValueError(
            f"nearest: row {int(indices.argmin())} of x has no row of y in its batch at a finite "
            "distance"
        )
    return indices


def fps(points: Tensor, ptr: Tensor | None, ratio: Any, random_start: bool) -> Tensor:
    if len(points) == 0:
        return points.new_empty(0, dtype=torch.long)
    ptr = (torch.tensor([0, len(points)]) if ptr is None else ptr).cpu()
    sizes = ptr.diff().long()
    # In the points' precision, as the original, where 0.07 * 100 is 7 for float32.
    ratios = torch.as_tensor(ratio, dtype=torch.promote_types(points.dtype, torch.float32)).cpu()
    if not ((ratios > 0) & (ratios <= 1)).all():
        raise ValueError(f"fps: ratio must be above 0 and at most 1, got {ratio}")
    counts = (sizes * ratios).ceil().long().minimum(sizes)
    starts = (torch.rand_like(sizes, dtype=torch.float64) * sizes).long() if random_start else 0
    indices = plait.farthest_points(_rows(points), counts, start=starts, batch_dims=ptr).indices
    return indices[indices >= 0]
