"""Instance norm, and a compiled model's operations along rows, against PyTorch in float64."""

import copy

import pytest
import torch
import torch.nn.functional as F

from plait import nn

TOLERANCES = {torch.float64: 1e-9, torch.float32: 2e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def batch(device, counts, channels, dtype, interleaved=False):
    generator = torch.Generator().manual_seed(channels)
    clouds = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    cells = torch.randperm(len(clouds), generator=generator)
    if interleaved:
        clouds = clouds[torch.randperm(len(clouds), generator=generator)]
    features = torch.randn(len(clouds), channels, generator=generator) + clouds[:, None] % 5
    indices = torch.stack([clouds, cells], dim=1).to(device)
    features = features.to(device, dtype).requires_grad_()
    return nn.SparseTensor.from_indices(features, indices, batch_size=len(counts))


def with_random_parameters(layer, device):
    generator = torch.Generator().manual_seed(0)
    for parameter in layer.parameters():
        parameter.data.normal_(generator=generator)
    return layer.to(device)


def assert_matches(got, wanted, own, reference):
    """Compares two results and the gradients of their inputs, as shares of their norms."""
    grad = torch.linspace(0, 1e3, got.numel(), device=got.device).sin().view_as(got).to(got.dtype)
    ours = got, *torch.autograd.grad(got, own, grad)
    theirs = wanted, *torch.autograd.grad(wanted, reference, grad.double())
    for value, exact in zip(ours, theirs, strict=True):
        assert (value - exact).norm() <= TOLERANCES[got.dtype] * exact.norm()


def by_clouds(features, clouds, weight, bias, eps):
    result = torch.zeros_like(features)
    for cloud in clouds.unique():
        own = features[clouds == cloud]
        variance, mean = torch.var_mean(own, dim=0, correction=0)
        result[clouds == cloud] = (own - mean) * (variance + eps).rsqrt() * weight + bias
    return result


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("counts", "channels", "interleaved"),
    [
        ([700], 64, False),
        ([0, 31, 33, 0, 0, 64, 1, 2, 300, 0], 19, False),
        ([40, 0, 1, 150], 8, True),
        ([3] * 50, 1, True),
    ],
)
@pytest.mark.parametrize("compiles", [False, True])
def test_instance_norm_of_any_clouds(device, dtype, counts, channels, interleaved, compiles):
    x = batch(device, counts, channels, dtype, interleaved)
    layer = with_random_parameters(nn.InstanceNorm(channels, 0.01), device)
    layer.to(torch.promote_types(dtype, torch.float32))
    own = [x.F, *layer.parameters()]
    features, *vectors = wide = [tensor.detach().double().requires_grad_() for tensor in own]
    wanted = by_clouds(features, x.indices[:, 0], *vectors, 0.01)
    assert_matches((nn.compile(layer, x) if compiles else layer)(x).F, wanted, own, wide)


def test_instance_norm_keeps_a_small_spread_about_a_large_mean(device):
    x = batch(device, [5000, 3000], 8, torch.float32)
    features = x.F.detach() + 1e4
    features[0] = 1e4 + 30
    wanted = by_clouds(features.double(), x.indices[:, 0], 1, 0, 1e-5)
    got = nn.InstanceNorm(8, affine=False)(x.with_features(features)).F
    torch.testing.assert_close(got.double(), wanted, atol=2e-3, rtol=1e-4)


def test_instance_norm_of_no_rows_has_zero_gradients(device):
    x, layer = batch(device, [0, 0], 4, torch.float32), nn.InstanceNorm(4, device=device)
    layer(x).F.sum().backward()
    assert layer.weight.grad.tolist() == layer.bias.grad.tolist() == [0] * 4


class AlongRows(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.norm = torch.nn.LayerNorm(channels)

    def forward(self, x):
        return torch.cat([self.norm(x.F), F.log_softmax(x.F, dim=1)], dim=1)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16])
@pytest.mark.parametrize("channels", [3, 16, 19, 40, 96, 257, 1024])
def test_a_compiled_layer_norm_and_softmax_of_any_width(device, dtype, channels):
    x = batch(device, [37, 6], channels, dtype)
    model = with_random_parameters(AlongRows(channels), device).to(dtype)
    exact, wide = copy.deepcopy(model).double(), x.detach().to(torch.float64)
    wide.requires_grad = True
    inputs = [x.F, *model.parameters()], [wide.F, *exact.parameters()]
    assert_matches(nn.compile(model, x)(x), exact(wide), *inputs)
