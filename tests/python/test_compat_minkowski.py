"""plait.compat.minkowski gives MinkowskiEngine's recorded answers, and refuses what it lacks."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
import torch
from minkowski_scenarios import RECORDED, SCENARIOS, cells, leaf, points
from torch.utils._pytree import tree_map

import plait.compat.minkowski as ME
import plait.nn
from plait.compat.minkowski.modules.resnet_block import BasicBlock

Mode = ME.SparseTensorQuantizationMode


@pytest.fixture(scope="module")
def recorded():
    with np.load(RECORDED) as archive:
        return dict(archive)


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario_gives_the_recorded_answers(name, recorded):
    found = {f"{name}/{key}": value for key, value in SCENARIOS[name](ME).items()}
    assert set(found) == {key for key in recorded if key.startswith(f"{name}/")}
    for key, value in found.items():
        expected = recorded[key]
        assert (value.shape, value.dtype.kind) == (expected.shape, expected.dtype.kind), key
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(value, expected, rtol=1e-4, atol=1e-4, err_msg=key)
        else:
            np.testing.assert_array_equal(value, expected, err_msg=key)


def line(table, device="cpu", **options):
    """A tensor on one axis, from a value for each cell or for each pair of a cloud and a cell."""
    rows = [cell if isinstance(cell, tuple) else (0, cell) for cell in table]
    features = torch.tensor([[float(value)] for value in table.values()])
    return ME.SparseTensor(features, torch.tensor(rows), device=device, **options)


def table(x):
    rows = [cell if cloud == 0 else (cloud, cell) for cloud, cell in x.C.tolist()]
    return dict(zip(rows, x.F[:, 0].tolist(), strict=True))


def taps(kind, size, device="cpu", **options):
    layer = kind(1, 1, size, dimension=1, **options)
    layer.kernel.data.view(-1)[:] = 10 ** torch.arange(layer.kernel.numel())
    return layer.to(device)


def test_what_minkowski_engines_cpu_build_gets_wrong(device):
    x = line({(1, 0): 3, 0: 1, 1: 2, 3: 6}, device)
    assert table(ME.MinkowskiGlobalAvgPooling()(x)) == {0: 3, (1, 0): 3}
    strided = taps(ME.MinkowskiConvolution, 1, device, stride=2)(x)
    assert table(strided) == {0: 1, 2: 0, (1, 0): 3}
    places = torch.tensor([[0, 1.7], [0, -0.2], [0, 0.1], [1, 0.5]])
    field = ME.TensorField(torch.tensor([[1.0], [2], [4], [8]]), places, device=device)
    coarse = ME.MinkowskiSumPooling(2, 2, dimension=1)(field.sparse())
    assert coarse.slice(field).F.ravel().tolist() == [5, 2, 5, 8]
    rows, labels = np.array([[0], [0], [1], [1]]), np.array([3, 3, 4, 5])
    assert ME.utils.sparse_quantize(rows, labels=labels)[1].tolist() == [3, -100]


def test_layers_take_their_output_coordinates(device):
    x, layer = line({0: 1, 1: 2}, device), taps(ME.MinkowskiConvolution, 3, device)
    y = layer(x, torch.tensor([[0, 2], [1, 0], [0, -1]]))
    assert table(y) == {2: 2, (1, 0): 0, -1: 100}
    assert table(layer(x, y)) == table(layer(x, y.coordinate_map_key)) == table(y)
    assert table(taps(ME.MinkowskiConvolution, 1, device)(y, x)) == {0: 0, 1: 0}
    assert table(ME.MinkowskiMaxPooling(3, dimension=1)(x, y)) == {2: 2, (1, 0): 0, -1: 1}


def test_clouds_that_some_inputs_lack(device):
    x = line({(2, 5): 4, 0: 1, 1: 3}, device)
    pooled = ME.MinkowskiGlobalMaxPooling()(x)
    assert table(pooled) == {0: 3, (2, 0): 4}
    assert table(ME.MinkowskiPruning()(pooled, pooled.F[:, 0] > 3)) == {(2, 0): 4}
    assert table(ME.MinkowskiBroadcastAddition()(x, pooled)) == {(2, 5): 8, 0: 4, 1: 6}
    assert [rows.tolist() for rows in x.decomposition_permutations] == [[1, 2], [], [0]]
    wider = line({1: 2, (3, 0): 5}, device, coordinate_manager=x.coordinate_manager)
    assert table(x * wider) == {0: 1, 1: 6, (2, 5): 4, (3, 0): 0}
    assert table(x / wider) == {0: 1, 1: 1.5, (2, 5): 4, (3, 0): 0}
    assert table(ME.MinkowskiGlobalSumPooling()(x)) == {0: 4, (2, 0): 4, (3, 0): 0}
    assert x.dense(torch.Size([4, 9, 6]))[0].sum((1, 2)).tolist() == [4, 0, 4, 0]


def test_a_set_pruned_to_nothing_goes_on_through_layers(device):
    x = line({0: 1, 1: 2, 3: 3}, device, requires_grad=True)
    nothing = ME.MinkowskiPruning()(x, x.F[:, 0] < 0)
    coarse = taps(ME.MinkowskiConvolution, 3, device, stride=2)(nothing)
    grown = taps(ME.MinkowskiGenerativeConvolutionTranspose, 2, device, stride=2)(coarse)
    back = taps(ME.MinkowskiConvolutionTranspose, 2, device, stride=2)(coarse)
    assert (len(coarse), len(grown), table(back)) == (0, 0, {0: 0, 1: 0, 3: 0})
    assert table(grown + x) == table(x)
    assert table(ME.MinkowskiGlobalMaxPooling()(nothing)) == {0: 0}
    assert not torch.autograd.grad(back.F.sum(), x.F)[0].any()


def test_a_cross_generates_only_its_own_cells():
    cross = ME.KernelGenerator(3, region_type=ME.RegionType.HYPER_CROSS, dimension=2)
    layer = ME.MinkowskiGenerativeConvolutionTranspose(1, 1, kernel_generator=cross, dimension=2)
    y = layer(ME.SparseTensor(torch.ones(1, 1), torch.tensor([[0, 0, 0]])))
    assert y.C[:, 1:].tolist() == [[-1, 0], [0, -1], [0, 0], [0, 1], [1, 0]]
    assert torch.equal(y.F[:, 0], layer.kernel[[2, 4, 0, 3, 1], 0, 0])


def test_a_channelwise_convolution_is_a_diagonal_one():
    x = ME.SparseTensor(leaf(0, 70), cells(0))
    narrow = ME.MinkowskiChannelwiseConvolution(3, 3, 2, bias=True, dimension=3)
    full = ME.MinkowskiConvolution(3, 3, 3, 2, bias=True, dimension=3)
    full.load_state_dict({"kernel": narrow.kernel.diag_embed(), "bias": narrow.bias})
    torch.testing.assert_close(narrow(x).F, full(x).F)


def test_the_other_ways_between_points_cells_and_grids(device):
    places = torch.tensor([[0, 2.5], [0, -0.5], [0, 3.5], [1, 0]])
    field = ME.TensorField(torch.tensor([[1.0], [2], [4], [8]]), places, device=device)
    assert table(ME.MinkowskiGlobalMaxPooling()(field)) == {0: 4, (1, 0): 8}
    x = field.sparse(2, quantization_mode=Mode.MAX_POOL)
    assert list(table(x).items()) == [(2, 4), (-2, 2), ((1, 0), 8)]
    assert field.inverse_mapping(x.coordinate_map_key).tolist() == [0, 1, 0, 2]
    assert x.interpolate(field).F.ravel().tolist() == [3, 0.5, 1, 8]
    assert [part.ravel().tolist() for part in field.decomposed_features] == [[1, 2, 4], [8]]
    merged = ME.SparseTensor(field.F, field.C // 2)
    assert merged.slice(merged).F.ravel().tolist() == [1, 2, 1, 8]
    grid, _, _ = x.dense(min_coordinate=torch.IntTensor([-2]), contract_stride=False)
    assert table(ME.to_sparse(grid)) == {0: 2, 4: 4, (1, 2): 8}


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(
        ME.MinkowskiConvolution(3, 4, 2, 2, dimension=3),
        BasicBlock(4, 4, dimension=3),
        ME.MinkowskiInstanceNorm(4),
        ME.MinkowskiConvolutionTranspose(4, 2, 2, 2, bias=True, dimension=3),
    )


def test_a_network_gives_the_same_on_each_device_and_after_a_pickle(device):
    def run(model, device):
        field = ME.TensorField(leaf(0, 60), points(0), device=device)
        y = model.to(device)(field.sparse()).slice(field).F
        return y, *torch.autograd.grad(y.sin().sum(), list(model.parameters()))

    found = run(pickle.loads(pickle.dumps(network())), device)
    torch.testing.assert_close(found, run(network(), "cpu"), check_device=False, rtol=0, atol=2e-3)


def test_pytorchs_tools_take_a_network(device):
    model = network().to(device).eval()
    x = ME.SparseTensor(leaf(0, 70), cells(0))
    x = tree_map(lambda features: features.to(device), x)  # as DistributedDataParallel moves it
    expected = model(x).F
    torch.compiler.reset()
    assert torch.equal(torch.compile(model[0], backend="eager")(x).F, model[0](x).F)
    synced = torch.nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(model))
    torch.testing.assert_close(synced(x).F, expected)
    with torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(model(x).F.float(), expected, rtol=0, atol=0.1)
    with torch.inference_mode():
        fresh = ME.SparseTensor(x.F, x.C)
        assert torch.equal(model(fresh).F, expected)


def test_sets_are_freed_with_their_tensors_while_the_input_lives():
    x = line({0: 1, 1: 2, 3: 3})
    gc.disable()
    try:
        kept = ME.MinkowskiPruning()(x, x.F[:, 0] > 1)
        coarse = ME.MinkowskiSumPooling(2, 2, dimension=1)(kept)
        back = ME.MinkowskiPoolingTranspose(2, 2, dimension=1)(coarse)
        sets = [weakref.ref(y._cells()) for y in (kept, coarse, x + kept, x)]
        del kept, coarse
        assert [alive() is None for alive in sets] == [True, True, True, False]
        del x, back
        assert sets[-1]() is None
    finally:
        gc.enable()


def test_changing_coordinates_in_place_harms_no_layer():
    rows = torch.tensor([[0, 0], [0, 1]], dtype=torch.int32)
    x = ME.SparseTensor(torch.tensor([[1.0], [2]]), rows)
    rows[0, 1] = x.C[0, 1] = 7
    assert table(taps(ME.MinkowskiConvolution, 3)(x)) == {0: 210, 1: 21}


def test_collation_and_hashes():
    samples = [(np.zeros((n, 2)), np.ones((n, 1)), n) for n in (2, 3, 4)]
    with pytest.warns(UserWarning, match="2 of 3 samples fit"):
        rows, features, labels = ME.utils.SparseCollation(6)(samples)
    assert (rows[:, 0].tolist(), len(features), labels) == ([0, 0, 1, 1, 1], 5, [2, 3])
    assert ME.utils.ravel_hash_vec(np.array([[-1, 5], [1, 3], [0, 4]])).tolist() == [2, 6, 4]


def rows_of(*values):
    return torch.ones(len(values), 1), torch.tensor([[0, value] for value in values])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x + line({0: 1}), "the same coordinate manager"),
        (lambda x: x + 1, "expected a SparseTensor, got int"),
        (lambda x: x + torch.ones(3, 2, 1), r"features must be \[N, C\]"),
        (lambda x: ME.MinkowskiPruning()(x, torch.ones(3, dtype=bool)), "each of the 2 rows"),
        (lambda x: ME.MinkowskiUnion()(x), "at least 2 tensors"),
        (lambda x: ME.MinkowskiBroadcast()(x, x), "the rows of a global pool"),
        (lambda x: ME.SparseTensor(x.F), "give coordinates or a key"),
        (lambda x: ME.SparseTensor(x.F, x.C[:1]), "a row for each of the 1"),
        (lambda x: ME.SparseTensor(x.F, coordinate_map_key=x.coordinate_map_key), "its coordinate"),
        (
            lambda x: ME.SparseTensor(
                x.F, None, 1, x.coordinate_map_key, line({0: 1, 1: 1}).coordinate_manager
            ),
            "belongs to another coordinate manager",
        ),
        (lambda x: ME.SparseTensor(*rows_of(2**31)), "fit int32"),
        (lambda x: ME.SparseTensor(*rows_of(1.0, float("nan"))), "must be finite"),
        (lambda x: ME.SparseTensor(*rows_of(1, 1), quantization_mode=Mode(3)), "duplicate"),
        (lambda x: ME.SparseTensor(x.F, x.C, quantization_mode=Mode(5)), "use UNWEIGHTED_AVERAGE"),
        (lambda x: x.dense(torch.Size([1, 1, 1])), "row 1, .* is no cell"),
        (lambda x: pickle.dumps(x), "store a tensor's F, C"),
        (lambda x: ME.MinkowskiConvolution(1, 1, 3), "dimension must be given"),
        (lambda x: ME.MinkowskiConvolution(1, 1, dimension=1), "kernel_size must be at least 1"),
        (lambda x: ME.MinkowskiConvolution(1, 1, 1, dimension=2)(x), "must have 2 axes"),
        (lambda x: ME.MinkowskiInstanceNorm(1, dimension=2)(x), "must have 2 axes"),
        (lambda x: taps(ME.MinkowskiConvolutionTranspose, 2, stride=2)(x), "must be a multiple"),
        (lambda x: ME.KernelGenerator(3, region_type=ME.RegionType(2), dimension=1), "OffsetConv"),
        (lambda x: ME.KernelGenerator(2, region_type=ME.RegionType(1), dimension=1), "odd sizes"),
        (lambda x: ME.MinkowskiReLU()(x.F), "must be a SparseTensor or TensorField"),
        (lambda x: ME.set_sparse_tensor_operation_mode, "use the constructor's coordinate_manager"),
        (lambda x: x.coordinate_manager.kernel_map, "use plait.query_sorted_index_with_offsets"),
        (lambda x: ME.utils.sparse_quantize(x.C, quantization_size=0), "must be positive"),
        (lambda x: ME.utils.sparse_collate([x.C], [x.F[:1]]), "the rows of coords"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError, ImportError, AttributeError), match=message):
        call(line({0: 1, 1: 2}))


class Gated(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pool, self.linear = ME.MinkowskiGlobalPooling(), ME.MinkowskiLinear(2, 2)
        self.body, self.scale = network(), ME.MinkowskiBroadcastMultiplication()
        self.down = ME.MinkowskiMaxPooling(2, 2, dimension=3)
        self.mix = ME.MinkowskiConvolution(5, 2, 1, bias=True, dimension=3)

    def forward(self, x):
        y = self.mix(ME.cat(self.body(x), x))
        gate = self.linear(self.pool(y))
        gate = ME.SparseTensor(
            gate.F.sigmoid(),
            coordinate_map_key=gate.coordinate_map_key,
            coordinate_manager=gate.coordinate_manager,
        )
        y = self.scale(y, gate)
        return y, self.down(y), gate.F, y.dense(torch.Size([3, 2, 6, 6, 6]), -3)[0]


def test_batch_norm_takes_the_engines_kernels_unless_its_child_was_changed(device):
    x, norm = (
        ME.SparseTensor(leaf(0, 9), cells(0, counts=(9,)), device=device),
        ME.MinkowskiBatchNorm(3),
    )
    y = norm.to(device)(x).F
    assert type(y.grad_fn).__name__ == "_NormalizeBackward"
    torch.testing.assert_close(y, norm.bn(x.F))
    with norm.bn.register_forward_hook(lambda _, __, result: -result):
        torch.testing.assert_close(norm(x).F, -y)
    norm.bn.forward = torch.neg
    assert torch.equal(norm(x).F, -x.F)


def test_a_compiled_model_returns_a_global_pool(device, tmp_path):
    def tensor(seed, counts):
        return ME.SparseTensor(leaf(seed, sum(counts)), cells(seed, counts=counts), device=device)

    def results(run, counts):
        x = tensor(1, counts)
        pooled = run(x)
        assert pooled.coordinate_manager == x.coordinate_manager
        spread = ME.MinkowskiBroadcastAddition()(x, pooled).F
        grads = torch.autograd.grad(spread.sin().sum(), [*model.parameters()])
        return pooled.F, pooled.C, pooled.tensor_stride, spread, grads

    conv = ME.MinkowskiConvolution(3, 4, 3, 2, dimension=3)
    model = torch.nn.Sequential(conv, ME.MinkowskiGlobalAvgPooling(), ME.MinkowskiLinear(4, 3))
    fast = plait.nn.compile(model.to(device), tensor(0, (40, 30, 5)))
    for counts in (50, 20, 30), (60,), (9, 8, 7, 6), (50, 0, 30):
        found, expected = results(fast, counts), results(model, counts)
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)

    x = tensor(2, (20, 30))
    head, pooled = plait.nn.compile(ME.MinkowskiReLU(), x), ME.MinkowskiGlobalPooling()(x)
    assert torch.equal(head(pooled).F, pooled.F.relu())
    fast.save(tmp_path / "pool.plait")
    rows = x.C[:, 0].argsort(stable=True)
    arrays = x.F[rows].detach().cpu().numpy(), x.C[rows, 1:].cpu().numpy()
    saved = plait.Network(tmp_path / "pool.plait")(*arrays, [0, 20, 50]).features
    torch.testing.assert_close(torch.as_tensor(saved), model(x).F.cpu(), rtol=1e-3, atol=1e-3)


def test_a_compiled_model_gives_its_own_results_in_the_inputs_manager(device):
    def tensor(seed, counts):
        return ME.SparseTensor(leaf(seed, sum(counts)), cells(seed, counts=counts), device=device)

    def results(run, counts):
        x = tensor(1, counts)
        y, coarse, *plain = run(x)
        back = ME.MinkowskiPoolingTranspose(2, 2, dimension=3)(coarse)
        joined = ME.MinkowskiBroadcastAddition()(y + back, ME.MinkowskiGlobalPooling()(coarse))
        features = ME.cat(x, joined).F
        return features, plain, *torch.autograd.grad(features.sin().sum(), [*model.parameters()])

    model = Gated().to(device)
    fast = plait.nn.compile(model, tensor(0, (40, 30, 5)))
    for counts in (50, 20, 30), (50, 0, 30):
        found, expected = results(fast, counts), results(model, counts)
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)
