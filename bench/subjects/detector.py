"""A detector's sparse backbone on plait.compat.spconv, beside spconv itself."""

import importlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bench.harness import Bench, Row
from bench.subjects._networks import Network, folded, network_rows
from bench.workloads.clouds import DETECTOR_SHAPE, DETECTOR_WORKLOADS
from bench.workloads.networks import CHANNELS, detector_backbone

PLAIT = "plait.compat.spconv.pytorch"


def loss(output: Any) -> torch.Tensor:
    """The cross entropy with labels that follow from each cell, whatever the order of the rows."""
    labels = output.indices.sum(dim=1) % output.features.shape[1]
    return torch.nn.functional.cross_entropy(output.features, labels)


def rows_for(bench: Bench, name: str, cells: NDArray[Any], bounds: NDArray[Any]) -> Iterator[Row]:
    device, scans = "cuda" if bench.cuda else "cpu", len(bounds) - 1
    scan = np.repeat(np.arange(scans, dtype=np.int32), np.diff(bounds))
    indices = torch.from_numpy(np.column_stack([scan, cells])).to(device)
    torch.manual_seed(0)
    features = torch.randn(len(indices), CHANNELS, device=device)

    def network(library: str, like: Any = None) -> Network:
        """The backbone on the layers of `library`, with the weights of the model `like`."""
        spconv = importlib.import_module(library)
        model = detector_backbone(spconv).to(device)
        if like is not None:
            if not any(isinstance(module, torch.nn.BatchNorm1d) for module in like.modules()):
                model = folded(model)
            model.load_state_dict(like.state_dict())

        def forward(model: Any) -> Any:
            # A copy of the indices, so that no call finds the maps of an earlier one.
            x = spconv.SparseConvTensor(features, indices.clone(), list(DETECTOR_SHAPE), scans)
            return model(x)

        return Network(model, forward, loss, in_order=lambda output: output.dense())

    # On the CPU, spconv cannot train or add a bias.
    rivals = {"spconv": partial(network, "spconv.pytorch")} if bench.cuda else {}
    yield from network_rows(
        bench, ("detector", name), network(PLAIT), partial(network, PLAIT), rivals
    )


def run(bench: Bench) -> Iterator[Row]:
    for name, (cells, boundaries) in bench.workloads(DETECTOR_WORKLOADS):
        if bench.cuda or name == "scan" or bench.only.pattern:
            yield from rows_for(bench, name, cells, boundaries)
