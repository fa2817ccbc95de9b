"""A compiled model within torch.compile and torch.export, on clouds that they have not seen."""

import copy
import io

import pytest

torch = pytest.importorskip("torch")

from random_networks import random_cloud  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

import plait.compat.spconv.pytorch as spconv  # noqa: E402
from plait import nn  # noqa: E402
from plait.compat import minkowski, minuet  # noqa: E402

pytestmark = pytest.mark.usefixtures("fullgraph")
close = torch.testing.assert_close
SIZES = [(40, 30), (25, 60, 9), (70, 0, 3, 5)]
SHAPE = [12] * 3


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def arrays(seed=0, sizes=SIZES[0], device="cpu"):
    """Features, coordinates and boundaries."""
    features, indices = random_cloud(seed, 3, 4, sizes, device=device)
    return features, indices[:, 1:].clone(), torch.tensor([0, *sizes], device=device).cumsum(0)


def mixed(seed=0, sizes=(40, 30), device="cpu"):
    """Features and indices, with the clouds' rows interleaved."""
    features, indices = random_cloud(seed, 3, 4, sizes, device=device)
    return features, indices[torch.randperm(len(indices))]


def sparse(features, coordinates, boundaries):
    return nn.SparseTensor(features, coordinates, batch_dims=boundaries)


def whole(function, **options):
    return torch.compile(function, fullgraph=True, **{"backend": "aot_eager", **options})


class Net(torch.nn.Module):
    def __init__(self, returns=lambda self, fine, coarse: self.linear(fine.F), device="cpu"):
        super().__init__()
        self.down, self.norm = nn.SparseConv3d(4, 6, 2, 2), nn.BatchNorm(6)
        self.up = nn.SparseConv3d(6, 4, 2, 2, transposed=True)
        self.linear, self.pool = torch.nn.Linear(4, 3), nn.GlobalMaxPool()
        self.gain, self.returns = torch.nn.Parameter(torch.rand(6)), returns
        self.shift, self.slope = [torch.rand(6).to(device, torch.float64)], 0.1
        self.to(device, torch.float64)

    def forward(self, x):
        y = self.norm(self.down(x))
        features = torch.nn.functional.leaky_relu(y.F * self.gain + self.shift[0], self.slope)
        coarse = y.with_features(features)
        return self.returns(self, self.up(coarse) + x, coarse)


def everything(self, fine, coarse):
    grids = coarse.dense(), fine.dense(12, channels_first=False)
    return {"sparse": (fine, coarse), "dense": grids, "rest": [self.pool(coarse), coarse.indices]}


def tensors_of(y):
    fine, coarse = y["sparse"]
    cells = fine.C, coarse.C, coarse.batch_dims, coarse.indices
    return fine.F.sin(), coarse.F.sin(), *cells, *y["dense"], *y["rest"]


class Wrapper(torch.nn.Module):
    def __init__(self, model, make=sparse, finish=torch.sin):
        super().__init__()
        self.model, self.make, self.finish = model, make, finish

    def forward(self, *arguments):
        return self.finish(self.model(self.make(*arguments)))


def pair(model, example=None, **options):
    """Wrappers around the compiled model, and around a copy of the model."""
    example = example or sparse(*arrays(device=next(model.parameters()).device))
    return Wrapper(nn.compile(model, example), **options), Wrapper(copy.deepcopy(model), **options)


def step(run, module, features, *rest):
    """The result, every gradient, and the state afterwards."""
    features = features.clone().requires_grad_()
    y = run(features, *rest)
    parts = [part for part in (y if isinstance(y, tuple) else [y]) if part.requires_grad]
    loss, sources = sum(part.square().sum() for part in parts), [features, *module.parameters()]
    return y, torch.autograd.grad(loss, sources, allow_unused=True), module.state_dict()


def exported(module, *example, strict=False):
    """The program after saving and loading, with a free number of rows and of clouds."""
    shapes = {"arguments": tuple({0: torch.export.Dim.DYNAMIC} for _ in example)}
    program = torch.export.export(module, example, dynamic_shapes=shapes, strict=strict)
    program.example_inputs, file = None, io.BytesIO()
    torch.export.save(program, file)
    return torch.export.load(io.BytesIO(file.getvalue()))


def test_one_graph_trains_on_any_cloud_with_results_of_every_kind(device):
    fast, twin = pair(Net(everything, device), finish=tensors_of)
    compiled = whole(fast, dynamic=True)
    for seed, sizes in enumerate(SIZES[::-1]):  # dynamo would take 3 boundaries for the 3 axes
        given = arrays(seed, sizes, device)
        with torch._dynamo.config.patch(error_on_recompile=seed > 0):
            close(step(compiled, fast, *given), step(twin, twin, *given))


def test_inductor_trains_too(device):
    fast, twin = pair(Net(device=device), finish=lambda y: y)
    compiled = whole(fast, backend="inductor")
    for _ in range(2):
        close(
            step(compiled, fast, *arrays(device=device)), step(twin, twin, *arrays(device=device))
        )


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_stands_alone_and_holds_no_cloud(device, strict):
    fast, twin = pair(Net(everything, device).eval(), finish=tensors_of)
    program = exported(fast, *arrays(device=device), strict=strict)
    assert not any(tensor.shape[:1] == (70,) for tensor in program.constants.values())
    assert program.state_dict.keys() == twin.state_dict().keys()
    run = program.module()
    for seed, sizes in enumerate([*SIZES, (1, 0), (0, 0)]):
        close(run(*arrays(seed, sizes, device)), twin(*arrays(seed, sizes, device)))
    features, coordinates, boundaries = arrays(device=device)
    with pytest.raises(ValueError, match="duplicate|same coordinates|equal"):
        run(features, coordinates * 0, boundaries)
    with pytest.raises(ValueError, match="batch_dims"):
        run(features, coordinates, boundaries + 1)
    with pytest.raises(ValueError, match="no backward pass in an exported program"):
        run(features, coordinates, boundaries)[0].sum().backward()


CHANGES = [
    lambda model: model.eval(),
    lambda model: setattr(model, "slope", 0.5),
    lambda model: model.gain.data.mul_(2),
    lambda model: model.shift[0].add_(1),
    lambda model: setattr(model.linear, "bias", None),
]


def test_nothing_is_stale_and_a_known_state_is_not_compiled_again():
    fast, twin = pair(Net())
    compiled, given = whole(fast, backend="eager"), arrays()

    def agree(recompiles):
        with torch._dynamo.config.patch(error_on_recompile=not recompiles):
            close(step(compiled, fast, *given), step(twin, twin, *given))

    agree(True)
    for change, recompiles in zip(CHANGES, (True, True, False, False, True), strict=True):
        change(fast.model.original), change(twin.model)
        agree(recompiles)
    for mode, recompiles in (True, True), (False, False), (True, False):
        fast.model.train(mode), twin.model.train(mode)
        agree(recompiles)
    fast.model.down.register_forward_hook(lambda *_: None)
    with pytest.raises(Exception, match="has a hook"):
        compiled(*given)


def test_autocast_within_the_graph():
    fast, _ = pair(Net())
    fast.model.original.shift = [torch.ones(6)]
    run, (features, *rest) = torch.autocast("cpu")(fast.float().eval()), arrays()
    y = whole(lambda *given: run(*given), backend="eager")(features.float(), *rest)
    assert y.dtype == torch.bfloat16
    assert torch.equal(y, run(features.float(), *rest))


def test_a_tensor_made_outside_and_results_that_leave_the_graph(device):
    model = Net(lambda self, fine, coarse: coarse, device).eval()
    compiled = whole(nn.compile(model, sparse(*arrays(device=device))), backend="eager")
    for x in sparse(*arrays(1, device=device)), nn.SparseTensor.from_indices(*mixed(device=device)):
        y, wanted = compiled(x), model(x)
        close((y.F, y.indices, y.batch_size), (wanted.F, wanted.indices, 2))
        close((model.up(y) + x).F, (model.up(wanted) + x).F)
        y.C[0] += 2
        with pytest.raises(ValueError, match="changed in place"):
            model.up(y)
    x.labels = x.F
    with pytest.raises(Exception, match="attribute of type"):
        compiled(x)


def test_compiled_parts_follow_one_another_in_a_graph():
    model, example = Net().eval(), sparse(*arrays())
    down, up = nn.compile(model.down, example), nn.compile(model.up, model.down(example))

    def run(down, up, features, indices):
        x = nn.SparseTensor.from_indices(features, indices)
        return nn.ReLU()(up(down(x)) + x)

    given = mixed()
    y, wanted = whole(run)(down, up, *given), run(model.down, model.up, *given)
    close((y.F, y.indices, y.dense()), (wanted.F, wanted.indices, wanted.dense()))


def test_a_union_on_minuets_tensor():
    def make(features, coordinates, boundaries):
        return minuet.SparseTensor(features, coordinates, batch_dims=boundaries)

    class Grown(Net):
        def forward(self, x):
            return nn.functional.union([self.grow(x), x])

    model = Grown()
    model.grow = nn.SparseConv3d(4, 4, 2, generative=True).double()
    fast, twin = pair(model, make=make, finish=lambda y: (y.F, y.indices))
    close(whole(fast, backend="eager")(*arrays(1)), twin(*arrays(1)))


def test_a_model_that_reads_the_number_of_clouds_is_compiled_for_each():
    fast, twin = pair(Net(lambda self, fine, coarse: fine.F / fine.batch_size).eval())
    compiled = whole(fast, backend="eager", dynamic=True)
    for sizes in SIZES[:2]:
        close(compiled(*arrays(0, sizes)), twin(*arrays(0, sizes)))
    fast.make = nn.SparseTensor.from_indices
    with pytest.raises(Exception, match="give from_indices a batch_size"):
        compiled(*mixed())


def on_grid(features, indices):
    return spconv.SparseConvTensor(features, indices, SHAPE, 2)


def encoder(device="cpu"):
    return spconv.SparseSequential(
        spconv.SparseConv3d(4, 5, 3, 2, 1, indice_key="down"), torch.nn.BatchNorm1d(5)
    ).to(device, torch.float64)


def test_spconv_within_a_graph_and_a_program(device):
    def finish(y):
        return y.features.sin(), y.indices

    example = on_grid(*mixed(device=device))
    fast, twin = pair(encoder(device), example, make=on_grid, finish=finish)
    compiled = whole(fast)
    for seed, sizes in enumerate([(40, 30), (7, 90)]):
        given = mixed(seed, sizes, device)
        close(step(compiled, fast, *given), step(twin, twin, *given))
    run = exported(fast.eval(), *mixed(device=device)).module()
    close(run(*given), twin.eval()(*given))
    with pytest.raises(ValueError, match="no rows of a SparseConvTensor may share a cell"):
        run(given[0], given[1] * 0)


def test_spconv_made_outside_returns_through_its_key():
    def run(down, up, x, edit=False):
        y = down(x)
        if edit:
            y.indices[0, 1] += 1
        return y, (up(y) + x).features

    down, up = encoder().eval(), spconv.SparseInverseConv3d(5, 4, 3, "down").double()
    example = on_grid(*mixed())
    parts = nn.compile(down, example), nn.compile(up, down(example))
    compiled = whole(run, backend="eager")
    for x in on_grid(*mixed(1)), example:  # whose set is unknown, and known
        (y, features), (coarse, wanted) = compiled(*parts, x), run(down, up, x)
        close((features, y.dense(), up(y).features), (wanted, coarse.dense(), up(coarse).features))
    with pytest.raises(ValueError, match="edited in place"):
        compiled(*parts, example, edit=True)


def test_dropout_follows_the_seed():
    layer = nn.Pointwise(torch.nn.Dropout(0.5))
    fast = Wrapper(nn.compile(layer, sparse(*arrays())), finish=lambda y: y.F)
    answers = []
    for run in (whole(fast), fast):
        torch.manual_seed(1)
        answers.append([step(run, fast, *arrays())[:2] for _ in range(2)])
    close(*answers)
    assert not torch.equal(answers[0][0][0], answers[0][1][0])


def test_checkpointing_and_equal_calls_within_a_graph():
    def run(model, *given):
        x = sparse(*given)
        return checkpoint(model, x, use_reentrant=False).sin() + model(x) * model(x).cos()

    fast, twin = pair(Net().eval())
    compiled = whole(run)
    got = step(lambda *given: compiled(fast.model, *given), fast, *arrays())
    close(got, step(lambda *given: run(twin.model, *given), twin, *arrays()))


def test_without_fullgraph_it_runs_between_two_graphs():
    fast, twin = pair(Net())
    compiled = torch.compile(fast, backend="eager")
    close(step(compiled, fast, *arrays()), step(twin, twin, *arrays()))


STRAY = torch.ones(4).double()


def labelled(*given):
    x = sparse(*given)
    x.labels = given[0][:, 0]
    return x


def test_what_a_graph_cannot_hold_is_refused():
    fast, twin = pair(Net())
    model, x = fast.model, sparse(*arrays())
    managed = minkowski.SparseTensor(*mixed())
    relu = nn.compile(minkowski.MinkowskiReLU(), managed)
    stray, _ = pair(Net(lambda self, fine, coarse: fine.F * STRAY))
    for function, message in [
        (twin, "by uncompiled layers cannot be used under"),
        (lambda *given: model.eval()(sparse(*given)), "that the traced function has changed"),
        (lambda *_: relu(managed).F, "this kind of sparse tensor"),
        (stray, "register it as a buffer"),
        (lambda *given: model(labelled(*given)), "attribute of type"),
    ]:
        with pytest.raises(Exception, match=message):
            whole(function, backend="eager")(*arrays())
    assert model.training
    for module, given, message in [
        (model, (x,), "cannot be an export's argument"),
        (Wrapper(nn.ReLU(), finish=lambda y: y), arrays(), "as a result"),
        (Wrapper(model, x.with_features), (x.F,), "made before an export"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            torch.export.export(module, given, strict=False)
