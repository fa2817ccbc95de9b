"""Compiled models in 16 bits, whose layers a GPU fuses, beside the same models in float64."""

import copy

import pytest
import torch
from random_networks import random_cloud

import plait
from plait import nn
from plait.compat.spconv import pytorch as spconv

TOLERANCES = {torch.float16: 4e-3, torch.bfloat16: 3e-2}


def unit(narrow, wide, size, **options):
    return torch.nn.Sequential(nn.SparseConv3d(narrow, wide, size, **options), nn.BatchNorm(wide))


class Blocks(torch.nn.Module):
    """A residual block with a projection, one without, and a `cat` of that with the input."""

    def __init__(self, narrow, wide, projects_first):
        super().__init__()
        self.first, self.second = unit(narrow, wide, 3), unit(wide, wide, 3)
        self.projection, self.projects_first = unit(narrow, wide, 1), projects_first
        self.third, self.relu = unit(wide, wide, 3, bias=True), nn.ReLU()

    def forward(self, x):
        early = self.projection(x) if self.projects_first else None
        y = self.second(self.relu(self.first(x)))
        y = self.relu(y + (early if self.projects_first else self.projection(x)))
        return nn.cat([x, self.relu(self.third(y) + y)]).F


def with_statistics(model):
    torch.manual_seed(0)
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm1d):
            for vector in norm.weight, norm.bias, norm.running_mean:
                vector.data.normal_()
            norm.running_var.uniform_(0.01, 1)
    return model


def error(got, wanted):
    return float((got.double() - wanted).norm() / wanted.norm())


def cloud(channels, rows, device):
    generator = torch.Generator().manual_seed(rows)
    side = round((3 * rows) ** (1 / 3)) + 1
    places = torch.randperm(side**3, generator=generator)[:rows]
    cells = torch.stack(torch.unravel_index(places, (side,) * 3), 1).int()
    return torch.randn(rows, channels, generator=generator).to(device), cells.to(device)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("narrow", "wide"),
    [(8, 32), (24, 64), (128, 96), (72, 88), (64, 128), (40, 192), (16, 256), (5, 50)],
)
def test_fused_inference(device, dtype, narrow, wide, tmp_path):
    model = with_statistics(Blocks(narrow, wide, projects_first=narrow % 16 == 0)).to(device).eval()
    exact = copy.deepcopy(model).double()
    features, cells = cloud(narrow, 150, device)
    fast = nn.compile(model, nn.SparseTensor(features, cells))
    fast.save(tmp_path / "blocks.plait")
    saved = plait.Network(tmp_path / "blocks.plait", device=str(device), dtype=dtype)
    for rows in (1, 385) if device == "cpu" else (1, 385, 5000, 80001):
        features, cells = cloud(narrow, rows, device)
        with torch.no_grad():
            wanted = exact(nn.SparseTensor(features.double(), cells))
            got = copy.deepcopy(fast).to(dtype)(nn.SparseTensor(features.to(dtype), cells))
            assert error(got, wanted) < TOLERANCES[dtype]
            assert error(saved(features, cells).features, wanted) < TOLERANCES[dtype]
            with torch.autocast(features.device.type, dtype):
                assert error(fast(nn.SparseTensor(features, cells)), wanted) < TOLERANCES[dtype]


@pytest.mark.parametrize(("narrow", "wide"), [(24, 64), (128, 96), (16, 256)])
@pytest.mark.parametrize("training", [False, True])
def test_gradients_under_autocast(device, narrow, wide, training):
    model = with_statistics(Blocks(narrow, wide, False)).to(device).train(training)
    model.relu = torch.nn.Identity()  # whose signs rounding would flip
    exact = copy.deepcopy(model).double()
    features, cells = cloud(narrow, 300 if device == "cpu" else 20000, device)
    weights = torch.randn(len(cells), narrow + wide, device=device)
    (exact(nn.SparseTensor(features.double(), cells)) * weights).sum().backward()
    with torch.autocast(features.device.type, torch.float16):
        x = nn.SparseTensor(features, cells)
        (nn.compile(model, x)(x) * weights).sum().backward()
    largest = max(parameter.grad.norm() for parameter in exact.parameters())
    for got, wanted in zip(model.parameters(), exact.parameters(), strict=True):
        assert (got.grad - wanted.grad).norm() < 4e-3 * wanted.grad.norm() + 1e-4 * largest


def test_weights_that_the_engine_views_itself_may_change_their_strides(device):
    layers = spconv.SubMConv3d(4, 6, 3), spconv.SparseConv3d(6, 6, (3, 1, 2), 2)
    model = spconv.SparseSequential(*layers).to(device, torch.float64)
    twin = copy.deepcopy(model)
    features, indices = random_cloud(0, 3, 4, [60, 30], device=device)
    x = spconv.SparseConvTensor(features, indices, [12] * 3, 2)
    fast = nn.compile(model, x)
    assert len(fast._traces[0][1].layouts) == 2
    for memory_format in torch.contiguous_format, torch.channels_last_3d:
        model.to(memory_format=memory_format)
        for module in fast, twin:
            module.zero_grad()
            module(x).features.sin().sum().backward()
        for got, wanted in zip(model.parameters(), twin.parameters(), strict=True):
            torch.testing.assert_close(got.grad, wanted.grad)
