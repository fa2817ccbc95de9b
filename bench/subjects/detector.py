"""A detector's sparse backbone on plait.compat.spconv, beside spconv itself."""

import importlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray

from bench.harness import Bench, Row
from bench.rivals.spconv_layers import with_cpu_biases
from bench.subjects._networks import Network, clouds_like, folded, network_rows
from bench.workloads.clouds import DETECTOR_SHAPE, DETECTOR_WORKLOADS
from bench.workloads.networks import detector_backbone
from plait import nn

PLAIT = "plait.compat.spconv.pytorch"
OUTPUT_SHAPE = (2, 180, 180)


def loss(output: Any, number: int) -> torch.Tensor:
    """The cross entropy with labels that follow from each cell, whatever the order of the rows."""
    labels = output.indices.sum(dim=1) % output.features.shape[1]
    return torch.nn.functional.cross_entropy(output.features, labels)


def indices_of(rows: torch.Tensor, boundaries: torch.Tensor) -> torch.Tensor:
    return torch.column_stack([torch.repeat_interleave(boundaries.diff()), rows]).int()


def dense(result: Any) -> torch.Tensor:
    """The grid of a `plait.Network`'s result."""
    x = nn.SparseTensor(result.features, result.coordinates, batch_dims=result.batch_dims)
    return x.dense(OUTPUT_SHAPE)


def rows_for(bench: Bench, name: str, cells: NDArray[Any], bounds: NDArray[Any]) -> Iterator[Row]:
    clouds, scans = clouds_like(bench, cells, bounds), len(bounds) - 1
    indices = [indices_of(cloud.rows, cloud.boundaries) for cloud in clouds]

    def network(library: str, like: Any = None) -> Network:
        """The backbone on the layers of `library`, with the weights of the model `like`."""
        spconv = importlib.import_module(library)
        model = detector_backbone(spconv).to(indices[0].device)
        if like is not None:
            if not any(isinstance(module, torch.nn.BatchNorm1d) for module in like.modules()):
                model = folded(model)
            model.load_state_dict(like.state_dict())

        def tensor(number: int) -> Any:
            # A copy of the indices, so that no call finds the maps of an earlier one.
            parts = clouds[number].features, indices[number].clone()
            return spconv.SparseConvTensor(*parts, list(DETECTOR_SHAPE), scans)

        result = Network(model, tensor, loss, in_order=lambda output: output.dense())
        return result if library == PLAIT else replace(result, prepare=with_cpu_biases)

    rivals = {"spconv": partial(network, "spconv.pytorch")}
    yield from network_rows(
        bench, ("detector", name), clouds, network(PLAIT), dense, partial(network, PLAIT), rivals
    )


def run(bench: Bench) -> Iterator[Row]:
    for name, (cells, boundaries) in bench.workloads(DETECTOR_WORKLOADS):
        if bench.cuda or name == "scan" or bench.only.pattern:
            yield from rows_for(bench, name, cells, boundaries)
