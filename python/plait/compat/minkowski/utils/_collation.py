"""Joins clouds into a batch. Nothing here merges equal cells."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from plait._pickled import Versioned
from plait.compat.minkowski._cells import floored


def as_tensor(values: Any) -> torch.Tensor:
    """A tensor as it is, or a copy of a NumPy array, which may be read-only or reversed."""
    return values if isinstance(values, torch.Tensor) else torch.from_numpy(np.array(values))


def batched_coordinates(
    coords: Sequence[Any], dtype: torch.dtype = torch.int32, device: Any = None
) -> torch.Tensor:
    """Joins the coordinates of several clouds, and puts each row's cloud first.

    Args:
        coords: An [n, D] tensor or NumPy array for each cloud.
        dtype: int32, which rounds down, or float32.
        device: The result's device. It defaults to the CPU.

    Returns:
        [N, 1 + D].
    """
    name = "batched_coordinates"
    if dtype not in (torch.int32, torch.float32):
        raise TypeError(f"{name}: dtype must be torch.int32 or torch.float32, got {dtype}")
    clouds = [as_tensor(cloud) for cloud in coords]
    if len({cloud.shape[1:] for cloud in clouds}) != 1 or clouds[0].ndim != 2:
        shapes = [tuple(cloud.shape) for cloud in clouds[:8]]
        raise ValueError(f"{name}: coords must list [n, D] arrays of one D, got shapes {shapes}")
    rows = [floored(name, cloud) if dtype == torch.int32 else cloud.to(dtype) for cloud in clouds]
    numbered = [torch.nn.functional.pad(cloud, (1, 0), value=b) for b, cloud in enumerate(rows)]
    return torch.cat([cloud.to("cpu" if device is None else device) for cloud in numbered])


def sparse_collate(
    coords: Sequence[Any],
    feats: Sequence[Any],
    labels: Sequence[Any] | None = None,
    dtype: torch.dtype = torch.int32,
    device: Any = None,
) -> tuple[Any, ...]:
    """Joins the coordinates, features and labels of several clouds.

    Args:
        coords: An [n, D] tensor or NumPy array for each cloud.
        feats: Each cloud's features, [n, C].
        labels: Each cloud's labels. Those that are no arrays are returned as a list.
        dtype: The coordinates' type: int32, which rounds down, or float32.
        device: The coordinates' device. It defaults to that of the first cloud's.

    Returns:
        The coordinates, [N, 1 + D], the features, and the labels if any were given.
    """
    counts = [[len(rows) for rows in part] for part in (coords, feats)]
    if counts[0] != counts[1]:
        raise ValueError(
            f"sparse_collate: feats must have the rows of coords, {counts[0]}, got {counts[1]}"
        )
    if device is None and len(coords) and isinstance(coords[0], torch.Tensor):
        device = coords[0].device
    batch = batched_coordinates(coords, dtype, device), torch.cat([as_tensor(f) for f in feats])
    if labels is None:
        return batch
    if isinstance(labels[0], torch.Tensor | np.ndarray):
        return *batch, torch.cat([as_tensor(part) for part in labels])
    return *batch, list(labels)


def batch_sparse_collate(
    data: Sequence[Any], dtype: torch.dtype = torch.int32, device: Any = None
) -> tuple[Any, ...]:
    """Joins samples, as the `collate_fn` of a `DataLoader`.

    Args:
        data: For each cloud, its coordinates and features, and optionally its labels.
        dtype, device: As in `sparse_collate`.

    Returns:
        What `sparse_collate` does.
    """
    coords, feats, *labels = zip(*data, strict=True)
    if len(labels) > 1:
        raise ValueError(
            f"batch_sparse_collate: a sample must have 2 or 3 parts, got {len(data[0])}"
        )
    return sparse_collate(coords, feats, labels[0] if labels else None, dtype, device)


class SparseCollation(Versioned):
    """A `collate_fn` that joins samples as `batch_sparse_collate` does, up to a number of points.

    Args:
        limit_numpoints: If positive, the sample that passes it is dropped, with those after it and
            with a warning.
        dtype, device: As in `sparse_collate`.
    """

    def __init__(
        self, limit_numpoints: int = -1, dtype: torch.dtype = torch.int32, device: Any = None
    ) -> None:
        self.limit_numpoints, self.dtype, self.device = limit_numpoints, dtype, device

    def __call__(self, list_data: Sequence[Any]) -> tuple[Any, ...]:
        totals = np.cumsum([len(sample[0]) for sample in list_data])
        kept = len(list_data)
        if 0 < self.limit_numpoints < totals[-1]:
            kept = int(np.count_nonzero(totals <= self.limit_numpoints))
            problem = f"SparseCollation: {kept} of {len(totals)} samples fit limit_numpoints"
            if kept == 0:
                raise ValueError(problem)
            warnings.warn(problem, stacklevel=2)
        return batch_sparse_collate(list_data[:kept], self.dtype, self.device)
