"""A whole MinkUNet, from shuffled coordinates to logits, beside spconv and a Python loop."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray

import plait
from bench.harness import Bench, Row
from bench.rivals import minkunet as rivals
from bench.rivals.spconv_layers import indices_of
from bench.subjects._networks import Network, network_rows
from bench.workloads.clouds import kitti, kitti_x8
from bench.workloads.networks import CHANNELS, CLASSES, MinkUNet
from plait import nn


def rows_for(bench: Bench, name: str, *cloud: NDArray[Any]) -> Iterator[Row]:
    device = "cuda" if bench.cuda else "cpu"
    torch.manual_seed(0)
    rows, boundaries = (torch.from_numpy(array).to(device) for array in cloud)
    features = torch.randn(len(rows), CHANNELS, device=device)
    labels = torch.randint(CLASSES, (len(rows),), device=device)  # of the sorted rows
    loss = partial(torch.nn.functional.cross_entropy, target=labels)

    def with_plait(model: MinkUNet) -> torch.Tensor:
        order = plait.arg_sort_coordinates(rows, boundaries)
        return model(nn.SparseTensor(features[order], rows[order], batch_dims=boundaries))

    def on_loop(model: MinkUNet) -> Network:
        return Network(
            rivals.rebuilt(model, rivals.LoopConvolution),
            lambda model: model(rivals.loop_input(features, rows, boundaries)),
            loss,
        )

    def on_spconv(model: MinkUNet) -> Network:
        """spconv leaves the rows shuffled."""
        order = plait.arg_sort_coordinates(rows, boundaries)
        make_input = rivals.spconv_input(features, indices_of(rows, boundaries))
        return Network(
            rivals.rebuilt(model, rivals.SpconvConvolution),
            lambda model: model(make_input()),
            partial(loss, target=labels[order.argsort()]),
            in_order=lambda logits: logits[order],
            in_layout=lambda gradient: gradient.flatten(1, 3).permute(1, 2, 0),
        )

    ours = Network(MinkUNet().to(device), with_plait, loss)
    others = {"Python loop": on_loop}
    if bench.cuda:  # on the CPU, spconv cannot train or add a bias
        others["spconv"] = on_spconv
    yield from network_rows(bench, ("MinkUNet", name), ours, on_loop, others)


def run(bench: Bench) -> Iterator[Row]:
    for name, cloud in bench.workloads({"kitti": kitti, "kitti_x8": kitti_x8}):
        if bench.cuda or name == "kitti" or bench.only.pattern:
            yield from rows_for(bench, name, *cloud)
