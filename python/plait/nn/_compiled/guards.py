"""Tells whether a trace still describes a model and its input."""

import operator
from collections.abc import Hashable, Iterator
from typing import Any

import torch

from plait import _core
from plait.nn._compiled.symbolic_sets import form_of
from plait.nn._hooks import GLOBAL_HOOKS, has_hook

_IDLE = {
    *("_state_dict_hooks", "_state_dict_pre_hooks"),
    *("_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"),
    *("_forward_hooks_with_kwargs", "_forward_pre_hooks_with_kwargs"),
    "_forward_hooks_always_called",
}
"""A module's dicts that no call depends on, or that change only together with its hooks."""


def hooked_module(model: torch.nn.Module) -> tuple[str, torch.nn.Module] | None:
    """The first module whose calls run a hook, with its name."""
    for name, module in model.named_modules():
        if has_hook(module):
            return name, module
    return None


class Snapshot:
    """The attributes of a model's modules, and the members of those that are lists or dicts.

    They are compared by identity. So `train()`, a new momentum, a replaced layer or a new hook is
    noticed, while new values within a parameter, which a trace does not hold, are not.
    """

    def __init__(self, model: torch.nn.Module) -> None:
        self._owners: list[tuple[str, Any, Any, Any]] = []
        for name, module in model.named_modules():
            for held in (vars(module), *vars(module).values()):
                if isinstance(held, (dict, list)):
                    self._owners.append((name, module, held, held.copy()))
        idle = {id(vars(module).get(name)) for module in model.modules() for name in _IDLE}
        self._containers = [held for _, _, held, _ in self._owners if id(held) not in idle]
        self._containers += GLOBAL_HOOKS
        self._seen = [member for held in self._containers for member in (*_members(held), held)]

    def holds(self) -> bool:
        return _core.holds_same(self._containers, self._seen)

    def restore(self) -> Iterator[tuple[str, torch.nn.Module]]:
        """Undoes the changes, and gives each module that had one, with its name."""
        for name, module, held, copy in self._owners:
            if len(held) != len(copy) or not all(map(operator.is_, _members(held), _members(copy))):
                held.clear()
                held.update(copy) if isinstance(held, dict) else held.extend(copy)
                yield name, module


def _members(container: dict[Any, Any] | list[Any]) -> Any:
    return container.values() if isinstance(container, dict) else container


class _Identity:
    """Any object as a key, which keeps it alive."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def _frozen(value: Any) -> Hashable:
    if value is None or isinstance(value, (int, float, str)):
        return value
    if isinstance(value, (list, tuple)):
        return tuple(map(_frozen, value))
    if isinstance(value, dict):
        return tuple((key, _frozen(member)) for key, member in value.items())
    return _Identity(value)


def input_key(x: Any, features: torch.Tensor, sets: Any) -> tuple[Any, ...]:
    """All that a model's operations may depend on, of its input and of PyTorch's state."""
    kind = features.device.type
    distributed = torch.distributed
    return (
        type(x),
        features.dtype,
        features.device,
        features.shape[1],
        torch.is_grad_enabled(),
        torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind),
        distributed.is_available() and distributed.is_initialized(),  # SyncBatchNorm looks
        tuple(map(form_of, sets)),
        _frozen(x._settings()),
    )
