"""A convolution layer's one native call, beside the operator on casts and views made by PyTorch."""

from unittest.mock import patch

import pytest

torch = pytest.importorskip("torch")

from test_nn_layers import SIDE, cloud  # noqa: E402

from plait import _core, nn  # noqa: E402
from plait.compat import spconv  # noqa: E402

close = torch.testing.assert_close


def on_plait(device, channels=(4, 6), **options):
    """A layer, and a function that applies it to features."""
    layer, x = nn.SparseConv3d(*channels, (3, 1, 3), bias=True, **options), cloud(device)
    return layer.to(device), lambda features: layer(x.with_features(features)).F


def on_spconv(device, channels=(4, 6), **options):
    layer, indices = spconv.SparseConv3d(*channels, (3, 1, 2), **options), cloud(device).indices
    x = spconv.SparseConvTensor(cloud(device).F, indices, [SIDE] * 3, 3)
    return layer.to(device), lambda features: layer(x.replace_feature(features)).features


def features_for(device, channels=4, dtype=torch.float32):
    return torch.randn(90, channels, dtype=dtype, device=device, requires_grad=True)


def with_gradients(y, inputs, **options):
    grad = torch.arange(y.numel(), device=y.device).view(y.shape).sin().to(y.dtype)
    return y, *torch.autograd.grad(y, inputs, grad, **options)


@pytest.mark.parametrize("make", [on_plait, on_spconv])
@pytest.mark.parametrize(("channels", "groups"), [((3, 5), 1), ((32, 64), 1), ((4, 6), 2)])
@pytest.mark.parametrize(
    ("own", "lowered"),
    [
        (torch.float32, torch.float16),
        (torch.float32, torch.bfloat16),
        (torch.float16, torch.bfloat16),
    ],
    ids=str,
)
def test_autocast_gives_the_results_of_a_rounded_layer(
    device, make, channels, groups, own, lowered
):
    (layer, run), (rounded, run_rounded) = (make(device, channels, groups=groups) for _ in "ab")
    rounded.to(lowered).load_state_dict(layer.to(own).state_dict())
    x = features_for(device, channels[0], lowered)
    with torch.autocast(device, lowered):
        y = run(x)
    found = with_gradients(y, [x, *layer.parameters()])
    # A backward pass that autograd records takes the operator.
    expected = with_gradients(run_rounded(x), [x, *rounded.parameters()], create_graph=True)
    assert [t.dtype for t in found] == [lowered, lowered, own, own]
    assert found[2].is_contiguous()
    close(found[:2], expected[:2], rtol=0, atol=0)
    close(found[2:], expected[2:], rtol=0.01, atol=0.01, check_dtype=False)


@pytest.mark.parametrize("make", [on_plait, on_spconv])
def test_weights_are_read_anew_in_each_call(device, make):
    (layer, run), x = make(device), features_for(device)
    with torch.autocast(device, torch.bfloat16):
        before = run(x)
        for parameter in layer.parameters():
            parameter.data.mul_(2)  # which PyTorch does not count as a change
        close(run(x), 2 * before, rtol=0, atol=0)


@pytest.mark.parametrize("make", [on_plait, on_spconv])
@pytest.mark.parametrize("lowered", [False, True])
def test_strided_parameters_and_gradients(device, make, lowered):
    (layer, run), x = make(device), features_for(device)

    def results():
        with torch.autocast(device, torch.bfloat16, lowered):
            y = run(x)
        return y, *torch.autograd.grad(y.sum(), [x, *layer.parameters()])

    expected = results()
    for parameter in layer.parameters():
        parameter.data = torch.stack([parameter.data] * 2, dim=-1)[..., 0]
    close(results(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("make", [on_plait, on_spconv])
@pytest.mark.parametrize("learnt", range(3))
def test_each_gradient_by_itself(device, make, learnt):
    (layer, run), x = make(device), features_for(device)
    inputs = [x, *layer.parameters()]
    expected = with_gradients(run(x), inputs)[1 + learnt]
    for place, tensor in enumerate(inputs):
        tensor.requires_grad_(place == learnt)
    close(with_gradients(run(x), inputs[learnt])[1], expected, rtol=0, atol=0)


def test_derivatives_of_every_kind_in_spconvs_layout(device):
    layer = spconv.SubMConv2d(2, 4, (3, 1), groups=2).to(device, torch.float64)
    indices = torch.tensor([[0, 1, 0], [0, 0, 0], [0, 2, 0]], dtype=torch.int32, device=device)

    def run(features, weight, bias):
        x = spconv.SparseConvTensor(features, indices, [3, 1], 1)
        return torch.func.functional_call(layer, {"weight": weight, "bias": bias}, (x,)).features

    x = torch.randn(3, 2, dtype=torch.float64, device=device, requires_grad=True)
    assert torch.autograd.gradcheck(run, (x, *layer.parameters()), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(run, (x, *layer.parameters()), fast_mode=True)


def test_weights_that_change_before_the_backward_pass_are_refused(device):
    layer, run = on_plait(device)
    with torch.autocast(device, torch.bfloat16):
        y = run(features_for(device))
    torch.nn.init.zeros_(layer.kernel)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_bias_on_another_device_is_named(cuda):
    layer, run = on_plait("cuda")
    layer.bias.data = layer.bias.data.cpu()
    with pytest.raises(ValueError, match="bias must be on"):
        run(features_for("cuda"))


def through_spconv(device):
    layers = [
        spconv.SparseConv3d(4, 5, 3, 2, (1, 0, 1), indice_key="down"),
        spconv.SubMConv3d(5, 3, (3, 1, 5), dilation=(2, 1, 1)),
        spconv.SparseInverseConv3d(3, 2, 3, "down"),
    ]
    model, indices = spconv.SparseSequential(*layers).to(device), cloud(device).indices
    return model, lambda f: model(spconv.SparseConvTensor(f, indices, [SIDE] * 3, 3)).features


def through_plait(device, size=3, up_size=3, repeats=False):
    layers = [
        nn.SparseConv3d(4, 5, size),
        nn.SparseConv3d(5, 3, size, 2),
        nn.SparseConv3d(3, 2, up_size, 2, transposed=True),
    ]
    model, indices = torch.nn.Sequential(*layers).to(device), cloud(device).indices
    if repeats:
        indices[:20] = indices[20:40]
    return model, lambda f: model(nn.SparseTensor.from_indices(f, indices, duplicates="last")).F


@pytest.mark.parametrize(
    ("make", "options", "reversed_maps"),
    [
        (through_spconv, {}, [True, True, True]),
        (through_plait, {}, [True, True, True]),
        (through_plait, {"size": 2, "up_size": 2}, [True, True, False]),
        (through_plait, {"up_size": (3, 3, 2)}, [False, False, True]),
        (through_plait, {"repeats": True}, [False, False, False]),
    ],
)
def test_a_gradient_takes_the_reverse_map_where_there_is_one(device, make, options, reversed_maps):
    (model, run), x = make(device, **options), features_for(device)
    inputs = [x, *model.parameters()]
    with patch("plait._core.conv_layer_grad", wraps=_core.conv_layer_grad) as spy:
        found = with_gradients(run(x), inputs)
    assert [call.args[4] is not None for call in spy.call_args_list] == reversed_maps
    close(found, with_gradients(run(x), inputs, create_graph=True))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_a_layer_of_one_tap_is_a_matrix_product_even_on_repeated_cells(device, dtype):
    layer, x = nn.SparseConv(1, 4, 6, 1, bias=True).to(device), features_for(device)
    cells = torch.arange(len(x), device=device)[:, None] % 50
    with torch.autocast(device, dtype):
        y = layer(nn.SparseTensor(x, cells, duplicates="last")).F
        with torch.no_grad():
            inferred = layer(nn.SparseTensor(x, cells, duplicates="last")).F
        expected = torch.addmm(layer.bias, x, layer.kernel[0])
    close(inferred, expected, rtol=0.02, atol=0.02)
    inputs = [x, *layer.parameters()]
    close(with_gradients(y, inputs), with_gradients(expected, inputs), rtol=0.02, atol=0.02)


def test_levels_from_the_side_stream_are_those_of_the_users(cuda):
    (model, run), x = through_plait("cuda"), features_for("cuda")
    expected, stream = run(x), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with patch("plait.nn._side_stream.GPU_BOUND_ROWS", 0), torch.cuda.stream(stream):
        model[0].register_forward_hook(lambda *_: torch.cuda._sleep(10**7))
        found = [run(x) for _ in range(3)]
    stream.synchronize()
    close(found, [expected] * 3, rtol=0, atol=0)


def test_a_warm_training_pass_runs_on_another_stream_and_as_a_cuda_graph(cuda):
    model, x = through_plait("cuda")[0], cloud("cuda").to(torch.float32).detach()

    def results():
        x.requires_grad = True
        with torch.autocast("cuda", torch.float16):
            y = model(x).F
        return [t.detach() for t in with_gradients(y, [x.F, *model.parameters()])]

    streams, graph = [torch.cuda.Stream(), torch.cuda.Stream()], torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(streams[0]):
        expected = results()
    with torch.cuda.graph(graph):
        captured = results()
    graph.replay()
    torch.cuda.synchronize()
    with torch.cuda.stream(streams[1]):
        moved = results()
    torch.cuda.synchronize()
    close((captured, moved), (expected, expected), rtol=0, atol=0)
