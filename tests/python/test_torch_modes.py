"""Under each of PyTorch's tracers and transforms, an operation or a layer is right or refuses."""

import contextlib
import io

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import plait
import plait.compat.spconv.pytorch as spconv
from plait import nn
from plait.sparse import Matmul, NamedFormats, Tensor

pytestmark = pytest.mark.filterwarnings("ignore")  # PyTorch warns of its own older tracers


def values(seed, device="cpu"):
    return torch.rand(6, 2, generator=torch.Generator().manual_seed(seed)).to(device)


def cells(seed=0):
    rows = torch.randperm(9, generator=torch.Generator().manual_seed(seed))[:6]
    return torch.stack([rows // 3, rows % 3], 1).int()


def operations():
    index = plait.KnnIndex(values(9))
    plan = plait.ConvPlan(torch.arange(6)[None].flip(1), 6)
    permutation = plait.TensorPermutation((6, 2), "ij", "ji")

    def planned(x):
        out = torch.zeros(2, 6)
        permutation.execute(x, out)
        return out

    return {
        "permute": lambda x: plait.permute(x, (1, 0)),
        "float8": lambda x: plait.permute(x.to(torch.float8_e4m3fn), (1, 0)).float(),
        "plan": planned,
        "knn": lambda x: plait.knn(x, x, 2).distances,
        "index": lambda x: index.query(x, 2).distances,
        "conv": lambda x: plait.sparse_conv(x, torch.ones(1, 2, 2), plan),
        "voxelize": lambda x: plait.voxelize(x, 2, features=x).features,
    }


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def to_onnx(function, *inputs):
    pytest.importorskip("onnx")
    torch.onnx.export(Module(function), inputs, io.BytesIO(), dynamo=False)


def with_fake_tensors(function, *inputs):
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        function(*map(mode.from_tensor, inputs))


TRACERS = {
    "make_fx": lambda f, *x: make_fx(f)(*x),
    "pre_dispatch": lambda f, *x: make_fx(f, pre_dispatch=True)(*x),
    "jit": lambda f, *x: torch.jit._trace.trace(f, x, check_trace=False),  # once torch.jit.trace
    "export": lambda f, *x: torch.export.export(Module(f), x, strict=False).module(),
}
TRANSFORMS = {
    "onnx": to_onnx,
    "fake": with_fake_tensors,
    "grad": lambda f, *x: torch.func.grad(lambda *v: f(*v).sum())(*x),
    "jvp": lambda f, x, *rest: torch.func.jvp(lambda v: f(v, *rest), (x,), (x,)),
    "vmap": lambda f, *x: torch.vmap(f)(*(v[None] for v in x)),
    "functionalize": lambda f, *x: torch.func.functionalize(f)(*x),
}
REFUSAL = "cannot be used under|must not be batched"


@pytest.mark.parametrize("mode", [*TRACERS, *TRANSFORMS])
def test_array_functions_refuse_tracers_and_transforms(mode):
    for name, function in operations().items():
        expected = function(values(0))
        if (name, mode) == ("permute", "export"):  # which records its custom operator
            assert torch.equal(TRACERS[mode](function, values(1))(values(0)), expected)
            continue
        with pytest.raises(TypeError, match=REFUSAL):
            (TRACERS | TRANSFORMS)[mode](function, values(0))
        assert torch.equal(function(values(0)), expected)


@pytest.mark.parametrize("gradients", [True, False])
def test_array_functions_refuse_a_tangent_and_take_a_tensor_without_one(gradients):
    for function in operations().values():
        expected = function(values(0))
        with forward_ad.dual_level(), torch.set_grad_enabled(gradients):
            assert torch.equal(function(values(0)), expected)
            with pytest.raises(ValueError, match="has a forward-mode tangent"):
                function(forward_ad.make_dual(values(0), values(1)))


def test_a_number_that_carries_a_derivative_is_refused():
    x, layout = values(0), values(1)
    for call in (
        lambda number: plait.permute(x, (1, 0), alpha=number),
        lambda number: plait.embedsom(x, x, layout, k=4, boost=number),
    ):
        assert torch.equal(call(torch.tensor(2.0)), call(2))
        with pytest.raises(ValueError, match="(alpha|boost) requires a gradient"):
            call(torch.tensor(2.0, requires_grad=True))
        with forward_ad.dual_level(), pytest.raises(ValueError, match="forward-mode tangent"):
            call(forward_ad.make_dual(torch.tensor(2.0), torch.tensor(1.0)))


def test_a_call_with_no_input_is_refused_too():
    index = plait.KnnIndex(values(0))
    with FakeTensorMode(), pytest.raises(TypeError, match="this call cannot be used under"):
        index.__getstate__()


def test_tensors_without_memory_are_never_read():
    with pytest.raises(TypeError, match="holds its own values, got FakeTensor"):
        plait.permute(FakeTensorMode().from_tensor(values(0)), (1, 0))
    freed = values(0)
    freed.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="data is null"):
        plait.permute(freed, (1, 0))


def test_modes_that_only_watch_are_allowed(device):
    x = values(0, device)
    for mode in (FlopCounterMode(display=False), torch.device(device)):
        with mode:
            assert torch.equal(plait.permute(x, (1, 0)), x.T)
    assert torch.equal(torch.vmap(lambda v: v + plait.permute(x, (1, 0)))(x.T[None])[0], 2 * x.T)


def test_compiled_functions_call_plait_between_their_graphs():
    for function in operations().values():
        torch.compiler.reset()
        compiled = torch.compile(lambda x, f=function: f(x * 2) + 1, backend="aot_eager")
        for seed in range(2):
            assert torch.equal(compiled(values(seed)), function(values(seed) * 2) + 1)


def networks():
    """Functions of features and coordinates."""
    torch.manual_seed(0)
    conv, subm = nn.SparseConv(2, 2, 2, 3, bias=True), spconv.SubMConv2d(2, 2, 3)
    conv.requires_grad_(False), subm.requires_grad_(False)

    def through_spconv(features, rows):
        indices = torch.nn.functional.pad(rows, (1, 0))
        return subm(spconv.SparseConvTensor(features, indices, [3, 3], 1)).features

    return [
        lambda features, rows: conv(nn.SparseTensor(features, rows)).F,
        lambda features, rows: nn.MaxPool(2, 3, 1)(nn.SparseTensor(features, rows)).F,
        lambda features, rows: nn.SparseTensor(features, rows).dense(3),
        through_spconv,
    ]


@pytest.mark.parametrize("mode", [*TRACERS, *TRANSFORMS])
def test_coordinates_are_never_recorded_as_constants(mode):
    known = nn.SparseTensor(values(0), cells())  # whose maps a new tensor could take over
    for network in networks():
        network(known.F, known.C)
        with pytest.raises(TypeError, match=REFUSAL):
            (TRACERS | TRANSFORMS)[mode](network, known.F, known.C)


def on_features(layer, x):
    return lambda features: layer(x.with_features(features)).F


@pytest.mark.parametrize("mode", TRACERS)
@pytest.mark.parametrize("ready", [False, True])
def test_layers_on_fixed_coordinates_trace_rightly_or_refuse(mode, ready):
    conv = nn.SparseConv(2, 2, 2, 3).requires_grad_(False)
    for layer in (conv, nn.MaxPool(2, 2), nn.AvgPool(2, 2), nn.ReLU()):
        x = nn.SparseTensor(values(0), cells())
        expected = layer(nn.SparseTensor(values(1), cells())).F
        if ready:
            layer(x)
        with contextlib.suppress(TypeError):
            traced = TRACERS[mode](on_features(layer, x), values(0))
            assert torch.equal(traced(values(1)), expected)
        assert torch.equal(layer(x.with_features(values(1))).F, expected)


@pytest.mark.parametrize("mode", ["make_fx", "export"])
def test_a_graph_traced_on_one_sparse_tensor_refuses_another_cloud(mode):
    pool = nn.MaxPool(2, 3, 1)
    x, other = (nn.SparseTensor(values(seed), cells(seed)) for seed in range(2))
    pool(x)
    with pytest.raises((RuntimeError, TypeError, ValueError)):
        TRACERS[mode](lambda t: pool(t).F, x)(other)


@pytest.mark.parametrize("gradients", [True, False])
def test_layers_carry_forward_mode_tangents(device, gradients):
    torch.manual_seed(0)
    layers = nn.SparseConv(2, 2, 2, 3, bias=True), nn.AvgPool(2, 3, 1), nn.MaxPool(2, 2)
    model = torch.nn.Sequential(*layers).to(device, torch.float64)
    x = nn.SparseTensor(values(0, device).double(), cells().to(device))

    def run(features, kernel, bias):
        parameters = {"0.kernel": kernel, "0.bias": bias}
        return torch.func.functional_call(model, parameters, (x.with_features(features),)).F

    primals = x.F, model[0].kernel.detach(), model[0].bias.detach()
    for varied in range(3):
        tangents = [torch.randn_like(p) * (i == varied) for i, p in enumerate(primals)]
        _, expected = torch.autograd.functional.jvp(run, primals, tuple(tangents))
        with forward_ad.dual_level(), torch.set_grad_enabled(gradients):
            duals = list(primals)
            duals[varied] = forward_ad.make_dual(primals[varied], tangents[varied])
            torch.testing.assert_close(forward_ad.unpack_dual(run(*duals)).tangent, expected)


def test_a_compiled_layer_does_not_drop_a_tangent():
    layer = nn.SparseConv(2, 2, 2, 3).requires_grad_(False)
    x = nn.SparseTensor(values(0), cells())
    expected = layer(x.with_features(values(1))).F

    def tangent(features, direction):
        with forward_ad.dual_level():
            y = layer(x.with_features(forward_ad.make_dual(features, direction)))
            return forward_ad.unpack_dual(y.F).tangent

    def by_transform(features):
        return torch.func.jvp(lambda v: layer(x.with_features(v)).F, (features,), (features,))

    torch.compiler.reset()
    compiled = torch.compile(tangent, backend="aot_eager")
    torch.testing.assert_close(compiled(values(0), values(1)), expected)
    with pytest.raises(TypeError, match=REFUSAL):
        torch.compile(by_transform, backend="aot_eager")(values(0))


@pytest.mark.parametrize("mode", ["make_fx", "jit", "export", "fake"])
def test_a_plan_made_in_eager_mode_refuses_to_run_under_a_tracer(mode):
    plan = Matmul(Tensor.from_package(torch.eye(6)).convert(NamedFormats.CSR), values(0))
    assert torch.equal(plan.execute(), values(0))
    with pytest.raises(TypeError, match=REFUSAL):
        (TRACERS | TRANSFORMS)[mode](lambda x: plan.execute() + x, values(1))
