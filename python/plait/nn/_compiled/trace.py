"""Runs a model once on symbols. The result is its graph, and the way to rebuild what it returns."""

import pickle
import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from plait import _core
from plait.nn._compiled.graph import ROW_PER_CLOUD, Unsupported, Value
from plait.nn._compiled.guards import Snapshot, hooked_module
from plait.nn._compiled.recorder import Grid, Recorder, cannot_compile
from plait.nn._compiled.symbolic_sets import Indices, SymbolicSet, form_of
from plait.nn._compiled.torch_mode import RecordingMode
from plait.nn._container import Container
from plait.nn._coordinate_set import CoordinateSet, index_work
from plait.nn._symbol import Symbol

_PARTS: dict[str, Callable[[Any], Any]] = {
    "coordinates": lambda cells: cells.hand_out() or cells.public_coordinates,
    "boundaries": lambda cells: cells.hand_out() or cells.public_boundaries,
    "indices": CoordinateSet.indices,
    "clouds": lambda cells: cells.clouds().clone(),
}


class Result(NamedTuple):
    """One of a graph's results among what the model returns."""

    number: int
    is_vector: bool = False
    """Whether it is the one row of an unbatched pool, without that axis."""
    sparse: Any = None
    """The symbolic sparse tensor whose features it is, if any."""


def _random_state() -> Any:
    return random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002


class Input(NamedTuple):
    """What a model is traced for. The tensor and its sets may be real or symbolic."""

    tensor: Container
    sets: Sequence[CoordinateSet]
    batch_size: int
    channels: int
    dtype: torch.dtype
    device: torch.device
    is_grad_enabled: bool


class Trace:
    """A model's graph, for one state of the model and one form of input."""

    def __init__(self, model: torch.nn.Module, given: Input) -> None:
        if hooked := hooked_module(model):
            raise cannot_compile(*hooked, "has a hook")
        self.snapshot = Snapshot(model)
        self.given = [0]
        """The place among the input's sets of each level that the engine is given."""
        self._results: dict[int, int] = {}
        self._symbols: dict[int, Result] = {}
        self.exports: list[SymbolicSet] = []
        form = form_of(given.sets[0])
        recorder = Recorder(model, given.device, form.is_batch, given.batch_size)
        duplicates = None if form.distinct else True
        recorder.graph.add("input", axes=len(form.stride), shape=form.shape, duplicates=duplicates)
        recorder.operands.is_grad_enabled = given.is_grad_enabled
        with torch.inference_mode(False), torch.set_grad_enabled(given.is_grad_enabled):
            argument = self._symbolic_input(recorder, given)
            returned = self._run(model, argument, recorder)
            leaves, self.structure = tree_flatten(returned, lambda y: isinstance(y, Container))
            try:
                self.leaves = [self._leaf(recorder, leaf) for leaf in leaves]
                """What the model returns: each a Result, an Indices, or a plain value."""
                if not self._results:
                    raise Unsupported("returns no features")
            except Unsupported as reason:
                raise cannot_compile("", model, str(reason)) from None
        self.batch_size = recorder.batch_size if recorder.used_batch_size else None
        """The only number of clouds that the trace is right for, if there is one."""
        self.text = "\n".join(recorder.graph.lines)
        self.program = _core.Program(self.text)
        self.recipe = recorder.operands.recipe()
        direct, self.layouts = recorder.operands.direct_recipe()
        self.direct_operands = direct.operands if direct.steps else direct.operands().copy
        """Gives the operands as the engine takes them. Most models compute none."""
        self.has_dropout = recorder.has_dropout
        self.is_pure = not self.has_dropout and " training=1" not in self.text
        """Whether a run has no effect but its results."""

    def _symbolic_input(self, recorder: Recorder, given: Input) -> Any:
        def declare(place: int) -> int:
            if place == 0:
                return 0
            self.given.append(place)
            return recorder.graph.add("given")

        self._inputs = [
            SymbolicSet(recorder, form_of(real), partial(declare, place))
            for place, real in enumerate(given.sets)
        ]
        recorder.input_set = self._inputs[0]
        symbolic = dict(zip(map(id, given.sets), self._inputs, strict=True))
        for real in given.sets:
            symbolic[id(real)].set_parent(symbolic.get(id(real.parent)))
        node = recorder.graph.add("features", channels=given.channels, dtype=given.dtype)
        features = recorder.symbol(Value(node, 0, given.channels, given.dtype))
        with RecordingMode(recorder):
            argument, example = (
                given.tensor._replaced(part, lambda real: symbolic[id(real)])
                for part in (features, None)
            )
        self.input = given._replace(tensor=example, sets=self._inputs)
        """The same input without its data, from which the model can be traced again."""
        return argument

    def _run(self, model: torch.nn.Module, argument: Any, recorder: Recorder) -> Any:
        state = _random_state()
        try:
            with torch.random.fork_rng(devices=[]), RecordingMode(recorder) as mode:
                returned = model(argument)
                mode.expect_finished()
        except Exception as error:
            if recorder.refused in (None, error):
                raise
        finally:
            changed = list(self.snapshot.restore())
        if recorder.refused is not None:
            raise recorder.refused
        if changed:
            raise cannot_compile(*changed[0], "changes its own attributes when it runs")
        if _random_state() != state:
            raise cannot_compile("", model, "draws random numbers from Python or NumPy")
        return returned

    def _leaf(self, recorder: Recorder, leaf: Any) -> Any:
        if isinstance(leaf, Container):
            with RecordingMode(recorder):
                features, sets = leaf._parts()
            for symbolic in sets:
                self._export(recorder, symbolic)
            level = ROW_PER_CLOUD if leaf._is_pooled() else sets[0].number  # type: ignore[attr-defined]
            return self._result(recorder, features, level)._replace(sparse=leaf)
        if isinstance(leaf, Symbol) and isinstance(leaf.value, Indices):
            self._export(recorder, leaf.value.coordinate_set)
            return leaf.value
        if isinstance(leaf, torch.Tensor):
            return self._result(recorder, leaf)
        if leaf is None or isinstance(leaf, (int, float, str)):
            return leaf
        raise Unsupported(f"returns a {type(leaf).__name__}")

    def _result(self, recorder: Recorder, symbol: Any, level: int | None = None) -> Result:
        if id(symbol) in self._symbols:
            return self._symbols[id(symbol)]
        if isinstance(getattr(symbol, "value", None), Grid):
            (node,) = symbol.value
        else:
            value = recorder.value_of(symbol, level)
            if value.node in self._results:  # two tensors, as after `clone`, stay two
                value = recorder.graph.slice(value, 0, value.channels, value.dtype, once=False)
            node = value.node
        self._results[node] = recorder.graph.add("result", node=node)
        result = self._symbols[id(symbol)] = Result(self._results[node], symbol.sample.ndim == 1)
        return result

    def _export(self, recorder: Recorder, symbolic: Any) -> None:
        if not isinstance(symbolic, SymbolicSet) or symbolic.recorder is not recorder:
            raise Unsupported("returns coordinates that do not come from its input")
        if any(symbolic is known for known in self._inputs):
            return
        if symbolic.parent is not None:
            self._export(recorder, symbolic.parent)
        if all(symbolic.number != known.number for known in self.exports):
            recorder.graph.add("export", level=symbolic.number)
            self.exports.append(symbolic)

    def returned(
        self, results: Sequence[torch.Tensor], levels: Any, sets: Sequence[CoordinateSet]
    ) -> Any:
        """What the model would return, from the engine's outputs and the input's sets."""
        made = _real_sets(self._inputs, sets, self.exports, levels) if levels else {}

        def real(symbolic: Any) -> CoordinateSet:
            return _look_up(symbolic, self._inputs, sets, made)

        def rebuilt(leaf: Any) -> Any:
            if isinstance(leaf, Result):
                tensor = results[leaf.number]
                if leaf.sparse is not None:
                    return leaf.sparse._replaced(tensor, real)
                return tensor[0] if leaf.is_vector else tensor
            return (
                _PARTS[leaf.part](real(leaf.coordinate_set)) if isinstance(leaf, Indices) else leaf
            )

        if self.structure.is_leaf():
            return rebuilt(self.leaves[0])
        return tree_unflatten([rebuilt(leaf) for leaf in self.leaves], self.structure)


def _look_up(
    symbolic: SymbolicSet,
    inputs: Sequence[SymbolicSet],
    sets: Sequence[CoordinateSet],
    made: dict[int, CoordinateSet],
) -> CoordinateSet:
    for known, real in zip(inputs, sets, strict=True):
        if symbolic is known:
            return real
    return made[symbolic.number]


@index_work
def _real_sets(
    inputs: Sequence[SymbolicSet],
    sets: Sequence[CoordinateSet],
    exports: Sequence[SymbolicSet],
    levels: Any,
) -> dict[int, CoordinateSet]:
    made: dict[int, CoordinateSet] = {}
    for symbolic, (cells, boundaries), public in zip(
        exports, levels[::2], levels[1::2], strict=True
    ):
        parent: Any = symbolic.parent
        made[symbolic.number] = CoordinateSet(
            cells,
            boundaries,
            symbolic.stride,
            symbolic.shape,
            parent=None if parent is None else _look_up(parent, inputs, sets, made),
            public=public,
        )
    return made
