"""One call of every operation: those of bench/workloads/operations.py, and the others."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch

import plait
from bench.workloads.operations import operations
from plait import nn
from plait.cytometry import logicle
from plait.nn import functional
from plait.sparse import Matmul, NamedFormats, Tensor, matmul, sddmm, softmax


def searches(array, count, seed):
    random = np.random.default_rng(seed)
    points, rows, few = (
        array(random.random(shape, np.float32)) for shape in ((count, 3), (count, 16), (32, 16))
    )
    halves = array(random.random((count, 16)).astype(np.float16))
    allowed, index = array(np.arange(32) % 3 > 0), plait.KnnIndex(few, metric="cosine")
    radius = count ** (-1 / 3)

    def added():
        grown = plait.KnnIndex(few)
        grown.add(few)
        return grown.query(rows, 4)

    return {
        "knn, cosine": lambda: index.query(rows, 4),
        "knn, inner product": lambda: plait.knn(rows, few, 4, metric="inner_product"),
        "knn, float16": lambda: plait.knn(halves, halves[:16], 4),
        "knn, allowed": lambda: plait.knn(rows, few, 4, allowed=allowed),
        "KnnIndex.add": added,
        "radius_graph": lambda: plait.radius_graph(points, points, radius),
        "KnnIndex.radius_graph": lambda: index.radius_graph(rows, 0.2),
        "farthest_points": lambda: plait.farthest_points(points, 8),
        "kmeans": lambda: plait.kmeans(rows, 3, iterations=2)[:2],
        "metacluster": lambda: [plait.metacluster(few, 4)],
        "logicle": lambda: [logicle(points)],
    }


def permutations(array, count, seed):
    random = np.random.default_rng(seed)
    a, old = array(random.random((count, 16), np.float32)), array(np.ones((16, count), np.float32))
    pixels = array(random.integers(256, size=(count, 16), dtype=np.uint8))
    return {
        "permute, beta": lambda: [
            plait.permute(a, (1, 0), beta=0.5, out=plait.permute(old, (0, 1)))
        ],
        "permute, uint8": lambda: [plait.permute(pixels, (1, 0), dtype="float32")],
    }


def sparse_matrix(array, count, random):
    places = array(random.integers(count, size=(4 * count, 2), dtype=np.int32))
    values = array(random.random(4 * count, np.float32))
    return Tensor.from_coo(places, values, (count, count)).convert(NamedFormats.CSR)


def sparse_operations(array, count, seed):
    random = np.random.default_rng(seed)
    a, b = (sparse_matrix(array, count, random) for _ in range(2))
    x, picked = array(random.random((count, 8), np.float32)), random.integers(count, size=8)
    pairs = Tensor.from_package(array(np.tile(np.float32([0, 1, 2, 0]), (count, 2))))

    def stored(tensor):
        return tensor.pos(1), tensor.crd(1), tensor.val

    def planned():
        """Threads may not share a `Matmul`, so each call makes its own."""
        with Matmul(a, b) as plan:
            return [plan.execute().val for _ in range(2)]

    return {
        "a + a.T": lambda: stored(a + a.T),
        "a * b": lambda: stored(a * b),
        "a * dense": lambda: [(a * x[:, 0]).val],
        "abs(a) / 2": lambda: [(abs(a) / 2).val],
        "sum": lambda: [a.sum(axis=0)],
        "diagonal": lambda: [a.diagonal()],
        "tril": lambda: stored(a.tril()),
        "indexing": lambda: stored(a[picked, 1:]),
        "coordinates": a.coordinates,
        "convert, structured": lambda: [pairs.convert(NamedFormats.Structured(2, 4)).val],
        "rmatmat": lambda: [a.rmatmat(x)],
        "SpGEMM": lambda: stored(a @ b),
        "SpGEMM, masked": lambda: stored(matmul(a, a, mask=a, semiring="min_plus")),
        "SpGEMM, planned": planned,
        "sddmm": lambda: [sddmm(a, x, x)],
        "softmax": lambda: [softmax(a.with_values(a.val)).val],
    }


def seeded(model, seed):
    """The model with weights that follow from the seed alone."""
    generator = torch.Generator().manual_seed(seed)
    for parameter in model.parameters():
        parameter.data.uniform_(-0.5, 0.5, generator=generator)
    return model


def down_and_up():
    down, up = nn.SparseConv3d(8, 8, 2, 2), nn.SparseConv3d(8, 8, 2, 2, transposed=True)
    return seeded(torch.nn.Sequential(down, nn.BatchNorm(8), nn.ReLU(), up), 0)


@cache
def network_file():
    example = nn.SparseTensor(torch.ones(1, 8), torch.zeros(1, 3, dtype=torch.int32))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "net.plait")
        nn.compile(down_and_up(), example).save(path, voxel_size=1, fields=[*"xyz", 1, 2, 3, 4, 5])
        return path.read_bytes()


def cloud(count, random):
    """Points that fill about a quarter of the unit cells of a cube."""
    return random.random((count, 3), np.float32) * round((4 * count) ** (1 / 3))


def networks(array, count, seed, device):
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


def in_pytorch(device, count, seed):
    """The calls that need PyTorch. Most give a result and the gradient of their input."""
    random = np.random.default_rng(seed)

    def array(values):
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

    def with_gradient(function, values):
        def call():
            leaf = values.detach().requires_grad_()
            result = function(leaf)
            return result.detach(), *torch.autograd.grad(result, leaf, result.detach())

        return call

    def of_tensor(function):
        """Each call makes a new tensor, and so new levels and maps."""
        return with_gradient(lambda leaf: function(nn.SparseTensor(leaf, cells)), features)

    def attention(x):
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


def every_operation(array, device, count, seed):
    """Each call works on about `count` rows of `array`'s library, or of PyTorch if it must."""
    calls = operations(array, count, seed)
    for subject in (searches, permutations, sparse_operations):
        calls |= subject(array, count, seed)
    return calls | networks(array, count, seed, device) | in_pytorch(device, count, seed)


def on_host(arrays):
    return [array.cpu().numpy() if torch.is_tensor(array) else array for array in arrays]
