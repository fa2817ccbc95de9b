"""The state of one recording: its graph, its symbols, and the nodes of Plait's own layers."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from plait.nn._arguments import Axes
from plait.nn._compiled.graph import ROW_PER_CLOUD, Graph, Unsupported, Value
from plait.nn._compiled.operands import Operands, replaced
from plait.nn._compiled.symbolic_points import PointRecorder
from plait.nn._compiled.symbolic_sets import (
    SAMPLE_ROWS,
    Indices,
    RowCount,
    SymbolicMap,
    SymbolicSet,
)
from plait.nn._symbol import Symbol


class Grid(tuple[int]):
    """What the symbol of a dense result stands for: its node."""


class Recorder:
    """Writes down what a model does with symbols. Plait's layers reach it through those."""

    input_set: SymbolicSet

    def __init__(
        self, model: torch.nn.Module, device: torch.device, is_batch: bool, batch_size: int
    ) -> None:
        self.graph = Graph()
        self.operands = Operands(self.graph)
        self.points = PointRecorder(self)
        self.device, self.is_batch, self.batch_size = device, is_batch, batch_size
        self.levels: dict[Any, int] = {}
        self.sets: list[SymbolicSet] = []
        """Every set that was made, since a set knows its parent only weakly."""
        self.used_batch_size = self.has_dropout = False
        self.refused: ValueError | None = None
        """The first refusal, which stands even if the model catches it."""
        self._names = {id(module): name for name, module in model.named_modules()}
        self.falls_back = False
        """Whether the running batch norm is one of `sparse_norm`."""

    def refusal(self, reason: str) -> ValueError:
        """The error for what the running module does."""
        frame: Any = sys._getframe()
        while frame is not None and id(frame.f_locals.get("self")) not in self._names:
            frame = frame.f_back
        module = None if frame is None else frame.f_locals["self"]
        error = cannot_compile(self._names.get(id(module), ""), module, reason)
        self.refused = self.refused or error
        return error

    def read_batch_size(self) -> int:
        self.used_batch_size = True
        return self.batch_size

    def sample_sizes(self, symbol: Symbol, shape: Any) -> Any:
        own = self.row_count(symbol)
        return replaced(shape, RowCount, lambda count: count == own and symbol.sample.shape[0])

    # Symbols and their values

    def symbol(self, value: Value) -> Symbol:
        rows = 1 if value.level == ROW_PER_CLOUD and not self.is_batch else SAMPLE_ROWS
        sample = torch.ones(rows, value.channels, dtype=value.dtype, device=self.device)
        return Symbol(self, sample, self.in_grad_mode(value))

    def in_grad_mode(self, value: Value) -> Value:
        return value if torch.is_grad_enabled() else value._replace(detached=True)

    def value_of(self, symbol: Any, level: int | None = None) -> Value:
        """The features that a symbol stands for, which must lie on `level` if that is given."""
        if not isinstance(symbol, Symbol) or symbol.recorder is not self:
            raise Unsupported("uses features that do not come from its input")
        value: object = symbol.value
        if value is None:
            raise Unsupported("uses features that were changed in place through another view")
        if not isinstance(value, Value):
            what = "a dense grid" if isinstance(value, Grid) else "coordinates"
            raise Unsupported(f"computes with {what}")
        if level not in (None, value.level):
            raise Unsupported("puts features on other rows than their own")
        if value.detached and torch.is_grad_enabled():
            stopped: Value = self.graph.after(value, "detach", once=True)
            return stopped
        return value

    def row_count(self, symbol: Symbol) -> RowCount:
        value = symbol.value
        if isinstance(value, Indices):
            return RowCount(
                self, value if value.part == "boundaries" else value.coordinate_set.number
            )
        return RowCount(self, self.value_of(symbol).level)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Suspends the mode, and words the refusals."""
        try:
            with torch._C.DisableTorchFunction():
                if not torch._C._is_fwd_grad_enabled():
                    raise Unsupported("uses an autograd.Function of its own, or inference_mode")
                yield
        except Unsupported as reason:
            raise self.refusal(str(reason)) from None

    # Plait's operations

    def conv_node(
        self,
        x: Value,
        weights: torch.Tensor,
        kernel_map: SymbolicMap | None,
        bias: torch.Tensor | None,
        groups: int,
        dtype: torch.dtype,
    ) -> Value:
        if isinstance(weights, Symbol) or isinstance(bias, Symbol):
            raise Unsupported("uses features as a layer's weights")
        node = self.graph.add(
            "conv",
            in_=self.graph.cast(x, dtype),
            map=kernel_map and kernel_map.number,
            channels=weights.shape[2],
            groups=groups if groups > 1 else None,
            weight=self.operands.number(weights),
            bias=self.operands.number(bias),
        )
        return Value(node, kernel_map.targets if kernel_map else x.level, weights.shape[2], dtype)

    def convolve(self, x: Symbol, weights: Any, kernel_map: Any, *options: Any) -> Symbol:
        with self.recording():
            value = self.value_of(x, kernel_map and kernel_map.sources)
            return self.symbol(self.conv_node(value, weights, kernel_map, *options))

    def pool_windows(self, x: Symbol, kernel_map: SymbolicMap, reduce: str) -> Symbol:
        with self.recording():
            value = self.value_of(x, kernel_map.sources)
            pooled = self.graph.after(value, "pool", map=kernel_map.number, reduce=reduce)
            return self.symbol(pooled._replace(level=kernel_map.targets))

    def pool_clouds(self, x: Symbol, cells: SymbolicSet, reduce: str) -> Symbol:
        with self.recording():
            pooled = self.graph.after(self.value_of(x, cells.number), "global_pool", reduce=reduce)
            return self.symbol(pooled._replace(level=ROW_PER_CLOUD))

    def instance_norm(
        self, x: Symbol, cells: SymbolicSet, weight: Any, bias: Any, eps: float
    ) -> Symbol:
        with self.recording():
            if isinstance(weight, Symbol) or isinstance(bias, Symbol):
                raise Unsupported("uses features as a layer's weights")
            value, number = self.value_of(x, cells.number), self.operands.number
            fields = {"weight": number(weight), "bias": number(bias), "epsilon": float(eps)}
            return self.symbol(self.graph.after(value, "instance_norm", **fields))

    def broadcast(self, rows: Symbol, cells: SymbolicSet) -> Symbol:
        with self.recording():
            return self.symbol(
                self.graph.broadcast(self.value_of(rows, ROW_PER_CLOUD), cells.number)
            )

    def dense(self, x: Symbol, cells: SymbolicSet, shape: Axes | None, **grid: Any) -> Symbol:
        with self.recording():
            value = self.value_of(x, cells.number)
            if not torch.is_grad_enabled():
                value = self.graph.after(value, "detach")
            node = self.graph.add("dense", in_=value, shape=shape, **grid)
            sample = x.sample.new_empty([1] * (2 + len(cells.stride)))
            return Symbol(self, sample, Grid([node]))

    def sparse_norm(self, forward: Callable[[Symbol], Symbol], x: Symbol) -> Symbol:
        """Runs a batch norm that turns to its running statistics for fewer than two rows."""
        self.falls_back = True
        try:
            return forward(x)
        finally:
            self.falls_back = False


def cannot_compile(name: str, module: Any, reason: str) -> ValueError:
    """The error for a model that the engine cannot run, because of what `module` does."""
    kind = "" if module is None else f" ({type(module).__name__})"
    where = f"the module {name!r}" if name else "the model"
    return ValueError(
        f"compile: {where}{kind} {reason}. That cannot be compiled, but a part of the model can "
        "be: give plait.nn.compile the submodules around it."
    )
