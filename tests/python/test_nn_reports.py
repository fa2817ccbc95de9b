"""What users of other sparse convolution libraries have reported as broken or missing.

The base case is the points 0, 1, 2 with features 1, 2, 3 under three weights of 1. Its other types,
gradients, bias and autocast, empty clouds and tap orders are in the other test_nn and compat files.
"""

import pytest
import torch
from test_nn_layers import line, listed, taps

from plait import nn
from plait.compat import spconv


@pytest.mark.large
def test_features_of_over_2_gib(device):
    rows = 4_200_000
    points = torch.arange(rows, dtype=torch.int32, device=device)[:, None]
    layer = nn.SparseConv(1, 128, 128, 3, device=device).requires_grad_(False)
    layer.kernel[:] = torch.eye(128)
    y = layer(nn.SparseTensor(torch.ones(rows, 128, device=device), points)).F
    assert [bound.item() for bound in y[1:-1].aminmax()] == [3, 3]
    assert (y[[0, -1]] == 2).all()


@pytest.mark.parametrize("extent", [301, 512, 10**9])
def test_a_transposed_output_does_not_depend_on_the_extent(device, extent):
    x = line(device, [600], [1], stride=2, spatial_shape=2 * extent)
    up = taps(device, [1, 10], stride=2, transposed=True, generative=True)
    assert listed(up(x)) == ([600, 601], [1, 10])
    x = spconv.SparseConvTensor(x.F, (x.indices // 2).int(), [extent], 1)
    y = spconv.SparseConvTranspose1d(1, 1, 2, 2).to(device)(x)
    assert y.indices.tolist() == [[0, 600], [0, 601]]


def test_sums_that_cancel_have_the_same_bits_in_100_runs(device):
    layer, results = taps(device, [1, 1, 1]), set()
    for _ in range(100):
        x = line(device, [0, 1, 2], [1e8, 1, -1e8])
        y = layer(x).F
        values = y, *torch.autograd.grad(y, [x.F, layer.kernel], x.F)
        results.add(
            tuple(torch.cat([v.detach().ravel() for v in values]).view(torch.int32).tolist())
        )
    assert len(results) == 1


def test_a_compiled_layer_takes_a_longer_cloud(device):
    torch.compiler.reset()
    compiled = torch.compile(taps(device, [1, 1, 1]), backend="aot_eager")
    assert listed(compiled(line(device, [0, 1, 2], [1, 2, 3])))[1] == [3, 6, 5]
    assert listed(compiled(line(device, [0, 1, 2, 3], [1, 2, 3, 4])))[1] == [3, 6, 9, 7]


def test_a_strided_layer_keeps_a_lone_point(device):
    origin = torch.zeros(1, 3, dtype=torch.int32, device=device)
    layer = nn.SparseConv3d(1, 2, 3, 2, device=device)
    y = layer(nn.SparseTensor(torch.ones(1, 1, device=device), origin))
    assert torch.equal(y.C, origin)
    assert torch.equal(y.F, layer.kernel[13])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_a_full_block_of_128_channels_gives_1024_every_run(device, dtype):
    layer = nn.SparseConv3d(128, 128, 2, 2, dtype=dtype, device=device)
    torch.nn.init.ones_(layer.kernel)
    block = torch.ones(2, 2, 2, device=device).nonzero()
    for _ in range(10):
        y = layer(nn.SparseTensor(torch.ones(8, 128, dtype=dtype, device=device), block))
        assert y.F.tolist() == [[1024] * 128]


def test_depthwise_channels_stay_apart(device):
    layer = nn.SparseConv(1, 2, 2, 3, groups=2, device=device)
    torch.nn.init.ones_(layer.kernel)
    x = nn.cat([line(device, [0, 1, 2], values) for values in ([1, 2, 3], [10, 20, 30])])
    assert layer(x).F.T.tolist() == [[3, 6, 5], [30, 60, 50]]


def test_one_input_under_both_rules_for_strided_outputs(device):
    x = line(device, [1, 4, 7], [1, 1, 1])
    assert listed(taps(device, [1, 1, 1], stride=2)(x))[0] == [0, 4, 6]
    x = spconv.SparseConvTensor(x.F, x.indices.int(), [10], 1)
    y = spconv.SparseConv1d(1, 1, 3, 2, 1).to(device)(x)
    assert y.indices[:, 1].tolist() == [0, 1, 2, 3, 4]
