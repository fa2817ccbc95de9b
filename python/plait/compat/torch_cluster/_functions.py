"""torch_cluster's functions, which number the clouds with a batch vector."""

from typing import Any

import torch
from torch import Tensor

from plait.compat.torch_cluster import _edges


def _ptr(argument: str, batch: Tensor | None, points: Tensor) -> Tensor | None:
    """The row boundaries of a batch vector."""
    if batch is None:
        return None
    if batch.shape != (len(points),):
        raise ValueError(
            f"{argument} must have one value for each of the {len(points)} rows, "
            f"got shape {tuple(batch.shape)}"
        )
    if len(batch) == 0:
        return None
    if batch[0] < 0 or (batch[1:] < batch[:-1]).any():
        raise ValueError(f"{argument} must be sorted, and not negative")
    clouds = torch.arange(int(batch[-1]) + 2, device=batch.device)
    return torch.searchsorted(batch.contiguous(), clouds)


def _is_flipped(operation: str, flow: str) -> bool:
    if flow not in ("source_to_target", "target_to_source"):
        raise ValueError(
            f"{operation}: flow must be 'source_to_target' or 'target_to_source', got {flow!r}"
        )
    return flow == "source_to_target"


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Finds the k nearest rows of `x` for each row of `y`.

    Args:
        x: The references, [M, D].
        y: The queries, [N, D].
        k: The number of neighbours.
        batch_x: The cloud of each row of `x`, sorted. By default there is one cloud.
        batch_y: The cloud of each row of `y`, sorted.
        cosine: Whether to use the cosine distance.
        num_workers: It has no effect.
        batch_size: The number of clouds. It has no effect, since the batch vectors give it.

    Returns:
        int64 [2, E]: rows of `y`, and their neighbours in `x`, nearest first.
    """
    ptrs = _ptr("knn: batch_x", batch_x, x), _ptr("knn: batch_y", batch_y, y)
    return _edges.knn(x, y, *ptrs, k, cosine)


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Joins each row to its k nearest.

    Args:
        x: [N, D].
        k: The number of neighbours.
        batch: The cloud of each row, sorted. By default there is one cloud.
        loop: Whether a row may be its own neighbour.
        flow: "source_to_target" puts the neighbour in row 0, and "target_to_source" in row 1.
        cosine: Whether to use the cosine distance.
        num_workers: It has no effect.
        batch_size: The number of clouds. It has no effect, since the batch vectors give it.

    Returns:
        The edges, int64 [2, E].
    """
    flipped, ptr = _is_flipped("knn_graph", flow), _ptr("knn_graph: batch", batch, x)
    edges = _edges.knn(x, x, ptr, ptr, k, cosine, exclude_self=not loop)
    return edges.flip(0) if flipped else edges


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
    ignore_same_index: bool = False,
) -> Tensor:
    """Finds the rows of `x` that are nearer than `r` to each row of `y`.

    Args:
        x: The references, [M, D].
        y: The queries, [N, D].
        r: The radius, which is not included.
        batch_x: The cloud of each row of `x`, sorted. By default there is one cloud.
        batch_y: The cloud of each row of `y`, sorted.
        max_num_neighbors: The most neighbours of each query. The nearest are kept.
        num_workers: It has no effect.
        batch_size: The number of clouds. It has no effect, since the batch vectors give it.
        ignore_same_index: Whether to drop the reference that has the query's own row number.

    Returns:
        int64 [2, E]: rows of `y`, and their neighbours in `x`, nearest first.
    """
    ptrs = _ptr("radius: batch_x", batch_x, x), _ptr("radius: batch_y", batch_y, y)
    return _edges.radius(x, y, *ptrs, r, max_num_neighbors, ignore_same_index)


def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Joins each row to those that are nearer than `r`.

    Args:
        x: [N, D].
        r: The radius, which is not included.
        batch: The cloud of each row, sorted. By default there is one cloud.
        loop: Whether a row may be its own neighbour.
        max_num_neighbors: The most neighbours of each row. The nearest are kept.
        flow: "source_to_target" puts the neighbour in row 0, and "target_to_source" in row 1.
        num_workers: It has no effect.
        batch_size: The number of clouds. It has no effect, since the batch vectors give it.

    Returns:
        The edges, int64 [2, E].
    """
    flipped, ptr = _is_flipped("radius_graph", flow), _ptr("radius_graph: batch", batch, x)
    edges = _edges.radius(x, x, ptr, ptr, r, max_num_neighbors, not loop)
    return edges.flip(0) if flipped else edges


def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None
) -> Tensor:
    """Finds the nearest row of `y` for each row of `x`.

    Args:
        x: The queries, [N, D].
        y: The references, [M, D].
        batch_x: The cloud of each row of `x`, sorted. By default there is one cloud.
        batch_y: The cloud of each row of `y`, sorted.

    Returns:
        int64 [N], rows of `y`.
    """
    ptrs = _ptr("nearest: batch_x", batch_x, x), _ptr("nearest: batch_y", batch_y, y)
    return _edges.nearest(x, y, *ptrs)


def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: Any = 0.5,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Any = None,
) -> Tensor:
    """Picks a share of each cloud's rows by farthest-point sampling.

    Args:
        src: [N, D].
        batch: The cloud of each row, sorted. By default there is one cloud.
        ratio: The share, which is rounded up to whole rows: one number, or one for each cloud.
        random_start: Whether PyTorch's generator picks the first row. Otherwise it is row 0.
        batch_size: The number of clouds. It has no effect, since the batch vectors give it.
        ptr: The B + 1 row boundaries of the clouds, in place of `batch`.

    Returns:
        The rows, int64, in picking order and cloud after cloud.
    """
    ptr = _ptr("fps: batch", batch, src) if ptr is None else torch.as_tensor(ptr)
    return _edges.fps(src, ptr, 0.5 if ratio is None else ratio, random_start)
