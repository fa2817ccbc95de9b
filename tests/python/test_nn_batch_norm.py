"""BatchNorm on the engine's kernels, beside PyTorch's layer in float64."""

import copy

import pytest

torch = pytest.importorskip("torch")

from torch.autograd import forward_ad  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from plait import nn  # noqa: E402
from plait.compat import spconv  # noqa: E402

close = torch.testing.assert_close


def on_features(norm):
    def run(features):
        cells = torch.arange(len(features), device=features.device)[:, None]
        return norm(nn.SparseTensor(features, cells)).F

    return run


def layers(device, channels, dtype=torch.float64, **options):
    torch.manual_seed(0)
    ours, theirs = nn.BatchNorm(channels, **options), torch.nn.BatchNorm1d(channels, **options)
    for vector in theirs.parameters():
        vector.data.normal_()
    ours.load_state_dict(theirs.state_dict())
    return ours.to(device, dtype), theirs.to(device, torch.float64)


def with_gradients(run, norm, features, grad):
    leaf = features.detach().requires_grad_()
    y = run(leaf)
    learnt = [vector for vector in norm.parameters() if vector.requires_grad]
    return y, torch.autograd.grad(y, [leaf, *learnt], grad)


@pytest.mark.parametrize(
    "options",
    [{}, {"momentum": None}, {"affine": False}, {"track_running_stats": False}, {"eps": 0.5}],
    ids=str,
)
def test_every_mode_is_pytorchs(device, options):
    ours, theirs = layers(device, 19, **options)
    for rows, training in (2, True), (1100, True), (33, False), (17, True):
        x, grad = torch.randn(2, 19, rows, device=device, dtype=torch.float64).mT  # strided
        found = with_gradients(on_features(ours.train(training)), ours, x, grad)
        assert type(found[0].grad_fn).__name__ == "_NormalizeBackward"
        close(found, with_gradients(theirs.train(training), theirs, x, grad))
        with torch.no_grad():
            close(on_features(ours)(x), theirs(x))
        close(ours.state_dict(), theirs.state_dict())


def test_frozen_parts_stay(device):
    ours, theirs = layers(device, 3)
    for norm in ours, theirs:
        norm.track_running_stats = norm.weight.requires_grad = False
    x, grad = torch.randn(2, 9, 3, device=device, dtype=torch.float64)
    close(with_gradients(on_features(ours), ours, x, grad), with_gradients(theirs, theirs, x, grad))
    close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("channels", [1, 16, 37])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_narrow_features_keep_their_type_under_autocast(device, dtype, channels):
    ours, theirs = layers(device, channels, torch.float32)
    x, grad = (torch.randn(2, 700, channels, device=device) * 3 + 1).to(dtype)
    with torch.autocast(device, torch.bfloat16):
        y, grads = with_gradients(on_features(ours), ours, x, grad)
    assert [t.dtype for t in (y, *grads)] == [dtype, dtype, torch.float32, torch.float32]
    expected, expected_grads = with_gradients(theirs, theirs, x.double(), grad.double())
    close((y, grads[0]), (expected.to(dtype), expected_grads[0].to(dtype)))
    close(grads[1:], expected_grads[1:], rtol=1e-4, atol=1e-3, check_dtype=False)


@pytest.mark.parametrize(("rows", "channels"), [(3, 2048), (5000, 8), (30_000, 96), (3100, 2048)])
def test_a_plain_average_holds_for_few_and_many_rows(device, rows, channels):
    """A GPU takes the last in three launches each way, and the others in one."""
    ours, theirs = layers(device, channels, torch.float32, momentum=None)
    for _ in range(2):
        x, grad = torch.randn(2, rows, channels, device=device)
        x += 5 * torch.arange(rows, device=device)[:, None] % 15  # so that three rows differ
        found = with_gradients(on_features(ours), ours, x, grad)
        expected = with_gradients(theirs, theirs, x.double(), grad.double())
        close(found, expected, rtol=1e-3, atol=5e-3, check_dtype=False)
    close(ours.state_dict(), theirs.state_dict(), rtol=1e-5, atol=1e-5, check_dtype=False)


def test_the_statistics_bear_a_large_mean_and_an_outlying_row(device):
    ours, theirs = layers(device, 4, torch.float32, momentum=1.0)
    x = (torch.randn(50_000, 4) + torch.tensor([1e4, 0, 0, 0])).to(device)
    x[0, 1] = x[25_000, 2] = x[-1, 3] = 1e3
    on_features(ours)(x), theirs(x.double())
    close(ours.state_dict(), theirs.state_dict(), rtol=1e-5, atol=1e-5, check_dtype=False)


@pytest.mark.parametrize("training", [True, False])
def test_derivatives_of_every_kind(device, training):
    norm = layers(device, 2)[0].train(training)

    def twice(x, weight, bias):
        """The second call's input depends on its own weights."""
        run = on_features(lambda x: torch.func.functional_call(norm, vectors, x))
        vectors = {"weight": weight, "bias": bias}
        return run(run(x).sin())

    x = torch.randn(5, 2, device=device, dtype=torch.float64, requires_grad=True)
    inputs = x, norm.weight, norm.bias
    assert torch.autograd.gradcheck(twice, inputs, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(twice, inputs, check_fwd_over_rev=True)


def test_a_backward_pass_carries_a_tangent_and_takes_lazy_zeros(device):
    ours, theirs = layers(device, 3)
    x, grad, tangent = torch.randn(3, 8, 3, device=device, dtype=torch.float64)
    x.requires_grad_()
    outputs = on_features(ours)(x), theirs(x)
    assert not torch.autograd.grad(outputs[0].sgn().sum(), x, retain_graph=True)[0].any()
    with forward_ad.dual_level():
        duals = [torch.autograd.grad(y, x, forward_ad.make_dual(grad, tangent))[0] for y in outputs]
        close(*(forward_ad.unpack_dual(dual).tangent for dual in duals))


def test_checkpoints_and_parametrizations(device):
    ours, theirs = layers(device, 3)
    x, grad = torch.randn(2, 8, 3, device=device, dtype=torch.float64)
    expected = theirs(x)
    saving = with_gradients(
        lambda x: checkpoint(on_features(ours), x, use_reentrant=False), ours, x, grad
    )
    close(saving, with_gradients(theirs, theirs, x, grad))
    torch.nn.utils.parametrize.register_parametrization(ours, "bias", torch.nn.Tanh())
    close(on_features(ours)(x), expected - theirs.bias + theirs.bias.tanh())


def test_bad_input_changes_nothing():
    norm = nn.BatchNorm(2)
    with pytest.raises(TypeError, match="BatchNorm: features must be float16, .* got int64"):
        on_features(norm)(torch.ones(3, 2, dtype=torch.int64))
    norm.running_var = torch.ones(3)
    with pytest.raises(ValueError, match="BatchNorm: running_var must be contiguous, with shape"):
        on_features(norm)(torch.ones(3, 2))
    assert (norm.num_batches_tracked, norm.running_mean.tolist()) == (0, [0, 0])


@pytest.mark.parametrize("kind", [torch.nn.BatchNorm1d, spconv.SparseBatchNorm])
def test_spconvs_norms_take_the_kernels_unless_a_hook_would_be_missed(device, kind):
    theirs = layers(device, 3)[1]
    ours = kind(3).to(device, torch.float64)
    ours.load_state_dict(theirs.state_dict())
    x, grad = torch.randn(2, 9, 3, device=device, dtype=torch.float64)
    indices = torch.stack([torch.zeros(9), torch.arange(9)], dim=1).to(device, torch.int32)

    def run(features):
        tensor = spconv.SparseConvTensor(features, indices, [9], 1)
        return spconv.SparseSequential(ours)(tensor).features

    found = with_gradients(run, ours, x, grad)
    assert type(found[0].grad_fn).__name__ == "_NormalizeBackward"
    close(found, with_gradients(theirs, theirs, x, grad))
    close(ours.state_dict(), theirs.state_dict())
    seen = []
    ours.register_forward_hook(lambda *_: seen.append(True))
    close(run(x), theirs(x))
    assert seen == [True]


@pytest.mark.parametrize("inplace", [False, True])
def test_spconvs_sequence_changes_no_tensor_that_others_hold_and_runs_hooks(device, inplace):
    indices = torch.tensor([[0, 0], [0, 1]], dtype=torch.int32, device=device)
    features = torch.tensor([[-1.0], [2]], device=device)
    x, relu = spconv.SparseConvTensor(features, indices, [2], 1), torch.nn.ReLU(inplace)
    model = spconv.SparseSequential(relu, torch.nn.Hardtanh())
    assert model(x).features.tolist() == [[0], [1]]
    assert x.features is features
    assert features.tolist() == [[0 if inplace else -1], [2]]
    relu.register_forward_hook(lambda _, __, y: -y)
    assert model(x).features.tolist() == [[0], [-1]]


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_spconvs_sequence_runs_a_norm_and_its_relu_as_they_are(device, dtype, training):
    torch.manual_seed(0)
    layers = torch.nn.BatchNorm1d(16), torch.nn.ReLU(), torch.nn.BatchNorm1d(16)
    sparse = spconv.SparseSequential(*layers).to(device, dtype).train(training)
    dense = torch.nn.Sequential(*copy.deepcopy(layers)).train(training)
    features, weights = torch.randn(2, 50, 16, device=device, dtype=dtype)
    indices = torch.nn.functional.pad(torch.arange(50, device=device)[:, None], (1, 0)).int()

    def through_spconv(rows):
        return sparse(spconv.SparseConvTensor(rows, indices, [50], 1)).features

    def results(model, run):
        rows = features.clone().requires_grad_()
        first = torch.autograd.grad((run(rows) * weights).sum(), [rows, *model.parameters()])
        (slope,) = torch.autograd.grad((run(rows) * weights).sum(), rows, create_graph=True)
        with torch.no_grad():
            return run(rows), first, slope, list(model.buffers())

    got, wanted = results(sparse, through_spconv), results(dense, dense)
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)
