"""A layer's output coordinates and kernel map. A map is kept by the later of its two sets."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import plait
from plait.nn._arguments import Axes, times
from plait.nn._coordinate_set import CoordinateSet, Levels
from plait.nn._products import register_map


def build_kernel_map(
    sources: CoordinateSet,
    targets: CoordinateSet,
    offsets: NDArray[Any],
    source_rows: torch.Tensor | None = None,
    target_rows: torch.Tensor | None = None,
) -> torch.Tensor:
    """In both sets' own row order. The rows, if given, stand for the sorted ones in other units."""
    sources.guard.check()
    kernel_map = plait.query_sorted_index_with_offsets(
        sources.sorted if source_rows is None else source_rows,
        targets.sorted if target_rows is None else target_rows,
        offsets,
        sources.boundaries,
        targets.boundaries,
        index_dtype=torch.int32 if len(sources) < 2**31 else torch.int64,
        validate=False,
    )
    if targets.order is not None:
        kernel_map = kernel_map.index_select(1, targets.rank())
    if sources.order is not None:
        kernel_map = torch.nn.functional.pad(sources.order, (0, 1), value=-1)[
            kernel_map
        ]  # -1 stays -1
    register_map(kernel_map, sources.guard)
    return kernel_map


def within(
    rows: torch.Tensor, boundaries: torch.Tensor | None, shape: Axes | None
) -> tuple[torch.Tensor, torch.Tensor | None]:
    """The rows in [0, shape), and their boundaries."""
    if shape is None:
        return rows, boundaries
    kept = ((rows >= 0) & (rows < torch.tensor(shape, device=rows.device))).all(dim=1).nonzero()
    if boundaries is not None:
        boundaries = torch.searchsorted(kept[:, 0], boundaries.long()).to(boundaries.dtype)
    return rows.index_select(0, kept[:, 0]), boundaries


def scaled(rows: torch.Tensor, factors: Axes) -> torch.Tensor:
    """For products that are known to fit."""
    if min(factors) == max(factors):
        return rows if factors[0] == 1 else rows * factors[0]
    return rows * rows.new_tensor(factors)


@lru_cache(maxsize=256)
def _offsets(size: Axes, spacing: Axes, layout: Any) -> NDArray[np.int32]:
    return plait.kernel_offsets(len(size), size, stride=spacing, layout=layout)


def _map(
    sources: CoordinateSet,
    targets: CoordinateSet,
    size: Axes,
    dilation: Axes,
    layout: str,
    transposed: bool,
    shift: Axes | None,
) -> torch.Tensor:
    fine = targets if transposed else sources
    offsets = _offsets(size, times(fine.stride, dilation), layout)
    if shift is not None:
        offsets = offsets + times(fine.stride, shift)
    return build_kernel_map(sources, targets, -offsets if transposed else offsets)


def _coarser(fine: CoordinateSet, stride: Axes) -> CoordinateSet:
    stride = times(fine.stride, stride)
    cells = plait.downsample(fine.sorted, stride, batch_dims=fine.boundaries, validate=False)
    return CoordinateSet(cells.coordinates, cells.batch_dims, stride, fine.shape, parent=fine)


def _finer_stride(owner: str, coarse: CoordinateSet, stride: Axes) -> Axes:
    if any(have % step for have, step in zip(coarse.stride, stride, strict=True)):
        raise ValueError(
            f"{owner}: a transposed layer of stride {stride} has nothing to return to from a "
            f"tensor of stride {coarse.stride}, which is no multiple of it"
        )
    return tuple(have // step for have, step in zip(coarse.stride, stride, strict=True))


def _generated(
    inputs: CoordinateSet, owner: str, size: Axes, stride: Axes, dilation: Axes, transposed: bool
) -> CoordinateSet:
    """Every cell that a tap joins to an input."""
    if transposed:
        new_stride = _finer_stride(owner, inputs, stride)
        spacing, step = times(new_stride, dilation), (1,) * len(size)
        taps_before = tuple(k // 2 for k in size)
    else:
        new_stride = step = times(inputs.stride, stride)
        spacing = times(inputs.stride, dilation)
        taps_before = tuple((k - 1) // 2 for k in size)
    cells, boundaries = plait.window_outputs(
        inputs.sorted,
        size,
        step,
        padding=times(taps_before, spacing),
        dilation=spacing,
        batch_dims=inputs.boundaries,
        validate=False,
    )
    if max(step) > 1 and len(cells):
        limits = torch.iinfo(cells.dtype)
        for ends in torch.stack(cells.aminmax(dim=0)).tolist():
            if not all(limits.min <= end <= limits.max for end in times(ends, step)):
                raise ValueError(f"{owner}: a generated coordinate does not fit {cells.dtype}")
    rows, boundaries = within(scaled(cells, step), boundaries, inputs.shape)
    return CoordinateSet(rows, boundaries, new_stride, inputs.shape, parent=inputs)


def _return_to(owner: str, levels: Levels, stride: Axes) -> Levels:
    wanted = _finer_stride(owner, levels[-1], stride)
    for length in range(len(levels), 0, -1):
        if levels[length - 1].stride == wanted:
            return levels[:length]
    raise ValueError(
        f"{owner}: a transposed layer has nothing to return to: this tensor does not come from "
        f"one of stride {wanted}; run a strided layer first, or pass generative=True"
    )


def layer_map(
    owner: str,
    levels: Levels,
    size: Axes,
    stride: Axes,
    dilation: Axes,
    layout: str = "minuet",
    transposed: bool = False,
    generative: bool = False,
    shift: Axes | None = None,
) -> tuple[Levels, torch.Tensor]:
    """The levels of a layer's output, and its kernel map. `shift` moves the centred window."""
    inputs = levels[-1]
    inputs.guard.check(values=True)
    if generative:
        rule = size, stride, dilation, transposed
        result = (*levels, inputs.child(("generated", *rule), _generated, owner, *rule))
    elif transposed:
        result = _return_to(owner, levels, stride)
    elif max(stride) > 1:
        result = (*levels, inputs.child(("coarser", stride), _coarser, stride))
    else:
        result = levels
    steps = len(result) - len(levels)
    holder = result[-1] if steps > 0 else inputs
    kernel = size, dilation, layout, transposed, shift
    if steps < 0:
        result[-1].guard.check(values=True)
    return result, holder.cached(("map", steps, *kernel), _map, inputs, result[-1], *kernel)
