"""Finds a layer's output coordinates and its kernel map.

A map joins two coordinate sets. It is cached on the set that was made from the other, so it is
freed with that set.
"""

import weakref
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from plait.nn._arguments import Axes, times
from plait.nn._coordinate_set import CoordinateSet, Levels
from plait.nn._map_state import MapState, register_map
from plait.nn._window import LevelRule, Window, centred_window


@lru_cache(maxsize=256)
def _negated(offsets: bytes, axes: int) -> tuple[bytes, bool]:
    """The negatives of int64 offsets, and whether those are the offsets in the opposite order."""
    opposite = -np.frombuffer(offsets, np.int64).reshape(-1, axes)
    return opposite.tobytes(), opposite[::-1].tobytes() == offsets


def _state_of(
    sources: CoordinateSet, targets: CoordinateSet, offsets: NDArray[Any], *scales: Axes | None
) -> MapState:
    """A new map's state, which knows whether this map or an earlier one is its reverse."""
    if not (sources.distinct and targets.distinct):  # a map finds only the last row of a cell
        return MapState(sources.guard)
    own = offsets.tobytes()
    opposite, is_symmetric = _negated(own, offsets.shape[1])
    if sources is targets and is_symmetric and not any(scales):
        return MapState(sources.guard, is_mirrored=True)
    state = MapState(sources.guard)
    known = sources.maps_onto.get((opposite, *scales[::-1]))
    if known is not None and known[0]() is targets and (twin := known[1]()) is not None:
        state.pair_with(twin)
    targets.maps_onto[(own, *scales)] = weakref.ref(sources), weakref.ref(state)
    return state


def build_kernel_map(
    sources: CoordinateSet,
    targets: CoordinateSet,
    offsets: NDArray[Any],
    source_scale: Axes | None = None,
    target_scale: Axes | None = None,
) -> torch.Tensor:
    """The kernel map between two sets, with the rows of both in their users' order.

    Tap k joins the target t to the source s for which s * source_scale is t * target_scale plus
    offsets[k], which are int64.
    """
    sources.guard.check()
    kernel_map: torch.Tensor = targets.map_from(sources, offsets, source_scale, target_scale)
    if isinstance(kernel_map, torch.Tensor):  # and not its stand-in, while a model is compiled
        register_map(kernel_map, _state_of(sources, targets, offsets, source_scale, target_scale))
    return kernel_map


def _map(
    sources: CoordinateSet, targets: CoordinateSet, window: Window, layout: str, transposed: bool
) -> torch.Tensor:
    fine = targets if transposed else sources
    return build_kernel_map(sources, targets, window.offsets(layout, fine.stride, transposed))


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


def submanifold_map(cells: CoordinateSet, size: Axes, dilation: Axes, layout: str) -> torch.Tensor:
    """What `layer_map` gives for a centred window of stride 1, which most layers have, sooner."""
    cells.guard.check(values=True)
    key = "submanifold", size, dilation, layout
    if key in cells.cache:
        return cells.cache[key]
    window = centred_window(size, (1,) * len(size), dilation)
    _, kernel_map = layer_map("", (cells,), window, layout)
    if not torch.compiler.is_compiling():
        cells.cache[key] = kernel_map
    return kernel_map


def _identity(cells: CoordinateSet) -> torch.Tensor:
    rows = torch.arange(len(cells), dtype=torch.int32, device=cells.coordinates.device)[None]
    register_map(rows, MapState(cells.guard))
    return rows


def identity_map(cells: CoordinateSet) -> torch.Tensor:
    """The map of one tap that joins each row to itself."""
    return cells.cached("identity", _identity, cells)
