"""MinkUNet on plait.compat.minkowski, beside the same network and weights on plait.nn.

Both start from the same shuffled rows, with the cloud's number as their first column.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import plait.compat.minkowski as ME
from bench.harness import Bench, Row
from bench.subjects._networks import Network, calibrate, close_to, step
from bench.workloads.clouds import kitti, kitti_x8
from bench.workloads.networks import CHANNELS, CLASSES, MinkUNet
from plait import nn


def unit_like(unit: Any) -> torch.nn.Module:
    """A `Unit` of the workload, on MinkowskiEngine's layers."""
    old = unit.conv
    kind = ME.MinkowskiConvolutionTranspose if old.transposed else ME.MinkowskiConvolution
    conv = kind(old.in_channels, old.out_channels, old.kernel_size, old.stride, dimension=3)
    taps = old.kernel.detach().unflatten(0, old.kernel_size).transpose(0, 2)
    conv.kernel.data = taps.reshape(conv.kernel.shape).clone()
    norm = ME.MinkowskiBatchNorm(old.out_channels)
    norm.bn = copy.deepcopy(unit.norm)
    return torch.nn.Sequential(conv, norm, *([ME.MinkowskiReLU(True)] if unit.relu else []))


class Residual(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, like: Any) -> None:
        super().__init__()
        self.body, self.skip = rebuilt(like.body), rebuilt(like.skip)
        self.relu = ME.MinkowskiReLU(True)

    def forward(self, x: Any) -> Any:
        return self.relu(self.body(x) + self.skip(x))


def rebuilt(module: Any) -> Any:
    if hasattr(module, "conv"):
        return unit_like(module)
    if hasattr(module, "body"):
        return Residual(module)
    if isinstance(module, torch.nn.Identity):
        return module
    return torch.nn.Sequential(*map(rebuilt, module))


class OnMinkowski(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, like: MinkUNet) -> None:
        super().__init__()
        self.stem, self.down, self.up, self.merge = map(
            rebuilt, (like.stem, like.down, like.up, like.merge)
        )
        self.head = copy.deepcopy(like.head)

    def forward(self, x: Any) -> torch.Tensor:
        x, skips = self.stem(x), []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(ME.cat(up(x), skips.pop()))
        return self.head(x.F)


def rows_for(bench: Bench, name: str, cells: NDArray[Any], bounds: NDArray[Any]) -> Iterator[Row]:
    device = "cuda" if bench.cuda else "cpu"
    clouds = np.repeat(np.arange(len(bounds) - 1, dtype=np.int32), np.diff(bounds))
    indices = torch.from_numpy(np.column_stack([clouds, cells])).to(device)
    torch.manual_seed(0)
    features = torch.randn(len(indices), CHANNELS, device=device)
    labels = torch.randint(CLASSES, (len(indices),), device=device)

    def loss(logits: torch.Tensor, number: int) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(logits, labels)

    inputs = [
        partial(make, features, indices) for make in (nn.SparseTensor.from_indices, ME.SparseTensor)
    ]
    native = Network(MinkUNet().to(device), lambda _: inputs[0](), loss)
    calibrate(native)
    ours = Network(
        OnMinkowski(native.model),
        lambda _: inputs[1](),
        loss,
        in_layout=lambda gradient: gradient.unflatten(0, (3, 3, 3)).transpose(0, 2).flatten(0, 2),
    )
    compiled = [
        replace(network, model=nn.compile(network.model, make()))
        for network, make in zip((native, ours), inputs, strict=True)
    ]
    for title, (theirs, own) in ("", (native, ours)), ("compiled ", compiled):
        for mode, training in ("inference", False), ("training step", True):
            rival = step(theirs, training, bench.cuda)
            expected = rival().float()
            row = bench.row(
                title + mode,
                name,
                step(own, training, bench.cuda),
                close_to(expected, own, training),
            )
            bench.time_rivals(
                row,
                {"plait.nn": rival},
                close_to(expected, theirs, training),
                lambda call: bench.time(call)[0],
            )
            yield row


def tiny() -> tuple[NDArray[Any], NDArray[Any]]:
    """200 voxels in any order, on which the host's time shows."""
    places = np.random.default_rng(0).choice(12**3, 200, replace=False)
    cells = (
        np.column_stack(np.unravel_index(places, (12, 12, 12))) - 6
    )  # no level has just one cell
    return cells.astype(np.int32), np.array([0, 200], np.int32)


def run(bench: Bench) -> Iterator[Row]:
    for name, cloud in bench.workloads({"kitti": kitti, "kitti_x8": kitti_x8}):
        if bench.cuda or name == "kitti" or bench.only.pattern:
            yield from rows_for(bench, name, *cloud)
    if bench.only.search("200 voxels"):
        yield from rows_for(bench, "200 voxels", *tiny())
