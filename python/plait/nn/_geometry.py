"""Finds a layer's output coordinates and its kernel map.

A map joins two coordinate sets. It is cached on the set that was made from the other, so it is
freed with that set.
"""

from typing import Any

import torch
from numpy.typing import NDArray

from plait.nn._arguments import Axes, times
from plait.nn._coordinate_set import CoordinateSet, Levels
from plait.nn._products import register_map
from plait.nn._window import LevelRule, Window, centred_window


def build_kernel_map(
    sources: CoordinateSet,
    targets: CoordinateSet,
    offsets: NDArray[Any],
    source_scale: Axes | None = None,
    target_scale: Axes | None = None,
) -> torch.Tensor:
    """The kernel map between two sets, with the rows of both in their users' order.

    Tap k joins the target t to the source s for which s * source_scale is t * target_scale plus
    offsets[k].
    """
    sources.guard.check()
    kernel_map: torch.Tensor = targets.map_from(sources, offsets, source_scale, target_scale)
    if isinstance(kernel_map, torch.Tensor):  # and not its stand-in, while a model is compiled
        register_map(kernel_map, sources.guard)
    return kernel_map


def _map(
    sources: CoordinateSet, targets: CoordinateSet, window: Window, layout: str, transposed: bool
) -> torch.Tensor:
    fine = targets if transposed else sources
    offsets = window.in_units(fine.stride).offsets(layout)
    return build_kernel_map(sources, targets, -offsets if transposed else offsets)


def _coarser(fine: CoordinateSet, owner: str, stride: Axes) -> CoordinateSet:
    stride = times(fine.stride, stride)
    return fine.derived(owner, LevelRule(stride), stride)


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
    rule = window.rule(output_scale=window.stride, shape=inputs.shape)
    return inputs.derived(owner, rule, new_stride)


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
        result = (*levels, inputs.child(("coarser", stride), _coarser, owner, stride))
    else:
        result = levels
    steps = len(result) - len(levels)
    holder = result[-1] if steps > 0 else inputs
    taps = window, layout, transposed
    return result, holder.cached(("map", steps, *taps), _map, inputs, result[-1], *taps)


def _submanifold(cells: CoordinateSet, size: Axes, dilation: Axes, layout: str) -> torch.Tensor:
    window = centred_window(size, (1,) * len(size), dilation)
    return layer_map("", (cells,), window, layout)[1]


def submanifold_map(cells: CoordinateSet, size: Axes, dilation: Axes, layout: str) -> torch.Tensor:
    """What `layer_map` gives for a centred window of stride 1, which most layers have, sooner."""
    cells.guard.check(values=True)
    key = "submanifold", size, dilation, layout
    if key in cells.cache:
        return cells.cache[key]
    return cells.cached(key, _submanifold, cells, size, dilation, layout)
