"""Training on two processes, and loading data in forked ones. Run as a script, it is one rank."""

import copy
import gc
import os
import subprocess
import sys
from datetime import timedelta

import pytest
import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

import plait
from plait import nn
from plait.compat import minuet, spconv

SIDE = 6
ROWS = [(60, 40), (50, 0), (0, 70), (1, 30), (0, 0), (45, 55)]  # at each step, on each rank
OPTIONS = [{}, {"find_unused_parameters": True}, {"static_graph": True}]


def cloud(library, rows, seed):
    random = torch.Generator().manual_seed(seed)
    places = torch.randperm(SIDE**3, generator=random)[:rows]
    cells = torch.stack(torch.unravel_index(places, (SIDE,) * 3), 1).int()
    features = torch.randn(rows, 3, generator=random, dtype=torch.float64)
    if library == "spconv":
        indices = torch.nn.functional.pad(cells, (1, 0))
        return spconv.SparseConvTensor(features, indices, [SIDE] * 3, 1)
    return (minuet if library == "minuet" else nn).SparseTensor(features, cells)


def network(library):
    if library == "spconv":
        return spconv.SparseSequential(
            spconv.SparseConv3d(3, 4, 3, 2, 1, indice_key="down"),
            torch.nn.BatchNorm1d(4),
            torch.nn.ReLU(),
            spconv.SparseInverseConv3d(4, 2, 3, "down"),
        ).double()
    layers = minuet.nn if library == "minuet" else nn
    return torch.nn.Sequential(
        layers.SparseConv3d(3, 4, 3, bias=True),
        layers.BatchNorm(4),
        layers.ReLU(),
        layers.SparseConv3d(4, 4, 2, 2),
        layers.BatchNorm(4),
        layers.SparseConv(3, 4, 4, 2, 2, transposed=True),
        layers.SparseConv3d(4, 2, 1),
    ).double()


def inputs(library, step, rank):
    rows = ROWS[step][rank]
    if library == "spconv" and rows == 1:  # which PyTorch's own batch norm refuses
        rows = 20
    return cloud(library, rows, 2 * step + rank)


def learn(model, x):
    y = model(x)
    (y.F if isinstance(y, nn.SparseTensor) else y.features).sin().sum().backward()


@torch.no_grad()
def descend(model, gradients):
    for parameter, gradient in zip(model.parameters(), gradients, strict=True):
        parameter -= 0.01 * gradient
    model.zero_grad()


def train_as_one_rank(rank, folder):
    distributed.init_process_group(
        "gloo",
        store=distributed.FileStore(f"{folder}/store", 2),
        rank=rank,
        world_size=2,
        timeout=timedelta(seconds=300),
    )
    results = {}
    for library in ("plait", "minuet", "spconv"):
        for number, options in enumerate(OPTIONS):
            torch.manual_seed(rank)
            model = DistributedDataParallel(network(library), **options)
            for step in range(len(ROWS)):
                learn(model, inputs(library, step, rank))
                descend(model, [parameter.grad for parameter in model.parameters()])
            results[library, number] = model.module.state_dict()
    torch.save(results, f"{folder}/{rank}.pt")
    distributed.barrier()
    distributed.destroy_process_group()


def train_alone(library):
    """Both ranks start each step from the first one's buffers, and average their gradients."""
    torch.manual_seed(0)
    first = network(library)
    for step in range(len(ROWS)):
        models = first, copy.deepcopy(first)
        for rank, model in enumerate(models):
            learn(model, inputs(library, step, rank))
        pairs = zip(*(model.parameters() for model in models), strict=True)
        gradients = [(a.grad + b.grad) / 2 for a, b in pairs]
        for model in models:
            descend(model, gradients)
    return [model.state_dict() for model in models]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    settings = {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen([sys.executable, __file__, str(rank), folder], env=os.environ | settings)
        for rank in range(2)
    ]
    try:
        assert [rank.wait(timeout=400) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("library", ["plait", "minuet", "spconv"])
def test_two_ranks_train_as_one_even_when_clouds_are_empty(trained, library):
    expected = train_alone(library)
    for number in range(len(OPTIONS)):
        torch.testing.assert_close([states[library, number] for states in trained], expected)


def collate(scans):
    points = torch.cat(scans)
    boundaries = torch.tensor([0, *map(len, scans)]).cumsum(0)
    voxels = plait.voxelize(points[:, :3], 0.1, features=points, batch_dims=boundaries)
    x = nn.SparseTensor(voxels.features, voxels.coordinates, batch_dims=voxels.batch_dims)
    return x, spconv.SparseConvTensor(x.F, x.indices, [30] * 3, len(scans))


@pytest.mark.filterwarnings("ignore:.*fork", "ignore:.*worker processes")
def test_forked_workers_voxelize_and_hand_tensors_back():
    torch.manual_seed(0)
    scans = [torch.rand(rows, 4) * 2.9 for rows in (90000, 300, 0, 50000, 0, 0, 7)]
    layers = nn.SparseConv3d(4, 2, 3, 2), spconv.SubMConv3d(4, 2, 3)
    expected = list(DataLoader(scans, 2, collate_fn=collate))  # starts this process's threads
    gc.collect()  # a child must not be the one to free earlier tests' CUDA tensors
    loader = DataLoader(
        scans, 2, collate_fn=collate, num_workers=2, multiprocessing_context="fork", timeout=120
    )
    for (x, same), (wanted, twin) in zip(loader, expected, strict=True):
        assert torch.equal(x.indices, wanted.indices)
        assert x.batch_size == wanted.batch_size
        assert torch.equal(layers[0](x).F, layers[0](wanted).F)
        assert torch.equal(layers[1](same).features, layers[1](twin).features)


if __name__ == "__main__":
    train_as_one_rank(int(sys.argv[1]), sys.argv[2])
