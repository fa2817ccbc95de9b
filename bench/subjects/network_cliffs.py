"""Networks and their norms on inputs that no other benchmark has, each beside an ordinary one.

A row's rival is that ordinary input's time, scaled to the same work. Under 0.5x is a cliff. Each
call is a compiled model's forward and backward pass, and its layers give the answer to check.
"""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from bench.harness import Bench, Row
from bench.subjects.cliffs import Case, Host, compared, sorted_clouds
from bench.workloads.clouds import WORKLOADS
from bench.workloads.networks import Residual
from plait import nn

NORM_VALUES = 1 << 26
"""The number of features that a norm is timed on, on a GPU."""


def case_of(name: str, work: float, model: Any, x: nn.SparseTensor) -> Case:
    model = model.to(x.device)
    autocast = partial(torch.autocast, "cuda", torch.float16, x.F.is_cuda)
    with autocast():
        exact, fast = copy.deepcopy(model), nn.compile(model, x)

    def step(module: Any) -> torch.Tensor:
        with autocast():
            y = module(x).F
        torch.autograd.grad(y, [x.F, *module.parameters()], y.detach())
        return y.detach()

    def is_right(got: torch.Tensor) -> bool:
        wanted = step(exact).float()
        return bool((got - wanted).norm() < 0.05 * wanted.norm())

    return Case(name, work, lambda: step(fast), is_right)


def features_of(bench: Bench, rows: int, channels: int) -> torch.Tensor:
    device, dtype = ("cuda", torch.float16) if bench.cuda else ("cpu", torch.float32)
    return torch.randn(rows, channels, device=device, dtype=dtype, requires_grad=True)


def norm_cases(bench: Bench) -> Iterator[Case]:
    def case(name: str, channels: int, *layers: Any, clouds: int = 1) -> Case:
        rows = (NORM_VALUES if bench.cuda else NORM_VALUES // 16) // channels
        features, ends = features_of(bench, rows, channels), np.linspace(0, rows, clouds + 1)
        cells = torch.arange(rows, dtype=torch.int32, device=features.device)[:, None]
        x = nn.SparseTensor(features, cells, batch_dims=ends.astype(np.int32))
        return case_of(f"{name}, {channels} wide", 1, torch.nn.Sequential(*layers), x)

    for channels in 64, 3, 50, 2056:
        yield case("batch", channels, nn.BatchNorm(channels), nn.ReLU())
    yield case("batch and GELU", 64, nn.BatchNorm(64), nn.GELU())
    for channels in 64, 50, 1024:
        yield case("layer", channels, nn.Pointwise(torch.nn.LayerNorm(channels)))
    for clouds in 1, 8, 10_000:
        yield case(f"instance, {clouds} clouds", 64, nn.InstanceNorm(64), clouds=clouds)


def u_net_cases(bench: Bench, shell: Host) -> Iterator[Case]:
    """The work is the number of rows, though the hits of each vary with the cloud."""
    for name, cells, bounds in sorted_clouds(shell):
        if cells.shape[1] != 3:
            continue
        down, up = (nn.SparseConv3d(32, 32, 2, 2, transposed=back) for back in (False, True))
        model = torch.nn.Sequential(Residual(32, 32), down, Residual(32, 32), up)
        features = features_of(bench, len(cells), 32)
        rows = torch.from_numpy(cells).to(features.device)
        yield case_of(name, len(cells), model, nn.SparseTensor(features, rows, batch_dims=bounds))


def run(bench: Bench) -> Iterator[Row]:
    torch.manual_seed(0)
    if bench.only.search("norms"):
        yield from compared(bench, "norm", norm_cases(bench))
    if bench.only.search("u-net"):
        shell = WORKLOADS["shell_1m"]()[0]
        yield from compared(bench, "U-Net", u_net_cases(bench, shell))
