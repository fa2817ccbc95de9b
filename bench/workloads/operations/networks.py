"""Saved networks, and the calls that need PyTorch."""

import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import plait
from bench.workloads.operations.basic import Operation, ToArray
from bench.workloads.operations.sparse import sparse_matrix
from plait import nn
from plait.nn import functional
from plait.sparse import matmul, sddmm, softmax


def seeded(model: Any, seed: int) -> Any:
    """The model with weights that follow from the seed alone."""
    generator = torch.Generator().manual_seed(seed)
    for parameter in model.parameters():
        parameter.data.uniform_(-0.5, 0.5, generator=generator)
    return model


def down_and_up() -> Any:
    down, up = nn.SparseConv3d(8, 8, 2, 2), nn.SparseConv3d(8, 8, 2, 2, transposed=True)
    return seeded(torch.nn.Sequential(down, nn.BatchNorm(8), nn.ReLU(), up), 0)


@cache
def network_file() -> bytes:
    example = nn.SparseTensor(torch.ones(1, 8), torch.zeros(1, 3, dtype=torch.int32))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "net.plait")
        nn.compile(down_and_up(), example).save(path, voxel_size=1, fields=[*"xyz", 1, 2, 3, 4, 5])
        return path.read_bytes()


def cloud(count: int, random: np.random.Generator) -> NDArray[Any]:
    """Points that fill about a quarter of the unit cells of a cube."""
    side: int = round((4 * count) ** (1 / 3))
    return random.random((count, 3), np.float32) * side


def saved_networks(array: ToArray, device: str, count: int, seed: int) -> dict[str, Operation]:
    random = np.random.default_rng(seed)
    points = array(cloud(count, random))
    cells = plait.voxelize(points, 1).coordinates
    features = array(random.random((len(cells), 8), np.float32))
    network = plait.Network(network_file(), device)
    return {
        "Network": lambda: network(features, cells)[:2],
        "Network.run_points": lambda: network.run_points(points).results[:2],
        "Network, loading": lambda: plait.Network(network_file(), device)(features, cells)[:1],
    }


def in_pytorch(device: str, count: int, seed: int) -> dict[str, Operation]:
    """The calls that need PyTorch. Most give a result and the gradient of their input."""
    random = np.random.default_rng(seed)

    def array(values: NDArray[Any]) -> Any:
        return torch.from_numpy(values).to(device)

    points = array(cloud(count, random))
    cells = plait.voxelize(points, 1).coordinates
    features = array(random.random((len(cells), 8), np.float32))
    rows = array(random.random((count, 8), np.float32))
    segments, kept = array(random.integers(5, size=count)), features[:, 0] < 0.7
    other, matrix = nn.SparseTensor(features, cells + 1), sparse_matrix(array, count, random)
    norm, instance_norm = nn.BatchNorm(8).to(device), nn.InstanceNorm(8).to(device)
    offset_conv = seeded(nn.OffsetConv(8, 8, [[0, 0, 0], [1, 1, 1]]), seed).to(device)
    training = nn.compile(down_and_up().to(device), other)
    inference = nn.compile(down_and_up().to(device).eval(), other)
    pool, sum_pool, unpool = nn.MaxPool(3, 2), nn.SumPool(3, 2), nn.Unpool(3, 2)

    def with_gradient(function: Callable[[Any], Any], values: Any) -> Operation:
        def call() -> Sequence[Any]:
            leaf = values.detach().requires_grad_()
            result = function(leaf)
            return result.detach(), *torch.autograd.grad(result, leaf, result.detach())

        return call

    def of_tensor(function: Callable[[nn.SparseTensor], Any]) -> Operation:
        """Each call makes a new tensor, and so new levels and maps."""
        return with_gradient(lambda leaf: function(nn.SparseTensor(leaf, cells)), features)

    def attention(x: Any) -> Any:
        return matmul(softmax(matrix.with_values(sddmm(matrix, x, x))), x)

    return {
        "compiled, inference": torch.no_grad()(
            lambda: [inference(nn.SparseTensor(features, cells)).F]
        ),
        "compiled, training": of_tensor(lambda x: training(x).F),
        "BatchNorm": of_tensor(lambda x: norm(x).F),
        "InstanceNorm": of_tensor(lambda x: instance_norm(x).F),
        "MaxPool": of_tensor(lambda x: pool(x).F),
        "SumPool, Unpool": of_tensor(lambda x: unpool(sum_pool(x)).F),
        "global pool, broadcast": of_tensor(
            lambda x: functional.broadcast(functional.global_max_pool(x), x).F
        ),
        "dense": of_tensor(lambda x: x.dense()),
        "prune": of_tensor(lambda x: functional.prune(x, kept).F),
        "union": of_tensor(lambda x: functional.union([x, other]).F),
        "OffsetConv": of_tensor(lambda x: offset_conv(x, other).F),
        "devoxelize": of_tensor(lambda x: functional.devoxelize(x, points)),
        "interpolate": of_tensor(lambda x: functional.interpolate(x, points)),
        "functional.voxelize": with_gradient(lambda x: functional.voxelize(x, points).F, rows),
        "segment_reduce": with_gradient(lambda x: functional.segment_reduce(x, segments), rows),
        "knn, gradient": with_gradient(lambda x: plait.knn(x, x[:16], 4).distances, rows),
        "permute, gradient": with_gradient(lambda x: plait.permute(x, (1, 0), op="exp"), rows),
        "sparse attention": with_gradient(attention, rows),
    }
