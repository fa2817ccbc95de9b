"""A whole MinkUNet, from shuffled coordinates to logits, beside spconv and a Python loop."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray

import plait
from bench.harness import Bench, Row
from bench.rivals import minkunet as rivals
from bench.rivals.spconv_layers import indices_of, with_cpu_biases
from bench.subjects._networks import Network, clouds_like, network_rows
from bench.workloads.clouds import kitti, kitti_x8
from bench.workloads.networks import CLASSES, MinkUNet
from plait import nn


def rows_for(bench: Bench, name: str, *workload: NDArray[Any]) -> Iterator[Row]:
    clouds = clouds_like(bench, *workload)
    device = clouds[0].rows.device
    labels = [torch.randint(CLASSES, (len(cloud.rows),), device=device) for cloud in clouds]

    def loss(labels: list[torch.Tensor], logits: torch.Tensor, number: int) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(logits, labels[number])

    def tensor(number: int) -> nn.SparseTensor:
        features, rows, boundaries = clouds[number]
        return nn.SparseTensor(features, rows, batch_dims=boundaries)

    def on_loop(model: MinkUNet) -> Network:
        """The loop leaves the rows sorted."""
        orders = [plait.arg_sort_coordinates(cloud.rows, cloud.boundaries) for cloud in clouds]
        return Network(
            rivals.rebuilt(model, rivals.LoopConvolution),
            lambda number: rivals.loop_input(*clouds[number]),
            partial(loss, [own[order] for own, order in zip(labels, orders, strict=True)]),
            in_order=lambda logits: logits[orders[0].argsort()],
        )

    def on_spconv(model: MinkUNet) -> Network:
        makers = [rivals.spconv_input(c.features, indices_of(c.rows, c.boundaries)) for c in clouds]
        return Network(
            rivals.rebuilt(model, rivals.SpconvConvolution),
            lambda number: makers[number](),
            partial(loss, labels),
            in_layout=lambda gradient: gradient.flatten(1, 3).permute(1, 2, 0),
            prepare=with_cpu_biases,
        )

    ours = Network(MinkUNet().to(device), tensor, partial(loss, labels))
    others = {"Python loop": on_loop, "spconv": on_spconv}
    yield from network_rows(
        bench, ("MinkUNet", name), clouds, ours, lambda result: result.features, on_loop, others
    )


def run(bench: Bench) -> Iterator[Row]:
    for name, cloud in bench.workloads({"kitti": kitti, "kitti_x8": kitti_x8}):
        if bench.cuda or name == "kitti" or bench.only.pattern:
            yield from rows_for(bench, name, *cloud)
