"""Pools' derivatives, set operations, points, broadcast and instance norm, against slow forms."""

import gc
import itertools
import math
import weakref

import pytest
import torch
import torch.nn.functional as F
from test_nn_layers import assert_same_with_gradients, cloud, line, listed

import plait
from plait import nn
from plait.nn import functional


def by_cell(x):
    return {tuple(cell): row for cell, row in zip(x.indices.tolist(), x.F, strict=True)}


def on_features(function, x):
    def run(features):
        y = function(x.with_features(features))
        return y.F if isinstance(y, nn.SparseTensor) else y

    return run


def with_gradient(y, x):
    return y, *torch.autograd.grad(y.sum(), x.F)


OPERATIONS = {
    "max": nn.MaxPool(3, 3, 2),
    "mean": nn.AvgPool(3, 5, 1),
    "unpool": torch.nn.Sequential(nn.SumPool(3, 4), nn.Unpool(3, 5, 4)),
    "global max": nn.GlobalMaxPool(),
    "global mean": nn.GlobalAvgPool(),
    "dense": lambda x: x.dense(),
    "dense last": lambda x: x.dense(9, origin=-1, channels_first=False),
    "instance norm": nn.InstanceNorm(2, affine=False),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_derivatives_of_both_orders_and_both_modes(device, name):
    x = cloud(device, channels=2, rows=14)
    run = on_features(OPERATIONS[name], x)
    assert torch.autograd.gradcheck(run, x.F, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(run, x.F, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.usefixtures("fullgraph")
def test_pools_whose_maps_are_ready_compile_to_one_graph(device):
    def run(x):
        y = nn.functional.broadcast(pools[0](x), x) + pools[1](x) + pools[2](x)
        return y.F.sin()

    torch.compiler.reset()
    pools = nn.GlobalMaxPool(), nn.MaxPool(3, 3, 1), nn.AvgPool(3, 3, 1)
    compiled = torch.compile(run, fullgraph=True, backend="aot_eager")
    for rows in (50, 70):
        x = cloud(device, rows=rows)
        torch.testing.assert_close(*(with_gradient(f(x), x) for f in (run, compiled)))
    x.C[0] += 1
    with pytest.raises(ValueError, match="changed in place"):
        compiled(x)


def test_the_dense_form_compiles(device):
    torch.compiler.reset()
    x = cloud(device)
    compiled = torch.compile(lambda x: x.dense().sin(), backend="aot_eager")
    torch.testing.assert_close(with_gradient(compiled(x), x), with_gradient(x.dense().sin(), x))


def test_pools_over_duplicates_have_the_right_gradient(device):
    x = line(device, [1, 0, 1, 1], [1, 2, 3, 4], duplicates="last")
    for pool, expected in (nn.SumPool(1, 3, 1), [0, 4, 0, 4]), (nn.MaxPool(1, 3, 1), [0, 0, 0, 4]):
        assert torch.autograd.grad(pool(x).F.sum(), x.F)[0].ravel().tolist() == expected
    assert torch.autograd.grad(x.dense().sum(), x.F)[0].ravel().tolist() == [0, 1, 0, 1]


def test_integer_features_stay_exact(device):
    big = 2**60 + 1
    features = torch.tensor([[big], [-5], [big - 1]], device=device)
    rows = torch.tensor([[0], [3], [1]], device=device)
    x = nn.SparseTensor(features, rows, batch_dims=[0, 3, 3])
    assert listed(nn.MaxPool(1, 2)(x)) == ([0, 2], [big, -5])
    assert nn.GlobalMaxPool()(x).tolist() == [[big], [0]]
    assert nn.GlobalSumPool()(x).tolist() == [[2 * big - 6], [0]]
    assert x.dense()[0].tolist() == [[big, big - 1, 0, -5]]
    assert x.with_features(features > 0).dense()[0].tolist() == [[True, True, False, False]]


def test_a_half_precision_mean_does_not_overflow(device):
    x = line(device, [0, 1], [60000, 60000], torch.float16)
    assert nn.AvgPool(1, 2)(x).F.item() == nn.GlobalAvgPool()(x).item() == 60000


def test_a_union_adds_by_cell(device):
    parts = [cloud(device, rows=300, seed=seed) for seed in range(3)]
    y, tables = functional.union(parts), [by_cell(x) for x in parts]
    cells = sorted(set().union(*tables))
    assert list(by_cell(y)) == cells
    expected = [sum(table[cell] for table in tables if cell in table) for cell in cells]
    assert_same_with_gradients(y.F, torch.stack(expected), [x.F for x in parts])
    assert (y.spatial_shape, y.batch_size) == (parts[0].spatial_shape, 3)
    wide = line(device, [2**40, 1], [1, 2])
    narrow = nn.SparseTensor(wide.F, wide.C.int())
    assert listed(functional.union([wide])) == ([1, 2**40], [2, 1])
    assert listed(functional.union([narrow, wide, narrow])) == ([0, 1, 2**40], [2, 6, 1])


def test_what_joins_two_sets_is_freed_with_either(device):
    x, other = cloud(device), cloud(device, seed=1)
    layer = nn.OffsetConv(4, 1, [[0, 0, 1]]).to(device, x.dtype)
    gc.disable()
    try:
        results = functional.union([x, other]), layer(x, other), layer(other, x)
        sets = [weakref.ref(y._levels[-1]) for y in results[:2]]
        del other, results
        assert [alive() for alive in sets] == [None, None]
    finally:
        gc.enable()


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_pruned_tensor_is_one_made_from_the_kept_rows(device, share):
    x = cloud(device, rows=300)
    model = torch.nn.Sequential(
        nn.SparseConv3d(4, 4, 3, 2),
        nn.SparseConv3d(4, 4, 3, 2, transposed=True),
        nn.InstanceNorm(4),
    ).to(device, x.dtype)
    for source in (x, nn.SumPool(3, 2)(x)):
        mask = torch.rand(source.n, device=device) < share
        kept = functional.prune(source, mask)
        made = nn.SparseTensor.from_indices(
            source.F[mask], source.indices[mask], batch_size=3, stride=source.stride
        )
        assert torch.equal(model(kept).indices, made.indices)
        torch.testing.assert_close(model(kept).F, model(made).F)
        (grad,) = torch.autograd.grad(kept.F.sum(), source.F)
        assert torch.equal(grad[:, 0], mask.double())


def test_a_convolution_takes_any_offsets_and_any_outputs(device):
    x, onto = cloud(device, rows=400), cloud(device, rows=60, seed=1)
    offsets = [[0, 0, 0], [2, -1, 0], [-3, 0, 1], [2, -1, 0]]
    layer = nn.OffsetConv(4, 2, offsets, bias=True).to(device, x.dtype)
    y, table, expected = layer(x, onto), by_cell(x), []
    for b, *cell in onto.indices.tolist():
        taps = [(b, *map(sum, zip(cell, offset, strict=True))) for offset in offsets]
        hits = [table[tap] @ layer.kernel[k] for k, tap in enumerate(taps) if tap in table]
        expected.append(sum(hits, layer.bias))
    assert y.C is onto.C
    assert_same_with_gradients(y.F, torch.stack(expected), [x.F, layer.kernel])


def test_the_offsets_of_a_cube_give_the_usual_layers(device):
    x, cube = cloud(device), plait.kernel_offsets(3, 3)
    coarse = nn.SumPool(3, 2)(x)
    for offsets, given, onto, options in [
        (cube, coarse, None, {}),
        (cube, x, coarse, {"stride": 2}),
        (-cube, coarse, x, {"stride": 2, "transposed": True}),
    ]:
        usual = nn.SparseConv3d(4, 2, 3, groups=2, **options).to(device, x.dtype)
        layer = nn.OffsetConv(4, 2, offsets, groups=2).to(device, x.dtype)
        layer.load_state_dict(usual.state_dict())
        torch.testing.assert_close(layer(given, onto).F, usual(given).F)


def test_unpooling_copies_blocks_and_sums_wider_windows(device):
    coarse = nn.SumPool(1, 2)(line(device, [2, 0, 1], [30, 1, 2]))
    assert listed(nn.Unpool(1, 2)(coarse)) == ([2, 0, 1], [30, 3, 3])
    assert listed(nn.Unpool(1, 3, 2)(coarse)) == ([2, 0, 1], [30, 3, 33])


def test_broadcast_and_instance_norm_work_cloud_by_cloud(device):
    x = cloud(device)
    clouds = x.indices[:, 0].long()
    rows = torch.randn(3, 5, dtype=x.dtype, device=device, requires_grad=True)
    assert_same_with_gradients(functional.broadcast(rows, x).F, rows[clouds], [rows])
    layer = nn.InstanceNorm(4).to(device, x.dtype)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    expected = torch.zeros_like(x.F)
    for b in (0, 2):
        own = x.F[clouds == b].T[None]
        expected[clouds == b] = F.instance_norm(own, weight=layer.weight, bias=layer.bias)[0].T
    assert_same_with_gradients(layer(x).F, expected, [x.F, *layer.parameters()])
    one = line(device, [0, 5], [1000, 3000], torch.float16)
    assert listed(nn.InstanceNorm(1, device=device)(one))[1] == [-1, 1]
    assert listed(functional.broadcast(nn.GlobalSumPool()(one), one))[1] == [4000, 4000]


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "first"])
def test_segment_reductions_equal_pytorchs(device, reduce):
    torch.manual_seed(0)
    features = torch.randn(500, 3, dtype=torch.float64, device=device, requires_grad=True)
    index = torch.randint(-1, 4, (500,), device=device)
    one = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "first": lambda v, _: v[0]}
    expected = [*(one[reduce](features[index == s], 0) for s in range(4)), features[0] * 0]
    found = functional.segment_reduce(features, index, reduce, 5)
    assert_same_with_gradients(found, torch.stack(expected), [features])
    assert functional.segment_reduce(features[:0], index[:0], reduce).shape == (0, 3)


def test_points_go_to_voxels_and_back(device):
    points = torch.tensor([[0.85], [-0.1], [0.55], [math.nan], [0.6]], device=device)
    features = torch.tensor([[1.0], [2], [4], [9], [7]], device=device, requires_grad=True)
    clouds = {"batch_dims": [0, 4, 5]}
    x = functional.voxelize(features, points, 0.5, **clouds)
    assert (*listed(x), x.batch_dims.tolist()) == ([-1, 1, 1], [2, 2.5, 7], [0, 2, 3])
    for y in (x, nn.SumPool(1, 4)(x)):
        back = functional.devoxelize(y, points, 0.5, **clouds)
        assert back.ravel().tolist() == [2.5, 2, 2.5, 0, 7]
        (grad,) = torch.autograd.grad(back[:2].sum(), features, retain_graph=True)
        assert grad.ravel().tolist() == [0.5, 1, 0.5, 0, 0]


@pytest.mark.parametrize("moving", [False, True])
def test_interpolation_equals_the_sum_over_corners(device, moving):
    x, size = cloud(device, rows=600), (0.5, 1.0, 2.0)
    for source, step in (x, 1), (nn.SumPool(3, 2)(x), 2):
        places = torch.rand(30, 3, dtype=x.dtype, device=device) * 10 - 1
        points = (places * places.new_tensor(size)).requires_grad_(moving)
        table, expected = by_cell(source), []
        for i, place in enumerate(points / places.new_tensor(size) / step):
            total = x.F.new_zeros(4)
            for corner in itertools.product(*([c, c + 1] for c in place.floor().int().tolist())):
                weight = (1 - (place - place.new_tensor(corner)).abs()).prod()
                total = total + weight * table.get((i // 10, *(c * step for c in corner)), 0)
            expected.append(total)
        found = functional.interpolate(source, points, size, batch_dims=[0, 10, 20, 30])
        assert_same_with_gradients(found, torch.stack(expected), [source.F, points][: 1 + moving])


def test_gradients_through_crowded_cells_repeat_bit_for_bit(device):
    def run():
        torch.manual_seed(0)
        features = torch.randn(20000, 8).to(device).requires_grad_()
        points = (torch.rand(20000, 3) * 4).to(device)
        y = functional.interpolate(functional.voxelize(features, points), points)
        return y, *torch.autograd.grad(y.square().sum(), features)

    torch.testing.assert_close(run(), run(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, on: functional.prune(x, x.F[:1, 0] > 0), "each of the 2 rows, got shape"),
        (lambda x, on: functional.prune(x, x.F[:, 0]), "mask must be a tensor of bool"),
        (lambda x, on: functional.union([]), "must not be empty"),
        (lambda x, on: functional.union([x, on([0], [1], stride=2)]), "the same stride"),
        (lambda x, on: functional.union([x, nn.cat([x, x])]), "equal channels"),
        (lambda x, on: functional.union([x, on([0], [1], batch_dims=[0, 1])]), "many clouds"),
        (lambda x, on: functional.broadcast(x.F, x), "each of the 1 clouds, got 2"),
        (lambda x, on: functional.segment_reduce(x.F, x.C[:, 0], "sum", 1), "below 1, got 1"),
        (lambda x, on: functional.segment_reduce(x.F, x.C[:, 0] - 2), "got -2"),
        (lambda x, on: functional.segment_reduce(x.F, x.C[:, 0] << 40), "fewer than 2.31"),
        (lambda x, on: functional.segment_reduce(x.F, x.C[:1, 0]), "each of the 2 rows"),
        (lambda x, on: functional.voxelize(x.F, x.F, reduce="min"), "reduce must be"),
        (lambda x, on: functional.interpolate(x, x.indices), "interpolate: points must have"),
        (lambda x, on: functional.devoxelize(x, x.F, 0), "voxel_size must be positive"),
        (lambda x, on: functional.devoxelize(x, x.F, batch_dims=[0, 1, 2]), "in 1 clouds"),
        (lambda x, on: nn.OffsetConv(1, 1, [1, 2]), r"offsets must be \[K, D\]"),
        (lambda x, on: nn.OffsetConv(1, 1, [[0.5]]), "offsets must be integers"),
        (lambda x, on: nn.OffsetConv(1, 1, [[0, 0]])(x), "must have 2 axes"),
        (lambda x, on: nn.Unpool(1, 2)(x), "nothing to return to"),
        (lambda x, on: nn.InstanceNorm(2)(x), "must have 2 channels"),
    ],
)
def test_bad_input_is_named(device, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(line(device, [0, 1], [1, 2]), lambda *a, **k: line(device, *a, **k))
