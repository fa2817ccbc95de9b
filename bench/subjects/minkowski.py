"""MinkUNet on the interfaces of MinkowskiEngine and spconv, beside the same weights on plait.nn.

All start from the same shuffled rows, with the cloud's number as their first column. Each is
written as its library's users write it, with that library's own batch norm and ReLU.
"""

import copy
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

import plait.compat.minkowski as ME
import plait.compat.spconv.pytorch as spconv
from bench.harness import Bench, Call, Row
from bench.rivals.spconv_layers import grid_of, indices_of, load_kernel
from bench.subjects._networks import CLOUDS, Network, calibrate, close_to, clouds_like, step
from bench.workloads.clouds import kitti, kitti_x8
from bench.workloads.networks import CLASSES, MinkUNet, dense_norm
from plait import nn


def plait_unit(unit: Any, depth: int) -> torch.nn.Module:
    norm = copy.deepcopy(unit.norm)
    return torch.nn.Sequential(copy.deepcopy(unit.conv), norm, *[nn.ReLU(True)] * unit.relu)


def minkowski_unit(unit: Any, depth: int) -> torch.nn.Module:
    old = unit.conv
    kind = ME.MinkowskiConvolutionTranspose if old.transposed else ME.MinkowskiConvolution
    conv = kind(old.in_channels, old.out_channels, old.kernel_size, old.stride, dimension=3)
    taps = old.kernel.detach().unflatten(0, old.kernel_size).transpose(0, 2)
    conv.kernel.data = taps.reshape(conv.kernel.shape).clone()
    norm = ME.MinkowskiBatchNorm(old.out_channels)
    norm.bn = dense_norm(unit.norm)
    return torch.nn.Sequential(conv, norm, *[ME.MinkowskiReLU(True)] * unit.relu)


def spconv_unit(unit: Any, depth: int) -> torch.nn.Module:
    old = unit.conv
    sizes = old.in_channels, old.out_channels, old.kernel_size
    conv: Any
    if old.transposed:
        conv = spconv.SparseInverseConv3d(*sizes, f"down{depth + 1}", bias=False)
    elif max(old.stride) > 1:
        conv = spconv.SparseConv3d(*sizes, old.stride, bias=False, indice_key=f"down{depth}")
    else:
        conv = spconv.SubMConv3d(*sizes, bias=False, indice_key=f"same{depth}")
    load_kernel(conv, old.kernel)
    rest = dense_norm(unit.norm), *[torch.nn.ReLU(True)] * unit.relu
    return spconv.SparseSequential(conv, *rest)


TURNS = 3


class Interface(NamedTuple):
    """What differs between the libraries."""

    unit: Callable[[Any, int], torch.nn.Module]
    """Rebuilds a `Unit` of the workload, whose output has been halved this many times."""
    relu: Callable[[bool], torch.nn.Module]
    cat: Callable[[Any, Any], Any]
    features: Callable[[Any], torch.Tensor]
    tensor: Callable[[torch.Tensor, torch.Tensor, tuple[list[int], int]], Any]
    """Makes the input from features, indices, and spconv's spatial shape and batch size."""
    in_layout: Callable[[torch.Tensor], torch.Tensor]


INTERFACES = {
    "plait.nn": Interface(
        plait_unit,
        nn.ReLU,
        lambda *pair: nn.cat(pair),
        operator.attrgetter("F"),
        lambda features, indices, _: nn.SparseTensor.from_indices(features, indices),
        lambda gradient: gradient,
    ),
    "Minkowski": Interface(
        minkowski_unit,
        ME.MinkowskiReLU,
        ME.cat,
        operator.attrgetter("F"),
        lambda features, indices, _: ME.SparseTensor(features, indices),
        lambda gradient: gradient.unflatten(0, (3, 3, 3)).transpose(0, 2).flatten(0, 2),
    ),
    "spconv": Interface(
        spconv_unit,
        spconv.SparseReLU,
        lambda x, skip: x.replace_feature(torch.cat([x.features, skip.features], dim=1)),
        operator.attrgetter("features"),
        lambda features, indices, grid: spconv.SparseConvTensor(features, indices, *grid),
        lambda gradient: gradient.flatten(1, 3).permute(1, 2, 0),
    ),
}


class Residual(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, like: Any, interface: Interface, depth: int) -> None:
        super().__init__()
        self.body, self.skip = (rebuilt(part, interface, depth) for part in (like.body, like.skip))
        self.relu = interface.relu(True)

    def forward(self, x: Any) -> Any:
        return self.relu(self.body(x) + self.skip(x))


def rebuilt(module: Any, interface: Interface, depth: int) -> Any:
    if hasattr(module, "conv"):
        return interface.unit(module, depth)
    if hasattr(module, "body"):
        return Residual(module, interface, depth)
    if isinstance(module, torch.nn.Identity):
        return module
    return torch.nn.Sequential(*(rebuilt(part, interface, depth) for part in module))


class Rebuilt(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, like: MinkUNet, interface: Interface) -> None:
        super().__init__()

        def stages(modules: Any, depths: range) -> torch.nn.ModuleList:
            pairs = zip(modules, depths, strict=True)
            return torch.nn.ModuleList(rebuilt(stage, interface, depth) for stage, depth in pairs)

        self.stem = rebuilt(like.stem, interface, 0)
        self.down = stages(like.down, range(1, 5))
        self.up, self.merge = (stages(part, range(3, -1, -1)) for part in (like.up, like.merge))
        self.head = copy.deepcopy(like.head)
        self.cat, self.features = interface.cat, interface.features

    def forward(self, x: Any) -> torch.Tensor:
        x, skips = self.stem(x), []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(self.cat(up(x), skips.pop()))
        return self.head(self.features(x))


def networks_for(bench: Bench, *workload: NDArray[Any]) -> dict[str, Network]:
    """The network on each interface."""
    clouds = clouds_like(bench, *workload)
    indices = [indices_of(cloud.rows, cloud.boundaries) for cloud in clouds]
    grid, device = grid_of(torch.cat(indices)), indices[0].device
    labels = [torch.randint(CLASSES, (len(rows),), device=device) for rows in indices]

    def loss(logits: torch.Tensor, number: int) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(logits, labels[number])

    def tensor(interface: Interface, number: int) -> Any:
        # A copy of the indices, so that no call finds the maps of an earlier one.
        return interface.tensor(clouds[number].features, indices[number].clone(), grid)

    model = MinkUNet().to(device)
    calibrate(Network(model, partial(tensor, INTERFACES["plait.nn"]), loss))
    return {
        name: Network(
            Rebuilt(model, interface).to(device),
            partial(tensor, interface),
            loss,
            in_layout=interface.in_layout,
        )
        for name, interface in INTERFACES.items()
    }


def compiled(network: Network) -> Network:
    return replace(network, prepare=partial(nn.compile, example=network.tensor(CLOUDS - 1)))


def times_in_turn(bench: Bench, calls: dict[str, Call]) -> dict[str, tuple[float, float]]:
    """Each call's median and spread. They take turns, since the host's speed drifts."""
    turns = [
        [bench.time(call, seconds=0.03) for call in calls.values()]
        for _ in range(TURNS if bench.cuda else 1)
    ]
    return dict(zip(calls, map(tuple, np.median(turns, axis=0).tolist()), strict=True))


def rows_for(bench: Bench, name: str, *workload: NDArray[Any]) -> Iterator[Row]:
    layers = networks_for(bench, *workload)
    engines = {library: compiled(network) for library, network in layers.items()}
    for title, networks, training in (
        ("inference", layers, False),
        ("training step", layers, True),
        ("compiled", engines, False),
        ("compiled step", engines, True),
    ):
        calls = {library: step(each, training, bench.cuda) for library, each in networks.items()}
        answers = {library: call() for library, call in calls.items()}
        expected, times = answers.pop("plait.nn").float(), times_in_turn(bench, calls)
        for library, answer in answers.items():
            yield Row(
                f"{library} {title}",
                name,
                *times[library],
                rivals={"plait.nn": times["plait.nn"][0]},
                correct=close_to(expected, networks[library], training)(answer),
            )


def tiny() -> tuple[NDArray[Any], NDArray[Any]]:
    """200 voxels in any order, on which the host's time shows."""
    places = np.random.default_rng(0).choice(24**3, 200, replace=False)
    cells = np.column_stack(np.unravel_index(places, (24, 24, 24)))  # no level has just one cell
    return cells.astype(np.int32), np.array([0, 200], np.int32)


def run(bench: Bench) -> Iterator[Row]:
    for name, cloud in bench.workloads({"kitti": kitti, "kitti_x8": kitti_x8}):
        if bench.cuda or name == "kitti" or bench.only.pattern:
            yield from rows_for(bench, name, *cloud)
    if bench.only.search("200 voxels"):
        yield from rows_for(bench, "200 voxels", *tiny())
