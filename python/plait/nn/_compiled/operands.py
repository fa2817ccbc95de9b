"""The tensors that a graph reads besides its input: parameters, buffers, and what a model computes
from those alone, such as a transposed weight. That computation is repeated at each call, under
autograd, so an operand is never stale."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from plait.nn._compiled.graph import Graph

_VIEWS = {"t", "transpose", "permute", "flatten", "reshape", "view", "unsqueeze", "squeeze"}

Layout = tuple[int, tuple[int, ...]]
"""An operand's place, and its strides among the packed values of the tensor that stands for it."""


class _Slot(NamedTuple):
    """Stands for the tensor of this number among a step's arguments."""

    number: int


class _Step(NamedTuple):
    function: Callable[..., Any]
    args: Any
    kwargs: Any
    inputs: list[int]
    outputs: list[int]
    has_gradient: bool
    constants: tuple[Any, ...] | None
    """If only the first argument holds a tensor, and is that tensor, the others. Most steps are
    such views of a weight, and need no search of their arguments."""


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    """The tensors in nested tuples, lists and dicts."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (tuple, list, dict)):
        for part in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(part)


def replaced(value: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    """Nested tuples, lists and dicts, with each object of one kind replaced."""
    if isinstance(value, kind):
        return replace(value)
    if type(value) in (tuple, list):
        return type(value)([replaced(part, kind, replace) for part in value])
    if type(value) is dict:
        return {key: replaced(part, kind, replace) for key, part in value.items()}
    return value


class Recipe(NamedTuple):
    """How to get a graph's operands."""

    leaves: list[torch.Tensor | None]
    """For each slot the model's own tensor, or None if it is computed or not needed."""
    steps: list[_Step]
    slots: list[int]
    """The slot of each operand."""

    def operands(self, leaves: list[Any] | None = None) -> list[torch.Tensor]:
        """Computes the operands, from the model's tensors or from others in their place."""
        tensors: list[Any] = list(self.leaves if leaves is None else leaves)

        def look_up(slot: _Slot) -> Any:
            return tensors[slot.number]

        for step in self.steps:
            if step.constants is not None:
                result = step.function(tensors[step.inputs[0]], *step.constants, **step.kwargs)
                tensors[step.outputs[0]] = result if step.has_gradient else result.detach()
                continue
            args, kwargs = (replaced(part, _Slot, look_up) for part in (step.args, step.kwargs))
            results = tensors_in(step.function(*args, **kwargs))
            for slot, result in zip(step.outputs, results, strict=True):
                tensors[slot] = result if step.has_gradient else result.detach()
        return [tensors[slot] for slot in self.slots]


class Operands:
    """Records operations on real tensors, and numbers those tensors that the graph reads."""

    def __init__(self, graph: Graph) -> None:
        self.is_grad_enabled = True
        """Whether gradients are on around the model, so that a `no_grad` within it matters."""
        self._graph = graph
        self._tensors: list[torch.Tensor] = []  # which keeps their ids apart
        self._slots: dict[int, int] = {}
        self._steps: list[_Step] = []
        self._numbers: dict[int, int] = {}

    def _stops_gradients(self) -> bool:
        return self.is_grad_enabled and not torch.is_grad_enabled()

    def _new_slot(self, tensor: torch.Tensor) -> int:
        self._slots[id(tensor)] = len(self._tensors)
        self._tensors.append(tensor)
        return self._slots[id(tensor)]

    def _slot(self, tensor: torch.Tensor) -> _Slot:
        known = self._slots.get(id(tensor))
        return _Slot(self._new_slot(tensor) if known is None else known)

    def apply(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Calls a function of real tensors, and records it if it gives any."""
        result = function(*args, **kwargs)
        inputs = [self._slot(tensor).number for tensor in tensors_in((args, kwargs))]
        if isinstance(result, torch.Tensor) and self._slots.get(id(result)) in inputs:
            return result  # as from `contiguous` or `to`, when they have nothing to do
        args, kwargs = (replaced(part, torch.Tensor, self._slot) for part in (args, kwargs))
        is_unary = len(inputs) == 1 and bool(args) and isinstance(args[0], _Slot)
        constants = args[1:] if is_unary and isinstance(result, torch.Tensor) else None
        step = _Step(function, args, kwargs, inputs, [], not self._stops_gradients(), constants)
        step.outputs.extend(self._new_slot(tensor) for tensor in tensors_in(result))
        self._steps.append(step)
        return result

    def number(self, tensor: torch.Tensor | None) -> int | None:
        """The operand that is this tensor."""
        if tensor is None:
            return None
        if tensor.ndim == 1:
            tensor = self.apply(torch.Tensor.contiguous, tensor)
        if tensor.requires_grad and self._stops_gradients():
            tensor = self.apply(torch.Tensor.detach, tensor)
        slot = self._slot(tensor).number
        if slot not in self._numbers:
            is_count = not tensor.is_floating_point()
            shape = tuple(tensor.shape) or None
            self._numbers[slot] = self._graph.add("operand", shape=shape, count=is_count or None)
        return self._numbers[slot]

    def recipe(self) -> Recipe:
        """Leaves out the steps and tensors that no operand needs."""
        return self._recipe_for(list(self._numbers))

    def direct_recipe(self) -> tuple[Recipe, list[Layout]]:
        """The same for the engine itself. Where an operand only rearranges a tensor, it gives that
        tensor, which saves each call the views and their nodes in autograd's graph."""
        made_by = {slot: step for step in self._steps for slot in step.outputs}
        slots, layouts = list(self._numbers), []
        for place, slot in enumerate(slots):
            source, view = slot, self._tensors[slot]
            while (step := made_by.get(source)) is not None and _is_view(step):
                source = step.inputs[0]
            if source != slot and _rearranges(view, self._tensors[source]):
                slots[place] = source
                layouts.append((place, tuple(view.stride())))
        return self._recipe_for(slots), layouts

    def _recipe_for(self, slots: list[int]) -> Recipe:
        needed, computed, steps = set(slots), set(), []
        for step in reversed(self._steps):
            if needed.intersection(step.outputs):
                needed.update(step.inputs)
                computed.update(step.outputs)
                steps.append(step)
        own = needed - computed
        leaves = [tensor if slot in own else None for slot, tensor in enumerate(self._tensors)]
        return Recipe(leaves, steps[::-1], slots)


def _is_view(step: _Step) -> bool:
    is_unary = step.constants is not None and step.has_gradient
    return is_unary and getattr(step.function, "__name__", "") in _VIEWS


def _rearranges(view: torch.Tensor, tensor: torch.Tensor) -> bool:
    """Whether a view holds all values of a packed tensor, in an order that the engine can give its
    gradient: any for a convolution's weights, and otherwise their own."""
    return bool(
        tensor.is_contiguous()
        and torch._C._is_alias_of(view, tensor)
        and view.storage_offset() == tensor.storage_offset()
        and (view.dtype, view.numel()) == (tensor.dtype, tensor.numel())
        and (view.ndim == 3 or view.is_contiguous())
    )
