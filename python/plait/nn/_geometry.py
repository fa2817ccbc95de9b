"""Finds a layer's output coordinates and its kernel map.

A map joins two coordinate sets. It is cached on the set that was made from the other, so it is
freed with that set.
"""

from typing import Any

import torch
from numpy.typing import NDArray

import plait
from plait.nn._arguments import Axes, times
from plait.nn._coordinate_set import CoordinateSet, Levels
from plait.nn._products import register_map
from plait.nn._window import Window


def build_kernel_map(
    sources: CoordinateSet,
    targets: CoordinateSet,
    offsets: NDArray[Any],
    source_rows: torch.Tensor | None = None,
    target_rows: torch.Tensor | None = None,
) -> torch.Tensor:
    """The kernel map between two sets, with the rows of both in their users' order.

    `source_rows` and `target_rows`, if given, stand for the sets' sorted rows in other units.
    """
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
        rows = torch.nn.functional.pad(sources.order, (0, 1), value=-1)  # so -1 stays -1
        kernel_map = rows[kernel_map]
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
    """The rows times a factor for each axis. The caller knows that the products fit their type."""
    if min(factors) == max(factors):
        return rows if factors[0] == 1 else rows * factors[0]
    return rows * rows.new_tensor(factors)


def _map(
    sources: CoordinateSet, targets: CoordinateSet, window: Window, layout: str, transposed: bool
) -> torch.Tensor:
    fine = targets if transposed else sources
    offsets = window.in_units(fine.stride).offsets(layout)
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
    inputs: CoordinateSet, owner: str, window: Window, transposed: bool
) -> CoordinateSet:
    """The outputs of a generative layer: every cell that a tap joins to an input."""
    if transposed:
        new_stride = _finer_stride(owner, inputs, window.stride)
        window = window.in_units(new_stride).mirrored()
    else:
        window = window.in_units(inputs.stride)
        new_stride = window.stride
    cells, boundaries = window.outputs(inputs.sorted, inputs.boundaries)
    step = window.stride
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
    window: Window,
    layout: str = "minuet",
    transposed: bool = False,
    generative: bool = False,
) -> tuple[Levels, torch.Tensor]:
    """The levels of a layer's output, and its kernel map. Messages call the layer `owner`."""
    inputs, stride = levels[-1], window.stride
    inputs.guard.check(values=True)
    if generative:
        rule = window, transposed
        result = (*levels, inputs.child(("generated", *rule), _generated, owner, *rule))
    elif transposed:
        result = _return_to(owner, levels, stride)
        result[-1].guard.check(values=True)
    elif max(stride) > 1:
        result = (*levels, inputs.child(("coarser", stride), _coarser, stride))
    else:
        result = levels
    steps = len(result) - len(levels)
    holder = result[-1] if steps > 0 else inputs
    taps = window, layout, transposed
    return result, holder.cached(("map", steps, *taps), _map, inputs, result[-1], *taps)
