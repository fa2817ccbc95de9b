"""Pooling over a kernel map or a whole cloud, and the dense form. Each repeats bit for bit, and so
does its gradient. A window or cloud with no input gives 0."""

import math

import torch

from plait.nn._arguments import Axes, expect_floating
from plait.nn._coordinate_set import CoordinateSet
from plait.nn._products import apply_map


def _argmax_rows(padded: torch.Tensor, kernel_map: torch.Tensor) -> torch.Tensor:
    """The row of each window's first maximum in each channel. NaN wins."""
    absent = padded.shape[0] - 1
    taps = torch.where(kernel_map < 0, absent, kernel_map.long())
    best = padded.index_select(0, taps[0])
    argmax = taps[0, :, None].expand_as(best)
    for rows in taps[1:]:
        values = padded.index_select(0, rows)
        better = (values > best) | values.isnan() | (argmax == absent)
        better &= (rows != absent)[:, None]
        best = torch.where(better, values, best)
        argmax = torch.where(better, rows[:, None], argmax)
    return argmax


def pool_windows(features: torch.Tensor, kernel_map: torch.Tensor, reduce: str) -> torch.Tensor:
    channels = features.shape[1]
    if reduce == "max":
        padded = torch.nn.functional.pad(features, (0, 0, 0, 1))
        argmax = _argmax_rows(padded.detach(), kernel_map)
        if padded.is_cuda:  # on each device, the form whose gradient uses no atomics
            return padded[argmax, torch.arange(channels, device=padded.device)]
        return padded.gather(0, argmax)
    # A float16 sum may overflow where the mean does not.
    wide = features.float() if reduce == "mean" and features.dtype == torch.float16 else features
    sums = apply_map(
        wide, wide.new_ones(kernel_map.shape[0], 1, channels), kernel_map, groups=channels
    )
    if reduce == "sum":
        return sums
    return (sums / (kernel_map >= 0).sum(dim=0).clamp(min=1)[:, None]).to(features.dtype)


def pool_clouds(features: torch.Tensor, coordinate_set: CoordinateSet, reduce: str) -> torch.Tensor:
    """Returns [B, C]: each cloud's features, reduced to one row."""
    if reduce == "mean":
        expect_floating("global_avg_pool", "features", features.dtype)
    if coordinate_set.interleaved:
        features = features.index_select(0, coordinate_set.order)
    results = []
    for rows in features.split(coordinate_set.counts()):
        if reduce == "sum" or rows.shape[0] == 0:
            results.append(rows.sum(dim=0))
        else:
            results.append(rows.mean(dim=0) if reduce == "mean" else rows.max(dim=0).values)
    return torch.stack(results) if results else features[:0]


def _zeros(owner: str, like: torch.Tensor, *shape: int) -> torch.Tensor:
    try:
        return like.new_zeros(shape)
    except RuntimeError as error:
        overflows = math.prod(shape) * like.itemsize >= 2**63
        if overflows or like.is_cpu or isinstance(error, torch.cuda.OutOfMemoryError):
            raise MemoryError(f"{owner}: a result of shape {shape} does not fit") from error
        raise


def dense(
    owner: str,
    features: torch.Tensor,
    coordinate_set: CoordinateSet,
    cells: torch.Tensor,
    shape: Axes,
    channels_first: bool,
) -> torch.Tensor:
    """Scatters features into a grid of `shape`. `cells` gives the place of each row in it."""
    places = torch.cat([coordinate_set.clouds()[:, None].long(), cells.long()], dim=1)
    if not coordinate_set.distinct:
        order = (
            torch.arange(len(coordinate_set), device=cells.device)
            if coordinate_set.order is None
            else coordinate_set.order
        )
        last = places[order].diff(dim=0).ne(0).any(dim=1)
        kept = order[torch.nn.functional.pad(last, (0, 1), value=True)]
        places, features = places[kept], features[kept]
    channels = features.shape[1]
    if channels_first:
        result = _zeros(owner, features, coordinate_set.batch_size, channels, *shape)
        result.movedim(1, -1)[places.unbind(dim=1)] = features
    else:
        result = _zeros(owner, features, coordinate_set.batch_size, *shape, channels)
        result[places.unbind(dim=1)] = features
    return result
