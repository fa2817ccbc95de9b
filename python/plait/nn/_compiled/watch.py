"""Makes torch.compile compile again whenever a compiled model would be recorded again.

Dynamo guards only what it traces, and it does not trace the model. So the graph gets one guard of
ours, which compares a number that stands for the state of all the model's modules.
"""

import itertools
import weakref
from typing import Any, NamedTuple

import torch
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import AttrSource

from plait.nn._compiled.autograd import NAME
from plait.nn._compiled.guards import Snapshot
from plait.nn._compiled.plan import Call, Outline, record
from plait.nn._one_graph import refuse

_MAX_STATES = 32
_WATCHES: weakref.WeakValueDictionary[str, "Watch"] = weakref.WeakValueDictionary()
_NUMBERS = itertools.count()


class _State(NamedTuple):
    number: int
    snapshot: Snapshot
    calls: list[str]


class Watch:
    """The states in which a model has been compiled by torch.compile.

    Each call is an attribute, for as long as a graph that holds it can run. Dynamo would not see a
    new member of a dict that it has read before.
    """

    def __init__(self, model: torch.nn.Module) -> None:
        self.model, self.key = model, f"model {next(_NUMBERS)}"
        self._states: list[_State] = []  # the latest first
        _WATCHES[self.key] = self

    def _find(self) -> _State | None:
        return next((state for state in self._states if state.snapshot.holds()), None)

    @property
    def state(self) -> tuple[int, bool]:
        """What the guard compares. SyncBatchNorm looks whether there are other processes."""
        state, distributed = self._find(), torch.distributed
        is_distributed = distributed.is_available() and distributed.is_initialized()
        return -1 if state is None else state.number, is_distributed

    def keep(self, call: Call) -> str:
        """Returns the call's attribute."""
        name = f"call_{call.number}"
        setattr(self, name, call)
        state = self._find()
        if state is None:
            state = _State(next(_NUMBERS), Snapshot(self.model), [])
            self._states.insert(0, state)
        state.calls.append(name)
        if len(self._states) > _MAX_STATES:
            for old in self._states.pop().calls:
                delattr(self, old)
        return name


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def plan_for(key: str, outline: tuple[Any, ...], clouds: int | None) -> Any:
    """Records the model of the watch with this key, outside the tracer.

    Returns:
        The call's attribute and the plan's fields, or None as `record` does.
    """
    watch = _WATCHES[key]
    recorded = record(watch.model, Outline(*outline), clouds)
    return None if recorded is None else (watch.keep(recorded[0]), *recorded[1])


def guard_model(context: Any) -> None:
    """Guards the traced function's local variable `watch`. Dynamo's `comptime` calls it."""
    variable = context.get_local("watch")._i_will_not_complain_if_bc_breaks_VariableTracker()
    install_guard(AttrSource(variable.source, "state").make_guard(GuardBuilder.EQUALS_MATCH))
    # Dynamo makes a traced function's changes only after the graph has run.
    effects = context._i_will_not_complain_if_bc_breaks_InstructionTranslator().output.side_effects
    for module in variable.realize().value.model.modules():
        for held in (module, vars(module), *vars(module).values()):
            if held in effects and effects.is_modified(effects[held]):
                refuse(
                    f"{NAME}: a model that the traced function has changed",
                    "set its mode, attributes and parameters before the call",
                )
