"""What is known of a kernel map. Its storage carries that, since operators take only tensors."""

import weakref

import torch

from plait import _conv, _core
from plait.nn._coordinate_set import VersionGuard


class MapState:
    """The guard of a map's sources, its plan once made, and the plan of the same hits reversed.

    With the reverse plan, the features' gradient is a convolution, and the map needs no inverting.
    """

    def __init__(self, guard: VersionGuard, is_mirrored: bool = False) -> None:
        """A map is mirrored if it is its own reverse, with the taps in the opposite order."""
        self.guard, self.is_mirrored = guard, is_mirrored
        self.plan: _conv.ConvPlan | None = None
        self.reverse: _core.ConvPlan | None = None
        self._twin: weakref.ref[MapState] | None = None

    def pair_with(self, twin: "MapState") -> None:
        """Notes that the other map has each hit of this one reversed, under the same tap."""
        self._twin, twin._twin = weakref.ref(twin), weakref.ref(self)

    def native_plan(self, kernel_map: torch.Tensor, num_sources: int) -> _core.ConvPlan:
        if self.plan is None:
            self.plan = _conv.ConvPlan(kernel_map, num_sources, validate=False)
            twin = None if self._twin is None else self._twin()
            if self.is_mirrored:
                self.reverse = self.plan._plan
            elif twin is not None and twin.plan is not None:
                self.reverse, twin.reverse = twin.plan._plan, self.plan._plan
        return self.plan._plan


def register_map(kernel_map: torch.Tensor, state: MapState) -> None:
    """Marks a map that will never change, so that its plan is made once and not checked."""
    kernel_map.untyped_storage()._plait = state


def plans_of(
    kernel_map: torch.Tensor, num_sources: int, check: bool
) -> tuple[_core.ConvPlan, _core.ConvPlan | None]:
    """A map's plan, and its reverse if known. `check` refuses coordinates that were changed."""
    state: MapState | None = getattr(kernel_map.untyped_storage(), "_plait", None)
    if state is None:  # a copy, as when saved tensors are offloaded
        return _conv.ConvPlan(kernel_map, num_sources)._plan, None
    if check:
        state.guard.check()
    return state.native_plan(kernel_map, num_sources), state.reverse
