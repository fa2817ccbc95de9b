"""Records a model on behalf of PyTorch's tracers, and describes the recording in plain values."""

import itertools
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes

from plait.nn._arguments import Axes, expect_floating
from plait.nn._compiled.autograd import NAME
from plait.nn._compiled.custom_op import RawLevel, levels_text, network, parsed
from plait.nn._compiled.symbolic_sets import Indices
from plait.nn._compiled.torch_mode import RecordingMode
from plait.nn._compiled.trace import Input, Result, Trace
from plait.nn._container import place_of
from plait.nn._coordinate_set import CoordinateSet
from plait.nn._one_graph import is_exporting, refuse

Path = tuple[tuple[str, ...], str, Any]
"""Where a model holds a tensor: the submodules' names, the attribute, and any key within that."""

_CALLS: weakref.WeakValueDictionary[int, "Call"] = weakref.WeakValueDictionary()
_NUMBERS = itertools.count()


class Outline(NamedTuple):
    """A sparse tensor without its tensors."""

    kind: Any
    settings: dict[str, Any]
    sets: Sequence[tuple[Any, ...]]
    """For each set the fields of its RawLevel, its stride, its type, and its parent's place."""
    channels: int
    dtype: torch.dtype
    device: torch.device


class Plan(NamedTuple):
    """What a traced call needs, in literals. Sets are numbered: the input's, then the made ones."""

    call: int
    paths: tuple[Path, ...]
    given: tuple[int, ...]
    made: tuple[tuple[Axes, Axes | None, int | None], ...]
    """Each made set's stride, shape and parent."""
    results: int
    leaves: tuple[tuple[Any, ...], ...]
    """What the model returns: ("sparse", result, sets), ("features", result), ("vector", result),
    ("value", value), or a part of a set and that set."""


class Call:
    """A trace as a call of the operator."""

    def __init__(self, trace: Trace, levels: Sequence[RawLevel]) -> None:
        self.trace, self.levels = trace, levels_text([levels[place] for place in trace.given])
        self.has_backward = not is_exporting()  # it would run for inference too, and slowly
        self.structure = trace.structure
        self.sparse: dict[int, tuple[Any, Any]] = {}
        """For each leaf that is a sparse tensor, its class and settings."""
        self.number = next(_NUMBERS)
        _CALLS[self.number] = self


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def run_call(
    number: int, features: torch.Tensor, rows: list[torch.Tensor], own: list[torch.Tensor]
) -> list[torch.Tensor]:
    """Computes the operands from the model's `own` tensors, and gives results and made levels."""
    call, supply = _CALLS[number], iter(own)
    text, recipe = call.trace.text, call.trace.recipe
    operands = recipe.operands([None if leaf is None else next(supply) for leaf in recipe.leaves])
    flags = [tensor.requires_grad for tensor in (features, *operands)]
    learns = call.has_backward and torch.is_grad_enabled() and any(flags)
    wanted = "".join(str(int(flag)) for flag in flags) if learns else ""
    seed = torch.randint(2**62, (), device="cpu") if call.trace.has_dropout else None
    *outputs, _ = network(text, call.levels, features, list(rows), operands, seed, wanted)
    for place in reversed(parsed(text).signature.updated):
        operands[place].copy_(outputs.pop())
    return list(outputs)


def _example(outline: Outline, clouds: int, is_grad_enabled: bool) -> Input:
    """A tensor of that outline, with no rows."""
    sets = []
    for form, _, shape, duplicates, stride, dtype, _ in outline.sets:
        boundaries = None if form == "cloud" else torch.zeros(clouds + 1, dtype=torch.int32)
        cells = torch.empty(0, len(stride), dtype=dtype)
        sets.append(CoordinateSet(cells, boundaries, stride, shape, distinct=duplicates != "last"))
    for cells, (*_, parent) in zip(sets, outline.sets, strict=True):
        cells.set_parent(None if parent is None else sets[parent])
    tensor = outline.kind._assembled(None, sets, outline.settings)
    form = outline.channels, outline.dtype, outline.device
    return Input(tensor, sets, clouds, *form, is_grad_enabled)


def _held(module: torch.nn.Module, names: tuple[str, ...] = ()) -> Iterator[tuple[Any, Path]]:
    for name, value in vars(module).items():
        if name == "_modules":
            for key, child in value.items():
                yield from () if child is None else _held(child, (*names, key))
        elif name in ("_parameters", "_buffers"):
            yield from ((tensor, (names, key, None)) for key, tensor in value.items())
        elif isinstance(value, (dict, list, tuple)):
            members = value.items() if isinstance(value, dict) else enumerate(value)
            yield from ((member, (names, name, key)) for key, member in members)
        else:
            yield value, (names, name, None)


def _paths(model: torch.nn.Module, trace: Trace) -> tuple[Path, ...]:
    paths = {id(value): path for value, path in _held(model)}
    own = [id(tensor) for tensor in trace.recipe.leaves if tensor is not None]
    if not paths.keys() >= set(own):
        refuse(f"{NAME}: a tensor that none of its modules holds", "register it as a buffer")
    return tuple(paths[key] for key in own)


def _described(model: torch.nn.Module, call: Call) -> Plan:
    trace = call.trace
    inputs: Any = trace.input.sets
    exports = [symbolic.number for symbolic in trace.exports]

    def place(symbolic: Any) -> Any:
        known = place_of(symbolic, inputs)
        if symbolic is None or known is not None:
            return known
        return len(inputs) + exports.index(symbolic.number)

    def described(number: int, leaf: Any) -> tuple[Any, ...]:
        if isinstance(leaf, Indices):
            return leaf.part, place(leaf.coordinate_set)
        if not isinstance(leaf, Result):
            return "value", leaf
        if leaf.sparse is None:
            return "vector" if leaf.is_vector else "features", leaf.number
        with RecordingMode(inputs[0].recorder):
            call.sparse[number] = type(leaf.sparse), leaf.sparse._settings()
            return "sparse", leaf.number, tuple(map(place, leaf.sparse._parts()[1]))

    return Plan(
        call=call.number,
        paths=_paths(model, trace),
        given=tuple(trace.given),
        made=tuple((made.stride, made.shape, place(made.parent)) for made in trace.exports),
        results=len(parsed(trace.text).signature.results),
        leaves=tuple(itertools.starmap(described, enumerate(trace.leaves))),
    )


def record(
    model: torch.nn.Module, outline: Outline, clouds: int | None
) -> tuple[Call, Plan] | None:
    """Records the model. Without `clouds`, it gives None if the model needs their number."""
    expect_floating(NAME, "features", outline.dtype)
    kind = outline.device.type
    autocast = torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind)
    is_grad_enabled = torch.is_grad_enabled()

    def trace_model() -> Trace:
        with torch.autocast(kind, *autocast):
            return Trace(model, _example(outline, 2 if clouds is None else clouds, is_grad_enabled))

    # A new thread is free of PyTorch's tracers and modes, but for torch.export's global ones.
    with _disable_current_modes(), ThreadPoolExecutor(1) as thread:
        recording = thread.submit(trace_model)
        if clouds is None and (recording.exception() or recording.result().batch_size is not None):
            return None
        trace = recording.result()
        call = Call(trace, [RawLevel(*fields[:4]) for fields in outline.sets])
        return call, thread.submit(_described, model, call).result()
