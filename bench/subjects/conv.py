"""3x3x3 submanifold convolution and its gradients.

Answers are checked against a Python loop over the offsets, which gathers, multiplies and adds with
PyTorch. That loop is also timed in float32, where no library has a recorded time. spconv's forward
pass is timed on a GPU.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import plait
from bench.harness import Bench, Call, Rival, Row
from bench.rivals import spconv_layers
from bench.workloads.clouds import WORKLOADS

TOLERANCES = {"float16": 1e-2, "bfloat16": 4e-2, "float32": 1e-3}


class GatherMultiplyAdd:
    """The Python loop. Each offset's hits are listed beforehand."""

    def __init__(self, torch: Any, table: Any) -> None:
        self.torch = torch
        targets = [(row >= 0).nonzero()[:, 0] for row in table]
        self.hits = [(row[found].long(), found) for row, found in zip(table, targets, strict=True)]

    def forward(self, x: Any, w: Any) -> Any:
        y = self.torch.zeros_like(x)
        for (sources, targets), matrix in zip(self.hits, w, strict=True):
            y.index_add_(0, targets, x.index_select(0, sources) @ matrix)
        return y

    def input_grad(self, dy: Any, w: Any) -> Any:
        dx = self.torch.zeros_like(dy)
        for (sources, targets), matrix in zip(self.hits, w, strict=True):
            dx.index_add_(0, sources, dy.index_select(0, targets) @ matrix.T)
        return dx

    def weight_grad(self, x: Any, dy: Any) -> Any:
        products = [x.index_select(0, s).T @ dy.index_select(0, t) for s, t in self.hits]
        return self.torch.stack(products)


def close_to(expected: Any, tolerance: float) -> Callable[[Any], bool]:
    limit = tolerance * float(expected.abs().max())
    return lambda answer: float((answer - expected).abs().max()) <= limit


def product_rows(
    bench: Bench,
    name: str,
    indices: Any,
    plan: plait.ConvPlan,
    rival: GatherMultiplyAdd,
    width: int,
    dtype: str,
) -> Iterator[Row]:
    torch = rival.torch
    like = {"dtype": getattr(torch, dtype), "device": "cuda" if bench.cuda else "cpu"}
    x, dy = (torch.randn(plan.num_sources, width, **like) for _ in range(2))
    w = torch.randn(27, width, width, **like) / width**0.5
    products: list[tuple[str, Callable[..., Any], Callable[..., Any], Any, Any]] = [
        ("forward", plait.sparse_conv, rival.forward, x, w),
        ("d input", plait.sparse_conv_input_grad, rival.input_grad, dy, w),
        ("d weight", plait.sparse_conv_weight_grad, rival.weight_grad, x, dy),
    ]
    for operation, ours, theirs, a, b in products:
        rivals: dict[str, Call | Rival] = {}
        if dtype == "float32":
            rivals["Python loop"] = partial(theirs, a, b)
        if bench.cuda and operation == "forward" and dtype != "bfloat16":
            rivals["spconv"] = Rival(partial(spconv_layers.submanifold, x, w, indices))
        yield bench.row(
            f"{operation} {dtype} {width}",
            name,
            partial(ours, a, b, plan),
            close_to(theirs(a, b), TOLERANCES[dtype]),
            floor_bytes=len(x) * (2 * width * x.element_size() + 4 * 27),
            rivals=rivals,
        )


def plan_rows(bench: Bench, name: str, table: Any) -> Iterator[Row]:
    count = table.shape[1]
    ones = table.new_ones(count, 1).float()
    neighbours = (table >= 0).sum(0)

    def make(gradients: bool) -> plait.ConvPlan:
        plan = plait.ConvPlan(table, count)
        if gradients:
            plan.prepare_gradients()
        return plan

    def counts_neighbours(plan: plait.ConvPlan) -> bool:
        return bool((plait.sparse_conv(ones, ones[:27, None], plan)[:, 0] == neighbours).all())

    for operation, gradients in ("plan", False), ("  with its inverse", True):
        call = partial(make, gradients)
        yield bench.row(operation, name, call, counts_neighbours, floor_bytes=4 * table.numel())


def run(bench: Bench) -> Iterator[Row]:
    import torch

    torch.manual_seed(0)
    names = ("kitti_x8", "shell_1m") if bench.cuda else ("kitti",)
    for name, (cells, boundaries) in bench.workloads({name: WORKLOADS[name] for name in names}):
        rows = torch.as_tensor(bench.array(cells))
        rows = rows[plait.arg_sort_coordinates(rows, boundaries, np.int64)]
        offsets = plait.kernel_offsets(3, 3)
        table = plait.query_sorted_index_with_offsets(rows, rows, offsets, boundaries, boundaries)
        yield from plan_rows(bench, name, table)
        plan, rival = plait.ConvPlan(table, len(rows)), GatherMultiplyAdd(torch, table)
        indices = spconv_layers.indices_of(rows, torch.as_tensor(bench.array(boundaries)))
        for dtype in TOLERANCES if bench.cuda else ["float32"]:
            for width in (32, 64, 128, 256) if bench.cuda else (32, 64):
                yield from product_rows(bench, name, indices, plan, rival, width, dtype)
