"""Writes a graph in the text form that docs/network-format.md describes."""

from collections import Counter
from typing import Any, NamedTuple

import torch

ROW_PER_CLOUD, SINGLE_ROW = -1, -2
"""What a value has in place of a level, if it is pooled or constant."""

_LISTS = {
    **dict.fromkeys(("input", "given", "downsample", "windows", "union"), "levels"),
    **{kind: kind for kind in ("operand", "map", "result", "export")},
}


class Unsupported(Exception):
    """An operation that the engine does not have. The message completes "the model ..."."""


class Value(NamedTuple):
    """A node's result: [rows of `level`, channels]."""

    node: int
    level: int
    channels: int
    dtype: torch.dtype
    detached: bool = False
    """Whether gradients stop here. A node for that is written only if something reads the value
    with gradients on, so that a model under `no_grad` is fused as any other."""


def _text(value: Any) -> str:
    if isinstance(value, Value):
        return str(value.node)
    if isinstance(value, (tuple, list)):
        return ",".join(map(_text, value))
    if isinstance(value, float) and value != value:
        raise Unsupported("computes with NaN")
    return str(int(value) if isinstance(value, bool) else value).removeprefix("torch.")


class Graph:
    """The lines so far. Levels, operands, maps and nodes are each numbered from 0."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._counts: Counter[str] = Counter()
        self._known: dict[str, int] = {}

    def add(self, kind: str, *, once: bool = False, **fields: Any) -> int:
        """Appends a line, and returns its number. With `once`, an equal line is used again."""
        given = ((key.rstrip("_"), value) for key, value in fields.items() if value is not None)
        line = " ".join([kind, *(f"{key}={_text(value)}" for key, value in given)])
        if once and line in self._known:
            return self._known[line]
        numbering = _LISTS.get(kind, "nodes")
        number = self._known[line] = self._counts[numbering]
        self._counts[numbering] += 1
        self.lines.append(line)
        return number

    def new_level(self) -> int:
        """The number of the level that the last line, which is a node's, has made too."""
        self._counts["levels"] += 1
        return self._counts["levels"] - 1

    def after(self, x: Value, kind: str, **fields: Any) -> Value:
        """A node with the rows, channels and type of its one input."""
        return Value(self.add(kind, in_=x, **fields), x.level, x.channels, x.dtype)

    def slice(
        self, x: Value, first: int, channels: int, dtype: torch.dtype, once: bool = True
    ) -> Value:
        if channels < 1:
            raise Unsupported("takes a slice of no channels")
        if not dtype.is_floating_point or dtype.itemsize < 2:
            raise Unsupported(f"makes features of type {dtype}")
        node = self.add("slice", once=once, in_=x, first=first, channels=channels, dtype=dtype)
        return Value(node, x.level, channels, dtype)

    def cast(self, x: Value, dtype: torch.dtype) -> Value:
        return x if x.dtype == dtype else self.slice(x, 0, x.channels, dtype)

    def activation(
        self, x: Value, function: str, a: float | None = None, b: float | None = None
    ) -> Value:
        numbers = {key: float(value) for key, value in (("a", a), ("b", b)) if value is not None}
        return self.after(x, "activation", function=function, **numbers)

    def broadcast(self, x: Value, level: int) -> Value:
        return x._replace(node=self.add("broadcast", once=True, in_=x, level=level), level=level)

    def arithmetic(self, operator: str, a: Value, b: Value, dtype: torch.dtype) -> Value:
        if a.level != b.level and SINGLE_ROW not in (a.level, b.level):
            raise Unsupported("combines features of different sets of rows")
        node = self.add("arithmetic", in_=(a, b), operator=operator, dtype=dtype)
        return Value(node, max(a.level, b.level), max(a.channels, b.channels), dtype)

    def reduce_channels(self, x: Value, reduce: str) -> Value:
        return self.after(x, "reduce_channels", reduce=reduce)._replace(channels=1)
