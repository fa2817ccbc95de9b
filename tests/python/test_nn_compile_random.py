"""Compiled random models give the models' own values, gradients and running statistics."""

import copy

import pytest

torch = pytest.importorskip("torch")

from random_networks import RandomNetwork, RandomSpconvNetwork, random_cloud  # noqa: E402

import plait.compat.spconv.pytorch as spconv  # noqa: E402
from plait import nn  # noqa: E402

CHANNELS = 3


def flat(value):
    """A result's floating tensors, and everything else about it."""
    if isinstance(value, nn.SparseTensor):
        return [value.F], [value.indices.tolist(), value.stride, len(value._levels)]
    if isinstance(value, spconv.SparseConvTensor):
        rest = [value.indices.tolist(), value.spatial_shape, list(value.indice_dict)]
        return [value.features], rest
    if isinstance(value, (tuple, list, dict)):
        parts = [flat(part) for part in (value.values() if isinstance(value, dict) else value)]
        return [t for tensors, _ in parts for t in tensors], [type(value), *(r for _, r in parts)]
    return ([value], []) if torch.is_tensor(value) else ([], [value])


def run(model, make_input, features):
    """Everything that a training step shows."""
    features = features.clone().requires_grad_()
    model.zero_grad()
    tensors, rest = flat(model(make_input(features)))
    generator = torch.Generator().manual_seed(0)
    weights = [torch.randn(t.shape, generator=generator).to(t) for t in tensors]
    sum((t * w).sum() for t, w in zip(tensors, weights, strict=True)).backward()
    grads = {name: parameter.grad for name, parameter in model.named_parameters()}
    return {
        "results": tensors,
        "input": features.grad,
        **grads,
        **dict(model.named_buffers()),
    }, rest


def compare(model, example, clouds, device):
    twin = copy.deepcopy(model).to(device)
    fast = nn.compile(model.to(device), example)
    for training, (make_input, features) in zip((True, False, True), clouds, strict=True):
        got, got_rest = run(fast.train(training), make_input, features)
        wanted, wanted_rest = run(twin.train(training), make_input, features)
        assert got_rest == wanted_rest
        # PyTorch's hardsigmoid has a float32 sixth in it, even in float64.
        torch.testing.assert_close(got, wanted, rtol=1e-6, atol=1e-6)
        with torch.no_grad():  # which fuses more
            got, wanted = (flat(m(make_input(features)))[0] for m in (fast, twin))
        torch.testing.assert_close(got, wanted, rtol=1e-6, atol=1e-6)


def native_input(seed, indices, clouds):
    """By the seed, one cloud, a batch, a batch within a shape, or interleaved clouds."""
    cells = indices[:, 1:] if seed % 4 == 2 else indices[:, 1:].long() - 5
    if seed % 4 == 0:
        return lambda f: nn.SparseTensor(f, cells)
    if seed % 4 == 3:
        mixed = indices[torch.arange(len(indices)).flip(0)]
        return lambda f: nn.SparseTensor.from_indices(f, mixed, batch_size=clouds)
    boundaries = [0, *(int((indices[:, 0] <= cloud).sum()) for cloud in range(clouds))]
    shape = 12 if seed % 4 == 2 else None
    return lambda f: nn.SparseTensor(f, cells, batch_dims=boundaries, spatial_shape=shape)


@pytest.mark.parametrize("seed", range(28))
def test_random_models_of_plait_nn(device, seed):
    axes = 2 + seed // 4 % 2

    def cloud(number, sizes, device):
        sizes = sizes[:1] if seed % 4 == 0 else sizes
        features, indices = random_cloud(number, axes, CHANNELS, sizes, device=device)
        return native_input(seed, indices, len(sizes)), features

    make_input, features = cloud(0, [40, 30], "cpu")
    model = RandomNetwork(seed, make_input(features))
    make_input, features = cloud(0, [40, 30], device)
    others = [cloud(i, sizes, device) for i, sizes in enumerate([[90, 0, 140], [7, 60], [1]], 1)]
    compare(model, make_input(features), others, device)


class Neck(torch.nn.Module):
    """The layers that join different sets, as a detector's neck does."""

    def __init__(self):
        super().__init__()
        self.down, self.norm = nn.SparseConv(2, CHANNELS, 8, 3, 2), nn.InstanceNorm(8)
        self.grow = nn.SparseConv(2, 8, CHANNELS, 2, 2, transposed=True, generative=True)
        self.unpool, self.onto = nn.Unpool(2, 2), nn.OffsetConv(CHANNELS, 8, [[0, 1], [-2, 1]])

    def forward(self, x):
        coarse = self.norm(self.down(x))
        both = nn.functional.union([self.grow(coarse), x])
        means = nn.functional.broadcast(nn.GlobalAvgPool()(coarse), x)
        return both, self.onto(both, x) + self.unpool(coarse) + means, self.down(both)


@pytest.mark.parametrize("form", range(4))
def test_unions_unpooling_and_other_offsets(device, form):
    def cloud(number, sizes):
        sizes = sizes[:1] if form == 0 else sizes
        features, indices = random_cloud(number, 2, CHANNELS, sizes, device=device)
        return native_input(form, indices, len(sizes)), features

    (make_input, features), *others = map(cloud, range(4), [[9], [50, 0, 70], [7, 60], [30]])
    compare(Neck().double(), make_input(features), others, device)


@pytest.mark.parametrize("seed", range(10))
def test_random_models_of_spconv(device, seed):
    axes = 2 + seed % 2

    def cloud(number, sizes, device):
        features, indices = random_cloud(number, axes, CHANNELS, sizes, device=device)
        indices = indices.flip(0) if number % 2 else indices
        return lambda f: spconv.SparseConvTensor(f, indices, [12] * axes, len(sizes)), features

    make_input, features = cloud(0, [40, 30], "cpu")
    model = RandomSpconvNetwork(seed, make_input(features))
    make_input, features = cloud(0, [40, 30], device)
    others = [cloud(i, sizes, device) for i, sizes in enumerate([[90, 0, 140], [9, 60], [70]], 1)]
    compare(model, make_input(features), others, device)
