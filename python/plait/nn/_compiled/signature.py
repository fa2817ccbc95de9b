"""What PyTorch must know of a graph without running it, read from its text alone.

An exported program holds nothing else of the model. The engine has checked the text before.
"""

from typing import NamedTuple

import torch

from plait.nn._compiled.graph import ROW_PER_CLOUD, SINGLE_ROW

Fields = dict[str, str]


class Node(NamedTuple):
    """The form of a node's value."""

    level: int
    channels: int
    dtype: torch.dtype
    sources: frozenset[int]
    """The tensors that its gradient reaches: 0 for the features, and 1 + i for operand i."""
    grid: Fields | None = None
    """The fields of a dense node."""


def numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


class Signature:
    """A graph's results and exported levels, and the operands that it changes."""

    def __init__(self, text: str) -> None:
        self.origins: list[int] = []
        """For each level, the place among the given levels of the one that it comes from."""
        self.from_points: set[int] = set()
        """The levels that come from a voxelize node, whose cells are int32."""
        self.given: list[int] = []
        self.results: list[Node] = []
        self.exports: list[int] = []
        self.updated: list[int] = []
        """The operands that are running statistics in training."""
        self._axes = 0
        self._nodes: list[Node] = []
        self._targets: list[int] = []
        for line in text.splitlines():
            kind, *pairs = line.split()
            self._read(kind, dict(pair.split("=") for pair in pairs))

    def _read(self, kind: str, fields: Fields) -> None:
        if kind in ("input", "given"):
            self._axes = int(fields.get("axes", self._axes))
            self.given.append(len(self.origins))
            self.origins.append(len(self.given) - 1)
        elif kind in ("downsample", "windows", "union"):
            self._add_level(int(fields["from"]), int(fields["from"]) in self.from_points)
        elif kind == "map":
            self._targets.append(int(fields["targets"]))
        elif kind == "result":
            self.results.append(self._nodes[int(fields["node"])])
        elif kind == "export":
            self.exports.append(int(fields["level"]))
        elif kind != "operand":
            self._nodes.append(self._node(kind, fields))
        if fields.get("training") == "1":
            keys = fields.keys() & {"running_mean", "running_variance", "batches"}
            self.updated = sorted({*self.updated, *(int(fields[key]) for key in keys)})

    def _add_level(self, source: int, from_points: bool) -> int:
        self.origins.append(self.origins[source])
        if from_points:
            self.from_points.add(len(self.origins) - 1)
        return len(self.origins) - 1

    def _point_node(self, kind: str, features: Node, points: Node) -> Node:
        if kind == "interpolate":
            return features._replace(level=points.level, sources=features.sources | points.sources)
        level = self._add_level(points.level, True) if kind == "voxelize" else points.level
        return features._replace(level=level)

    def _node(self, kind: str, fields: Fields) -> Node:
        inputs = [self._nodes[node] for node in numbers(fields["in"])] if "in" in fields else []
        if kind in ("voxelize", "devoxelize", "interpolate"):
            return self._point_node(kind, *inputs)
        if kind == "coordinates":
            dtype = getattr(torch, fields["dtype"])
            return Node(int(fields["level"]), self._axes, dtype, frozenset())
        levels = {"features": 0, "constant": SINGLE_ROW, "global_pool": ROW_PER_CLOUD}
        if "map" in fields:
            level = self._targets[int(fields["map"])]
        elif kind == "broadcast":
            level = int(fields["level"])
        else:
            level = levels[kind] if kind in levels else max(node.level for node in inputs)
        widths = [node.channels for node in inputs]
        if "channels" in fields or kind == "reduce_channels":
            channels = int(fields.get("channels", 1))
        else:
            channels = sum(widths) if kind == "cat" else max(widths)
        dtype = getattr(torch, fields["dtype"]) if "dtype" in fields else inputs[0].dtype
        own = [1 + int(fields[key]) for key in fields.keys() & {"weight", "bias", "value"}]
        sources = frozenset([0] if kind == "features" else own).union(*(n.sources for n in inputs))
        if kind == "detach" or (kind == "reduce_channels" and fields["reduce"] == "max"):
            sources = frozenset()
        return Node(level, channels, dtype, sources, fields if kind == "dense" else None)
