"""Layers against PyTorch's dense ones, and worked examples."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F

from plait import nn

SIDE = 8


def cloud(device, channels=4, rows=90, seed=0, **options):
    """Shuffled, interleaved clouds 0 and 2 of three."""
    torch.manual_seed(seed)
    cells = torch.stack(
        torch.unravel_index(torch.randperm(2 * SIDE**3)[:rows], (2, *[SIDE] * 3)), 1
    )
    cells[:, 0] *= 2
    features = torch.randn(rows, channels, dtype=torch.float64).to(device).requires_grad_()
    return nn.SparseTensor.from_indices(
        features, cells.int().to(device), spatial_shape=SIDE, **options
    )


def line(device, points, values, dtype=torch.float32, **options):
    features = torch.tensor(values, dtype=dtype, device=device)[:, None].requires_grad_()
    return nn.SparseTensor(features, torch.tensor(points, device=device)[:, None], **options)


def taps(device, weights, **options):
    layer = nn.SparseConv(1, 1, 1, len(weights), device=device, **options)
    layer.kernel.data[:, 0, 0] = torch.tensor(weights)
    return layer


def listed(x):
    return x.C[:, 0].tolist(), x.F[:, 0].tolist()


def at(volume, x):
    cloud, *cells = x.indices.long().unbind(1)
    return volume.movedim(1, -1)[(cloud, *(c // s for c, s in zip(cells, x.stride, strict=True)))]


def margins(layer):
    """For F.pad: the reach of the taps before and after a cell."""
    axes = list(zip(layer.kernel_size, layer.dilation, strict=True))
    return [n for k, d in reversed(axes) for n in ((k - 1) // 2 * d, k // 2 * d)]


def dense_conv(layer, volume):
    weight = layer.kernel.permute(2, 1, 0).unflatten(2, layer.kernel_size)
    padded = F.pad(volume, margins(layer))
    return F.conv3d(padded, weight, layer.bias, layer.stride, 0, layer.dilation, layer.groups)


def assert_same_with_gradients(ours, theirs, inputs):
    torch.testing.assert_close(ours, theirs)
    grad = torch.randn_like(ours)
    gradients = [torch.autograd.grad(y, inputs, grad, retain_graph=True) for y in (ours, theirs)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("generative", [False, True])
@pytest.mark.parametrize(
    ("size", "stride", "dilation", "groups"),
    [
        (3, 1, 1, 1),
        (1, 1, 1, 1),
        (1, 2, 1, 2),
        (2, 2, 1, 1),
        (3, 2, 2, 4),
        ((4, 1, 3), (1, 2, 4), (1, 1, 2), 2),
    ],
)
def test_convolution_equals_conv3d(device, size, stride, dilation, groups, generative):
    x = cloud(device)
    layer = nn.SparseConv3d(
        4,
        8,
        size,
        stride,
        dilation,
        True,
        torch.float64,
        device,
        groups=groups,
        generative=generative,
    )
    y, expected = layer(x), dense_conv(layer, x.dense())
    assert_same_with_gradients(y.F, at(expected, y), [x.F, layer.kernel, layer.bias])
    if generative:
        touched = (expected - layer.bias.view(-1, 1, 1, 1)).abs().amax(1) > 1e-12
        assert torch.equal(y.dense().ne(0).any(1), touched)
    elif stride == 1:
        assert torch.equal(y.indices, x.indices)
    else:
        step = torch.tensor([1, *y.stride], device=device)
        assert torch.equal(y.indices.long(), (x.indices // step * step).unique(dim=0))


@pytest.mark.parametrize("generative", [False, True])
@pytest.mark.parametrize(("size", "dilation"), [(2, 1), (3, 1), (4, 2)])
def test_transposed_convolution_equals_conv_transpose3d(device, size, dilation, generative):
    x = cloud(device)
    coarse = nn.AvgPool(3, 2)(x)
    layer = nn.SparseConv(
        3, 4, 3, size, 2, dilation, False, True, torch.float64, device, generative=generative
    )
    weight = layer.kernel.permute(1, 2, 0).unflatten(2, layer.kernel_size)
    full = F.conv_transpose3d(coarse.dense(), weight, stride=2, dilation=dilation)
    crop = slice((size - 1) // 2 * dilation, (size - 1) // 2 * dilation + SIDE)
    y, expected = layer(coarse), full[:, :, crop, crop, crop]
    assert_same_with_gradients(y.F, at(expected, y), [x.F, layer.kernel])
    if generative:
        assert torch.equal(y.dense().ne(0).any(1), expected.abs().amax(1) > 1e-12)
    else:
        assert y.C is x.C


@pytest.mark.parametrize(("size", "stride"), [(2, 2), (3, 1), (3, 2), (1, 2)])
def test_local_pools_equal_dense_ones_over_the_occupied_cells(device, size, stride):
    x = cloud(device)
    pools = [kind(3, size, stride) for kind in (nn.SumPool, nn.AvgPool, nn.MaxPool)]
    values, occupied = (
        F.pad(t.dense(), margins(pools[0])) for t in (x, x.with_features(x.F.detach() * 0 + 1))
    )
    sums, counts = (F.avg_pool3d(v, size, stride) * size**3 for v in (values, occupied))
    largest = F.max_pool3d(values.masked_fill(occupied == 0, -math.inf), size, stride)
    for pool, expected in zip(
        pools, [sums, sums / counts.clamp(min=1), largest.where(counts > 0, 0)], strict=True
    ):
        y = pool(x)
        assert_same_with_gradients(y.F, at(expected, y), [x.F])


@pytest.mark.parametrize("size", [(3, 3, 3), (4, 4, 4), (5, 2, 1)])
def test_a_pool_whose_size_is_its_stride_reduces_whole_blocks(device, size):
    x = cloud(device)
    values = F.pad(x.dense(), [n for k in reversed(size) for n in (0, -SIDE % k)])
    nn.SparseConv3d(4, 1, size, size).to(device, x.dtype)(x)  # leaves a map of centred windows
    y = nn.SumPool(3, size)(x)
    assert_same_with_gradients(y.F, at(F.avg_pool3d(values, size) * math.prod(size), y), [x.F])
    torch.testing.assert_close(nn.SumPool(3, size)(y).F.sum(0), x.F.sum(0))
    rows = line(device, [-3, -1, 0, 2, 5], [1, 2, 3, 5, 8])
    assert listed(nn.MaxPool(1, 3)(rows)) == ([-3, 0, 3], [2, 5, 8])
    assert listed(nn.AvgPool(1, 3)(rows)) == ([-3, 0, 3], [1.5, 4, 8])


def test_a_maximum_keeps_nan_and_minus_infinity(device):
    y = nn.MaxPool(1, 2)(line(device, [1, 2, 3, 4, 5], [-math.inf, math.nan, 1, -3, -2]))
    torch.testing.assert_close(
        y.F[:, 0].cpu(), torch.tensor([-math.inf, math.nan, -2]), equal_nan=True
    )


def test_global_pools_reduce_each_cloud_and_give_0_for_an_empty_one(device):
    x = cloud(device)
    first, last = (x.F[x.indices[:, 0] == b] for b in (0, 2))
    for pool, reduce in (
        (nn.GlobalSumPool, torch.sum),
        (nn.GlobalAvgPool, torch.mean),
        (nn.GlobalMaxPool, torch.amax),
    ):
        expected = torch.stack([reduce(first, 0), first[0] * 0, reduce(last, 0)])
        assert_same_with_gradients(pool()(x), expected, [x.F])
    assert nn.GlobalSumPool()(line(device, [0, 5], [1, 2])).tolist() == [3]


def test_gradcheck_through_an_encoder_and_decoder_with_duplicates(device):
    torch.manual_seed(0)
    points = torch.tensor([[3, 0], [0, 1], [1, 1], [0, 1], [-1, 2], [0, 1], [2, 0]], device=device)
    features = torch.randn(7, 2, dtype=torch.float64, device=device, requires_grad=True)
    x = nn.SparseTensor(features, points, duplicates="last")
    model = torch.nn.Sequential(
        nn.SparseConv(2, 2, 2, 3, groups=2, bias=True),
        nn.SparseConv(2, 2, 1, 2, 2),
        nn.SparseConv(2, 1, 2, 2, 2, transposed=True),
    ).to(device, torch.float64)
    names, parameters = zip(*model.named_parameters(), strict=True)

    def run(features, *values):
        values = dict(zip(names, values, strict=True))
        return torch.func.functional_call(model, values, (x.with_features(features),)).F

    assert torch.autograd.gradcheck(run, (features, *parameters))
    assert torch.autograd.gradgradcheck(run, (features, *parameters), fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_three_points_in_every_type(device, dtype):
    x, layer = line(device, [-1, 0, 1], [1, 2, 3], dtype), taps(device, [1, 1, 1], dtype=dtype)
    y = layer(x)
    y.F.sum().backward()
    assert (y.dtype, y.F[:, 0].tolist()) == (dtype, [3, 6, 5])
    assert (x.F.grad.ravel().tolist(), layer.kernel.grad.ravel().tolist()) == ([2, 3, 2], [3, 6, 5])


def test_worked_examples(device):
    coarse = taps(device, [1, 10, 100], stride=2)(line(device, [-3, -2, 1, 4], [1, 2, 3, 4]))
    assert listed(coarse) == ([-4, -2, 0, 4], [100, 21, 300, 40])
    coarse = coarse.with_features(torch.arange(1.0, 5, device=device)[:, None])
    fine = taps(device, [1, 10, 100], stride=2, transposed=True)(coarse)
    assert listed(fine) == ([-3, -2, 1, 4], [102, 20, 300, 40])
    assert listed(taps(device, [1, 1, 1], stride=2)(line(device, [-1], [1]))) == ([-2], [1])
    assert listed(taps(device, [1, 10], generative=True)(line(device, [0], [1]))) == (
        [-1, 0],
        [10, 1],
    )
    up = taps(device, [1, 10], stride=2, transposed=True, generative=True)
    assert listed(up(line(device, [600], [1], stride=2))) == ([600, 601], [1, 10])
    repeated = line(device, [1, 0, 1], [1, 2, 4], duplicates="last")
    assert listed(taps(device, [1, 1, 1])(repeated)) == ([1, 0, 1], [6, 6, 6])
    assert repeated.dense().tolist() == [[[2, 4]]]


def test_nan_reaches_only_its_neighbours(device):
    y = taps(device, [1, 1, 1])(line(device, [0, 1, 2, 3, 9], [math.nan, 1, 1, 1, 1]))
    assert y.F[:, 0].isnan().tolist() == [True, True, False, False, False]


def test_batch_norm_is_pytorchs_but_gives_one_row_the_running_statistics(device):
    x, ours, theirs = cloud(device), nn.BatchNorm(4), torch.nn.BatchNorm1d(4)
    ours.to(device, torch.float64), theirs.to(device, torch.float64)
    assert_same_with_gradients(ours(x).F, theirs(x.F), [x.F])
    for rows in (0, 1):
        few = nn.SparseTensor(x.F[:rows], x.C[:rows])
        torch.testing.assert_close(ours(few).F, theirs.eval()(few.F))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("name", ["ReLU", "ReLU6", "LeakyReLU", "GELU", "SiLU"])
def test_activations_are_pytorchs(device, name):
    x, theirs = line(device, [3, 0, 1], [-2, 0.5, 9]), getattr(torch.nn, name)()
    for layer in getattr(nn, name)(), nn.Pointwise(theirs):
        assert listed(layer(x)) == ([3, 0, 1], theirs(x.F)[:, 0].tolist())


def network(device):
    return torch.nn.Sequential(
        nn.SparseConv3d(4, 8, 3, bias=True),
        nn.BatchNorm(8),
        nn.MaxPool(3, 3, 1),
        nn.SparseConv3d(8, 8, 3, 2),
        nn.AvgPool(3, 2),
        nn.SparseConv3d(8, 8, 2, 4, transposed=True),
        nn.SparseConv3d(8, 2, 3, 2, generative=True),
    ).to(device)


@pytest.mark.parametrize("batch_dims", [None, [0, 0, 0]])
def test_an_empty_cloud_gives_empty_output_and_zero_gradients(device, batch_dims):
    model, rows = network(device), torch.zeros(0, 3, dtype=torch.int32, device=device)
    y = model(nn.SparseTensor(torch.zeros(0, 4, device=device), rows, batch_dims=batch_dims))
    y.F.sum().backward()
    assert (y.F.shape, y.C.shape) == ((0, 2), (0, 3))
    assert not any(p.grad.any() for p in model.parameters())


def test_layers_take_autograds_lazy_zeros_as_a_gradient(device):
    x, conv = cloud(device), nn.SparseConv3d(4, 4, 3).to(device, torch.float64)
    for layer in conv, nn.MaxPool(3, 3, 1), nn.compile(conv, x):
        assert not torch.autograd.grad(layer(x).F.sgn().sum(), x.F)[0].any()


def test_values_and_gradients_repeat_bit_for_bit(device):
    model = network(device)

    def run():
        y = model(cloud(device, rows=900).to(torch.float32))
        return y.F, *torch.autograd.grad(y.F.square().sum(), list(model.parameters()))

    torch.testing.assert_close(run(), run(), rtol=0, atol=0)


def test_pytorchs_conversion_to_synchronized_batch_norm(device):
    model = torch.nn.Sequential(nn.BatchNorm(4), nn.Pointwise(torch.nn.BatchNorm1d(4)))
    model = model.to(device, torch.float64)
    convert = torch.nn.SyncBatchNorm.convert_sync_batchnorm
    synced = copy.deepcopy(convert(convert(copy.deepcopy(model))))
    assert (type(synced[0]), type(synced[1][0])) == (nn.SyncBatchNorm, torch.nn.SyncBatchNorm)
    x = cloud(device)
    torch.testing.assert_close(synced(x).F, model(x).F)
    lone = nn.SparseTensor(x.F[:1], x.C[:1])
    torch.testing.assert_close(synced[0](lone).F, model[0](lone).F)
    torch.testing.assert_close(synced.state_dict(), model.state_dict())
