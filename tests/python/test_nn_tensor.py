"""Cached maps, PyTorch's machinery, and bad input."""

import contextlib
import gc
import subprocess
import sys
import weakref
from unittest.mock import patch

import pytest
import torch
import torch.utils.checkpoint
from test_nn_layers import cloud, line, listed, taps
from torch.utils._pytree import tree_map

import plait
from plait import nn


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.Sequential(
            nn.SparseConv3d(4, 6, 3, bias=True),
            nn.BatchNorm(6),
            nn.ReLU(),
            nn.SparseConv3d(6, 4, 3, groups=2),
        )

    def forward(self, x):
        return nn.cat([x, x + self.body(x)])


def there_and_back(device):
    layers = (
        nn.SparseConv3d(4, 4, 2, 2),
        nn.SparseConv3d(4, 4, 3),
        nn.SparseConv3d(4, 4, 2, 2, transposed=True),
    )
    return torch.nn.Sequential(*layers).to(device, torch.float64)


def test_each_map_is_built_once_even_for_a_tensor_made_from_anothers_parts(device):
    model, x = there_and_back(device), cloud(device)
    with patch("plait._core.level_map", wraps=plait._core.level_map) as spy:
        with torch.inference_mode():
            first = model(x)
        y = model[:2](x)
        again = model[2](nn.SparseTensor(y.F, y.C, stride=y.stride, batch_dims=y.batch_dims))
    again.F.sum().backward()
    assert spy.call_count == 3
    assert torch.equal(first.F, again.F)


def test_no_stale_map_is_used(device):
    layer, points = taps(device, [1, 1, 1]), torch.tensor([[0], [1], [2]], device=device)
    x = nn.SparseTensor(torch.tensor([[1.0], [2], [3]], device=device), points)
    assert listed(layer(x)) == ([0, 1, 2], [3, 6, 5])
    points[2] = 7
    assert listed(layer(x)) == ([0, 1, 2], [3, 6, 5])
    assert listed(layer(nn.SparseTensor(x.F, points))) == ([0, 1, 7], [3, 3, 3])
    down = taps(device, [1, 1], stride=2)
    down(x).C.add_(1)
    assert listed(down(x)) == ([0, 2], [3, 3])
    x.C[0] = -5
    with pytest.raises(ValueError, match="changed in place"):
        layer(x)
    assert listed(layer(nn.SparseTensor(x.F, x.C))) == ([-5, 1, 2], [1, 5, 5])


def test_a_change_that_pytorch_does_not_count_leaves_no_stale_map(device):
    layer, down = taps(device, [1, 1, 1]), taps(device, [1, 1], stride=2)
    x = line(device, [0, 1, 2], [1, 2, 3], batch_dims=[0, 3, 3])
    layer(x)
    x.C.data[2] = 7
    again = nn.SparseTensor(x.F, x.C, batch_dims=x.batch_dims)
    assert listed(layer(again)) == ([0, 1, 7], [3, 3, 3])
    again.batch_dims.data[1] = 1
    split = nn.SparseTensor(x.F, again.C, batch_dims=again.batch_dims)
    assert listed(layer(split)) == ([0, 1, 7], [1, 2, 3])
    if device == "cpu":  # where comparing values needs no wait
        for use in (layer, down, nn.SparseTensor.dense):
            with pytest.raises(ValueError, match="changed in place"):
                use(x)
        down(split).C.numpy()[:] = 9
        assert listed(down(split)) == ([0, 0, 6], [1, 2, 3])


def test_kernels_never_read_the_boundaries_that_a_user_can_change(device):
    x = line(device, [0, 1, 2], [1, 2, 3], batch_dims=[0, 1, 3])
    x.batch_dims.data[1:] = 2**30
    with contextlib.suppress(ValueError):
        assert taps(device, [1, 1, 1])(x).F.ravel().tolist() == [1, 5, 5]


def test_an_old_pytorch_is_refused_by_name():
    version = "2.3.1+cu121"
    script = (
        f"import torch; torch.__version__ = type(torch.__version__)({version!r}); import plait.nn"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert f"ImportError: plait.nn needs PyTorch 2.4 or later, but {version} is" in printed


def test_plans_go_with_the_last_tensor_without_the_collector(device):
    model, plans, make = there_and_back(device), [], plait.ConvPlan.__init__

    def recorded(plan, *args, **kwargs):
        make(plan, *args, **kwargs)
        plans.append(weakref.ref(plan))

    model(cloud(device))
    gc.disable()
    try:
        with patch.object(plait.ConvPlan, "__init__", recorded):
            loss = model(cloud(device)).F.sum()
            loss.backward()
        assert [plan() for plan in plans] == [None] * 3
    finally:
        gc.enable()


def test_gradients_survive_copies_of_saved_tensors(device):
    model, x = there_and_back(device), cloud(device)
    expected = torch.autograd.grad(model(x).F.sum(), x.F)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
        y = model(x)
    torch.testing.assert_close(torch.autograd.grad(y.F.sum(), x.F), expected)


def test_a_moved_tensor_still_returns_to_the_finer_level(device):
    model, x = there_and_back(device), cloud(device)
    for move in (lambda y: y.cpu().to(device), lambda y: tree_map(lambda t: t.to(device), y.cpu())):
        y = model[1:](move(model[0](x)))
        assert torch.equal(y.F, model(x).F)
        assert torch.equal(y.indices, x.indices)


def test_checkpointed_layers_give_the_same_gradients(device):
    model, x = there_and_back(device), cloud(device)
    again = torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False)
    torch.testing.assert_close(*(torch.autograd.grad(y.F.sum(), x.F) for y in (again, model(x))))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_lowers_the_arithmetic_and_not_the_gradients(device, dtype):
    layer, x = taps(device, [1, 1, 1], bias=True), line(device, [0, 1, 2], [1, 2, 3])
    layer.bias.data.fill_(10)
    for training in (False, True):
        with torch.autocast(device, dtype), torch.set_grad_enabled(training):
            y = layer.train(training)(x)
        assert (y.dtype, y.F[:, 0].tolist()) == (dtype, [13, 16, 15])
    y.F.sum().backward()
    assert (layer.kernel.grad.dtype, layer.kernel.grad.ravel().tolist()) == (
        torch.float32,
        [3, 6, 5],
    )


@pytest.mark.usefixtures("fullgraph")
def test_a_block_whose_map_is_ready_compiles_to_one_graph_for_any_cloud(device):
    torch.compiler.reset()
    block = Block().to(device, torch.float64)
    compiled = torch.compile(block, fullgraph=True, backend="aot_eager")

    def results(run, x):
        y = run(x).F
        return y, torch.autograd.grad(y.sin().sum(), [x.F, *block.parameters()])

    for seed, rows in enumerate([50, 70, 90, 90]):
        x = cloud(device, rows=rows, seed=seed)
        with torch._dynamo.config.patch(error_on_recompile=seed >= 2):
            torch.testing.assert_close(results(block, x), results(compiled, x))
    x.C[0] += 1
    with pytest.raises(ValueError, match="changed in place"):
        compiled(x)


def test_a_compiled_network_builds_its_own_maps(device):
    torch.compiler.reset()
    model = there_and_back(device)
    compiled = torch.compile(model, backend="eager")
    for rows in (40, 60):
        y = compiled(cloud(device, rows=rows))
        assert torch.equal(y.F, model(cloud(device, rows=rows)).F)


def test_dense_takes_an_origin_and_sums_need_only_equal_rows(device):
    x = line(device, [2, -2], [1, 2], stride=2)
    assert x.dense(origin=-2).tolist() == [[[2, 0, 1]]]
    assert x.dense(7, origin=-2, channels_first=False).tolist() == [[[2], [0], [1], [0]]]
    assert listed(x + line(device, [2, -2], [10, 20], stride=2)) == ([2, -2], [11, 22])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda x, on: on([4, 0, 4], [1, 2, 3]),
            r"duplicate coordinates: rows 0 and 2 are both \[4\]",
        ),
        (lambda x, on: on([0], [1], duplicates="sum"), "duplicates must be"),
        (lambda x, on: on([0, 1], [1]), "a row for each of the 2"),
        (lambda x, on: on([0, 5], [1, 1], spatial_shape=5), "row 1 is"),
        (lambda x, on: on([0], [1], batch_dims=[0, 2]), "batch_dims"),
        (lambda x, on: x + on([0, 2], [1, 1]), "different coordinates"),
        (lambda x, on: x + on([0, 1], [1, 1], batch_dims=[0, 1, 2]), "different coordinates"),
        (lambda x, on: nn.cat([x, on([1, 0], [1, 1])]), "different coordinates"),
        (lambda x, on: x + nn.cat([x, x]), "equal channels"),
        (lambda x, on: x.dense(1), "row 1"),
        (lambda x, on: on([-(2**63)], [1]).dense(2, origin=2**63 - 1), "row 0"),
        (lambda x, on: nn.BatchNorm(2)(x), "BatchNorm: the input must have 2 channels, got 1"),
        (lambda x, on: setattr(x, "F", x.F.repeat(1, 2)), r"F must keep its shape, \(2, 1\)"),
        (lambda x, on: x.from_indices(x.F, x.indices + 2**40), "at most 16777216 clouds"),
        (lambda x, on: nn.SparseConv3d(1, 1, 1000), "at most 1048576 taps"),
        (lambda x, on: nn.MaxPool(3, 1000), "at most 1048576 taps"),
        (lambda x, on: nn.SparseConv(9, 1, 1, 1), "SparseConv: ndim must be from 1 to 8"),
        (lambda x, on: x.from_indices(x.F, x.indices - 1), "cloud from 0"),
        (lambda x, on: cloud(x.device).batch_dims, "interleaved"),
        (lambda x, on: nn.SparseConv(1, 4, 6, 3, groups=4), "groups must divide"),
        (lambda x, on: nn.SparseConv(2, 1, 1, (3, 0)), "kernel_size must be at least 1"),
        (lambda x, on: nn.SparseConv(1, 2, 1, 3)(x), "must have 2 channels, got 1"),
        (lambda x, on: nn.SparseConv3d(1, 1, 3)(x), "must have 3 axes, got 1"),
        (lambda x, on: nn.SparseConv(1, 1, 1, 2, 2, transposed=True)(x), "nothing to return to"),
        (
            lambda x, on: nn.SparseConv(1, 1, 1, 2, 2, transposed=True)(on([0], [1], stride=2)),
            "nothing to return to",
        ),
        (
            lambda x, on: nn.SparseConv(1, 1, 1, 3, 2, generative=True)(on([2**63 - 1], [1])),
            "does not fit",
        ),
    ],
)
def test_bad_input_is_named(device, call, message):
    with pytest.raises(ValueError, match=message):
        call(line(device, [0, 1], [1, 2]), lambda *a, **k: line(device, *a, **k))


@pytest.mark.parametrize("extent", [2**50, 2**62])
def test_a_dense_form_that_does_not_fit_is_a_memory_error(device, extent):
    with pytest.raises(MemoryError, match="SparseTensor.dense: a result of shape"):
        line(device, [0], [1]).dense(extent)


def test_without_pytorch_the_import_says_what_to_install():
    script = "import sys; sys.modules['torch'] = None; import plait.compat.spconv"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "extra [nn]" in printed


def test_wrong_types_are_named():
    x = line("cpu", [0, 1], [1, 2])
    with pytest.raises(TypeError, match="coordinates must be int32 or int64"):
        nn.SparseTensor(x.F, x.C.float())
    with pytest.raises(TypeError, match="must be a SparseTensor, got Tensor"):
        nn.ReLU()(x.F)
    with pytest.raises(TypeError, match="dtype must be float16"):
        nn.SparseConv(1, 1, 1, 3, dtype=torch.int32)
    with pytest.raises(TypeError, match="global_avg_pool: features must be float16"):
        nn.GlobalAvgPool()(x.detach().to(torch.int32))
    with pytest.raises(TypeError, match="float16, but the weights are torch.float32"):
        nn.SparseConv(1, 1, 1, 3)(x.half())
