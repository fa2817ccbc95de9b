"""A compiled model as a PyTorch module: its state, its modes, and its refusals."""

import copy
import gc
import io
import random
import threading
import weakref

import pytest

torch = pytest.importorskip("torch")

from random_networks import ACTIVATIONS, random_cloud  # noqa: E402

import plait.compat.spconv.pytorch as spconv  # noqa: E402
from plait import nn  # noqa: E402
from plait.compat import minuet  # noqa: E402

close = torch.testing.assert_close


def cloud(seed=0, sizes=(200, 150), device="cpu", channels=4, dtype=torch.float32):
    features, indices = random_cloud(seed, 3, channels, sizes, device=device, dtype=dtype)
    return nn.SparseTensor.from_indices(features, indices, batch_size=len(sizes))


class UNet(torch.nn.Module):
    def __init__(self):
        super().__init__()

        def unit(*arguments, **options):
            conv = nn.SparseConv3d(*arguments, **options)
            return torch.nn.Sequential(conv, nn.BatchNorm(conv.out_channels), nn.ReLU(inplace=True))

        self.stem, self.down = unit(4, 16, 3), unit(16, 32, 2, 2)
        self.body, self.relu = unit(32, 32, 3)[:2], nn.ReLU()
        self.up, self.head = unit(32, 16, 2, 2, transposed=True), torch.nn.Linear(32, 5)

    def forward(self, x):
        fine = self.stem(x)
        coarse = self.down(fine)
        coarse = self.relu(self.body(coarse) + coarse)
        return self.head(nn.cat([self.up(coarse), fine]).F)


class Lambda(torch.nn.Module):
    """Calls function(self, x), with a convolution and a vector to use."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.conv = nn.SparseConv3d(4, 4, 3)
        self.vector = torch.nn.Parameter(torch.rand(4))

    def forward(self, x):
        return self.function(self, x)


@pytest.fixture
def pair(device):
    """A compiled model, and a copy of the model."""
    torch.manual_seed(0)
    model = UNet().to(device)
    return nn.compile(model, cloud(device=device)), copy.deepcopy(model)


def test_compiling_changes_nothing_and_shares_everything():
    model = UNet()
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    fast = nn.compile(model, cloud())
    close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), state)
    assert list(fast.state_dict()) == list(before)
    assert fast.original is model
    assert all(a is b for a, b in zip(fast.parameters(), model.parameters(), strict=True))
    assert (fast.eval().training, model.training) == (False, False)
    assert (model.train().training, fast.training) == (True, True)


def test_each_unit_is_one_step():
    fast = nn.compile(UNet().eval(), cloud())
    assert fast._traces[0][1].program.steps == len(
        ["input", "stem", "down", "body", "up", "cat", "head"]
    )


def test_training_follows_the_model(pair, device):
    for model in pair:
        optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
        for step in range(4):
            optimizer.zero_grad()
            model(cloud(step, device=device)).square().mean().backward()
            optimizer.step()
    close(pair[0].state_dict(), pair[1].state_dict(), rtol=1e-3, atol=1e-4)


CHANGES = {
    "data": lambda m: m.stem[0].kernel.data.mul_(2),
    "new data": lambda m: setattr(m.head.weight, "data", m.head.weight.data + 1),
    "statistics": lambda m: m.down[1].running_var.data.add_(1),
    "load": lambda m: m.load_state_dict({k: v + 1 for k, v in m.state_dict().items()}),
    "assign": lambda m: m.load_state_dict(
        {k: v + 1 for k, v in m.state_dict().items()}, assign=True
    ),
    "epsilon": lambda m: setattr(m.up[1], "eps", 0.5),
    "one layer trains": lambda m: m.stem[1].train(),
    "new layer": lambda m: m.add_module("relu", nn.GELU()),
    "no bias": lambda m: setattr(m.head, "bias", None),
}


@pytest.mark.parametrize("change", CHANGES)
def test_nothing_is_stale_after_a_change(pair, device, change):
    x = cloud(1, device=device)
    with torch.no_grad():
        before = pair[0].eval()(x)
        for model in pair:
            CHANGES[change](model.eval())
        close(pair[0](x), pair[1](x), rtol=1e-4, atol=1e-3)
        assert not torch.allclose(pair[0](x), before)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("autocast", [False, True])
def test_sixteen_bits(pair, device, dtype, autocast):
    """The compiled model is no further from the float32 answer than twice the model is."""
    fast, twin = pair
    answers = []
    for model, lowered in (copy.deepcopy(twin), False), (twin, True), (fast, True):
        own = dtype if lowered and not autocast else torch.float32
        with torch.autocast(device, dtype, enabled=lowered and autocast):
            y = model.to(own)(cloud(1, device=device, dtype=own))
        y.float().square().sum().backward()
        grad = model.stem[0].kernel.grad
        assert (y.dtype, grad.dtype) == (dtype if lowered else torch.float32, own)
        answers.append([y.float(), grad.float(), model.body[1].running_var.float()])
    for exact, plain, compiled in zip(*answers, strict=True):
        assert (compiled - exact).norm() <= 2 * (plain - exact).norm() + 1e-4 * exact.norm()


def test_activations_in_float32_at_their_kinks_and_extremes(device):
    values = [
        0,
        0.5,
        -0.25,
        1,
        -1,
        6,
        1e-20,
        20.5,
        -20,
        80,
        -80,
        100,
        -110,
        *torch.linspace(-9, 9, 75),
    ]
    features = torch.tensor(values, device=device).view(-1, 4)
    cells = torch.arange(len(features), device=device)[:, None].expand(-1, 3)
    for activation in ACTIVATIONS:
        model, answers = Lambda(lambda _, x, f=activation: f(x.F)), []
        for run in (nn.compile(model, nn.SparseTensor(features, cells)), model):
            leaf = features.clone().requires_grad_()
            y = run(nn.SparseTensor(leaf, cells))
            answers.append([y, *torch.autograd.grad(y, leaf, features.cos())])
        close(*answers, rtol=2e-5, atol=2e-6)


def test_a_large_mean_does_not_cancel_in_a_batch_norm(device):
    x = cloud(sizes=[1700] * 4, device=device)
    x = x.with_features(x.F + 1000)
    norm = nn.BatchNorm(4, momentum=1.0).to(device)
    nn.compile(norm, x)(x)
    close(norm.running_var, x.F.double().var(dim=0).float(), rtol=1e-5, atol=0)


def test_results_and_gradients_repeat_bit_for_bit(pair, device):
    def step():
        model = nn.compile(copy.deepcopy(pair[1]), x)
        y = model(x)
        return [y, *torch.autograd.grad(y.square().sum(), list(model.parameters()))]

    x = cloud(2, (1500, 1200), device)
    close(step(), step(), rtol=0, atol=0)


@pytest.mark.parametrize("sizes", [(0,), (0, 0, 0), (0, 1), (3, 0)])
def test_empty_and_tiny_clouds(pair, device, sizes):
    for model in pair:
        y = model(cloud(3, sizes, device))
        y.sum().backward()
        assert y.shape == (sum(sizes), 5)
    grads = [[p.grad for p in model.parameters()] for model in pair]
    close(*grads, rtol=1e-2, atol=1e-2)
    close(pair[0].state_dict(), pair[1].state_dict())


def test_duplicates_are_taken_where_the_model_takes_them(pair, device):
    features, indices = random_cloud(0, 3, 4, [90], device=device, dtype=torch.float32)
    indices = torch.cat([indices[:60], indices[:30]])
    x = nn.SparseTensor(features, indices[:, 1:], duplicates="last")
    close(pair[0](x), pair[1](x), rtol=1e-4, atol=1e-4)
    layer = spconv.SparseConv3d(4, 4, 3, 2).to(device)
    distinct = spconv.SparseConvTensor(features[:60], indices[:60], [12] * 3, 1)
    mixed = spconv.SparseConvTensor(features, indices, [12] * 3, 1)
    close(nn.compile(layer, distinct)(mixed).features, layer(mixed).features)


def test_parts_of_a_model_work_with_the_layers_around_them(device):
    model, x = UNet().to(device).eval(), cloud(device=device)
    fine = model.stem(x)
    coarse = model.down(fine)
    down, up = nn.compile(model.down, fine), nn.compile(model.up, coarse)
    wanted = model.up(coarse) + fine
    for got in (up(coarse), model.up(down(fine)), up(down(fine))):
        close((got + fine).F, wanted.F)
    close((down(fine) + coarse).F, 2 * coarse.F)


def test_spconv_tensors_on_different_cells_are_added(device):
    def add(self, x):
        return spconv.functional.sparse_add(x, self.spread(x)).dense()

    model = Lambda(add)
    model.spread = spconv.SparseConv3d(4, 4, 3, padding=1)
    example, x = (
        spconv.SparseConvTensor(*random_cloud(n, 3, 4, [n], device=device), [12] * 3, 1)
        for n in (5, 40)
    )
    close(nn.compile(model.to(device, torch.float64), example)(x), model(x))


def test_minuet_layers_with_their_cache():
    model = torch.nn.Sequential(
        minuet.nn.SparseConv3d(4, 8, 2, 2), minuet.nn.SparseConv3d(8, 4, 2, 2, transposed=True)
    )
    minuet.set_kernel_map_cache(model, minuet.nn.KernelMapCache(3, torch.int32, "cpu"))
    features, indices = random_cloud(0, 3, 4, [90], dtype=torch.float32)
    x = minuet.SparseTensor(features, indices[:, 1:])
    y = nn.compile(model, x)(x)
    assert type(y) is minuet.SparseTensor
    close(y.F, model(x).F)


def test_dropout_has_its_rate_its_gradient_and_torchs_seed(device):
    x = cloud(sizes=[1700], device=device, channels=19)
    x = x.with_features(torch.ones_like(x.F, requires_grad=True))
    fast = nn.compile(nn.Pointwise(torch.nn.Dropout(0.25)), x)
    torch.manual_seed(1)
    first, second = fast(x).F, fast(x).F
    close(first.unique(), torch.tensor([0, 4 / 3], device=device))
    assert ((first == 0).float().mean(dim=0) - 0.25).abs().max() < 0.05
    assert abs(((first == 0) & (second == 0)).float().mean() - 0.25**2) < 0.01
    close(torch.autograd.grad(first.sum(), x.F)[0], first)
    torch.manual_seed(1)
    assert torch.equal(fast(x).F, first)
    assert torch.equal(fast.eval()(x).F, x.F)


def frozen(self, x):
    with torch.no_grad():
        y = self.conv(x)
    return (y.F + x.F) * self.vector


def rebuilt(self, x):
    y = self.conv(x)
    rows = y.F.view(y.F.shape[0], -1)
    return self.conv(nn.SparseTensor(rows, y.C, stride=y.stride, batch_dims=y.batch_dims)).F


def aliased(self, x):
    features = self.conv(x).F
    same = features.contiguous().view(-1, 4)
    features *= self.vector
    return same


IDIOMS = {
    "no_grad": frozen,
    "a new tensor on the same rows": rebuilt,
    "an alias": aliased,
    "the batch size": lambda self, x: self.conv(x).F / x.batch_size,
    "a constant": lambda self, x: self.conv(x).F * torch.tensor([1, 2, 3, 4]),
    "a product": lambda self, x: x.F @ (self.vector[:, None] * self.vector).type_as(x.F),
}


@pytest.mark.parametrize("idiom", IDIOMS)
def test_idioms(idiom):
    model = Lambda(IDIOMS[idiom])
    fast, x = nn.compile(model, cloud()), cloud(1, (50, 60, 70))
    answers = []
    for run in (fast, model):
        y = run(x)
        answers.append([y, *torch.autograd.grad(y.sum(), [*run.parameters()], allow_unused=True)])
    close(*answers, rtol=1e-4, atol=1e-4)


def test_a_model_may_ask_whether_gradients_are_on():
    model, x = Lambda(lambda _, x: x.F * (2 if torch.is_grad_enabled() else 3)), cloud()
    fast = nn.compile(model, x)
    with torch.no_grad():
        close(fast(x), 3 * x.F)
    close(fast(x), 2 * x.F)


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(ctx, features):
        return features

    @staticmethod
    def backward(ctx, grad):
        return -grad


def stale(self, x):
    features = self.conv(x).F
    features[:, :2].relu_()
    return features


def caught(self, x):
    try:
        return x.F * len(x.F)
    except ValueError:
        return x.F


REFUSED = [
    (lambda self, x: x.F.cumsum(0), "uses `cumsum`"),
    (lambda self, x: x.F.mean(dim=0, keepdim=True), "along the rows"),
    (lambda self, x: x.F[:5], "picks rows"),
    (lambda self, x: x.F.view(-1, 2), "another form"),
    (lambda self, x: x.F if x.F.sum(1, keepdim=True) else -x.F, "depends on the values"),
    (lambda self, x: x.F if x.n > 5 else -x.F, "count of rows"),
    (lambda self, x: x.F if x.F.shape[0] == 0 else -x.F, "count of rows"),
    (lambda self, x: x.F / x.F.size(0), "count of rows"),
    (caught, "count of rows"),
    (lambda self, x: x.F * self.vector[0].item(), "value of a parameter"),
    (lambda self, x: x.F * self.vector.data.mul_(2), "in place"),
    (lambda self, x: x.F[:, :3] + x.C % 2, "computes with coordinates"),
    (lambda self, x: x.F + torch.ones(7, 4), r"shape \(7, 4\)"),
    (lambda self, x: x.dense(12).relu(), "dense grid"),
    (lambda self, x: x.F * random.random(), "random numbers"),
    (lambda self, x: Reversal.apply(x.F), "autograd.Function"),
    (lambda self, x: setattr(self, "last", x) or x, "its own attributes"),
    (lambda self, x: nn.SparseTensor(x.F, x.C, stride=2), "makes a sparse tensor"),
    (stale, "through another view"),
]


@pytest.mark.parametrize(("function", "reason"), REFUSED)
def test_what_cannot_be_compiled_is_named(function, reason):
    model = torch.nn.Sequential(nn.ReLU(), Lambda(function))
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(ValueError, match=f"{reason}.* a part of the model can") as error:
        nn.compile(model, cloud())
    if reason not in ("random numbers", "through another view"):  # which show only afterwards
        assert "the module '1' (Lambda)" in str(error.value)
    close(model.state_dict(), before, rtol=0, atol=0)
    assert not hasattr(model[1], "last")


def test_a_hook_is_refused_also_when_it_comes_later(pair, device):
    fast, x = pair[0], cloud(device=device)
    hook = fast.down[0].register_forward_hook(lambda *_: None)
    with pytest.raises(ValueError, match=r"'down.0' \(SparseConv3d\) has a hook"):
        fast(x)
    hook.remove()
    assert fast(x).shape == (350, 5)


def test_bad_input_is_refused_and_the_next_call_works(pair, device):
    fast, x = pair[0].eval(), cloud(device=device)
    wanted = fast(x)
    flat = nn.SparseTensor(x.F[:9], torch.arange(18, device=device).view(9, 2))
    with pytest.raises(ValueError, match="must have 4 channels, got 3"):
        fast(cloud(device=device, channels=3))
    with pytest.raises(ValueError, match="must have 3 axes, got 2"):
        fast(flat)
    with pytest.raises(TypeError, match="must be a sparse tensor, got Tensor"):
        fast(x.F)
    with pytest.raises(TypeError, match="float64, but the weights are torch.float32"):
        fast(x.to(torch.float64))
    assert torch.equal(fast(x), wanted)


def test_a_result_too_large_for_memory(device):
    near = cloud(device=device)
    fast = nn.compile(Lambda(lambda _, x: x.dense()).to(device), near)
    with pytest.raises(MemoryError):
        fast(
            nn.SparseTensor.from_indices(
                near.F, near.indices * near.C.new_tensor([1] + [10**5] * 3)
            )
        )
    close(fast(near), near.dense())


def test_one_row_cannot_train_torchs_own_batch_norm():
    fast = nn.compile(nn.Pointwise(torch.nn.BatchNorm1d(4)), cloud())
    with pytest.raises(ValueError, match="more than one row"):
        fast(cloud(sizes=[1]))


def test_derivatives_that_it_lacks_are_refused(pair, device):
    fast, x = pair[0], cloud(device=device)
    with pytest.raises(ValueError, match="no second derivative"):
        torch.autograd.grad(fast(x).sum(), fast.head.bias, create_graph=True)
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), torch.no_grad(), pytest.raises(ValueError, match="forward-mode"):
        fast(x.with_features(forward_ad.make_dual(x.F, x.F)))


def test_several_passes_may_await_their_backward(pair, device):
    for model in pair:
        model.stem.requires_grad_(False)
        first, second = (
            model(cloud(seed, device=device)).mul_(2).square().mean() for seed in (1, 2)
        )
        first.backward(retain_graph=True)
        (first + second).backward()
        with pytest.raises(RuntimeError, match="second time"):
            first.backward()
    close(*([p.grad for p in model.parameters()] for model in pair), rtol=1e-3, atol=1e-4)


def test_weights_changed_before_the_backward_pass_are_noticed(pair, device):
    y = pair[0](cloud(device=device))
    with torch.no_grad():
        pair[0].down[0].kernel.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_gradients_are_those_of_the_norms_as_the_forward_pass_had_them(pair, device):
    outputs = [model(cloud(device=device)) for model in pair]
    with torch.no_grad():
        pair[0].down[1].weight.add_(1)
    for y in outputs:
        y.square().sum().backward()
    close(*([p.grad for p in model.parameters()] for model in pair), rtol=1e-3, atol=1e-3)


def test_weights_of_another_type_in_the_backward_pass_are_refused(pair, device):
    y = pair[0](cloud(device=device))
    kernel = pair[0].down[0].kernel
    kernel.data = kernel.data.half()
    with pytest.raises(TypeError, match="was float32 in the forward pass, and is now float16"):
        y.sum().backward()


def test_a_large_cloud_trains_as_in_float64(pair, device):
    """A GPU restores only large values, and gives only their norms a launch for each pass."""
    rows = 420_000 if device == "cuda" else 5000
    places = torch.randperm(100**3, generator=torch.Generator().manual_seed(0))[:rows]
    cells = torch.stack([places // 10_000, places // 100 % 100, places % 100], 1).to(device)
    features, weights = torch.randn(rows, 4, device=device), torch.randn(rows, 5, device=device)
    found = []
    for model, dtype in zip(pair, (torch.float32, torch.float64), strict=True):
        y = model.to(dtype)(nn.SparseTensor(features.to(dtype), cells))
        (y * weights).square().sum().backward()
        found.append([y, *(p.grad for p in model.parameters()), *model.buffers()])
    for got, expected in zip(*found, strict=True):
        assert (got - expected).double().norm() <= 5e-3 * expected.double().norm()


def test_inference_mode_copies_and_threads(pair, device):
    fast, twin = (model.eval() for model in pair)
    file = io.BytesIO()
    torch.save(fast, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert loaded.head is loaded.original.head is not fast.head
    models, answers = [fast] * 4 + [loaded, copy.deepcopy(fast)], {}

    def work(seed):
        with torch.inference_mode():
            answers[seed] = [models[seed](cloud(seed, device=device)) for _ in range(5)][-1]

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    close([answers[seed] for seed in range(6)], [twin(cloud(s, device=device)) for s in range(6)])


def test_no_cloud_is_kept():
    x = cloud()
    fast = nn.compile(UNet(), x)
    fast(x).sum().backward()
    rows = weakref.ref(x._levels[-1])
    del x
    gc.collect()
    assert rows() is None
