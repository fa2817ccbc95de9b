"""The functions of points and segment_reduce within a compiled model, beside the model itself."""

import pytest

torch = pytest.importorskip("torch")

import plait  # noqa: E402
from plait import nn  # noqa: E402
from plait.nn.functional import devoxelize, interpolate, segment_reduce, voxelize  # noqa: E402

close = torch.testing.assert_close


def points(seed, sizes=(150, 0, 90), device="cpu", dtype=torch.float64, cells=torch.int32):
    """Points in any order, several to a cell, whose first channels are their positions."""
    random = torch.Generator().manual_seed(seed)
    rows = sum(sizes)
    features = torch.randn(rows, 5, generator=random, dtype=dtype)
    features[:, :3] = torch.rand(rows, 3, generator=random, dtype=dtype) * 6 - 2
    features = features.to(device)
    boundaries = torch.tensor([0, *sizes]).cumsum(0).to(cells) if len(sizes) > 1 else None
    coordinates = features[:, :3].floor().to(cells)
    return nn.SparseTensor(
        features.requires_grad_(), coordinates, batch_dims=boundaries, duplicates="last"
    )


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        torch.manual_seed(0)
        self.function, self.lift, self.head = function, torch.nn.Linear(5, 4), torch.nn.Linear(4, 3)
        self.conv = torch.nn.Sequential(nn.SparseConv3d(4, 4, 3), nn.BatchNorm(4), nn.SiLU())
        self.down, self.up = (
            nn.SparseConv3d(4, 4, 2, 2),
            nn.SparseConv3d(4, 4, 2, 2, transposed=True),
        )

    def forward(self, x):
        return self.function(self, x, self.lift(x.F), {"batch_dims": x.batch_dims})


def point_voxel(self, x, lifted, clouds, reduce="mean"):
    at, size = x.F[:, :3], (0.5, 1.5, 1)
    fine = self.conv(voxelize(lifted, at, size, reduce=reduce, **clouds))
    coarse = self.down(fine)
    near = devoxelize(self.up(coarse) + fine, at, size, **clouds)
    return self.head(near + interpolate(coarse, at, size, **clouds) + lifted), coarse


def on_cells(self, x, lifted, clouds):
    coarse = self.down(voxelize(lifted, x.C, **clouds))
    return devoxelize(coarse, x.C, **clouds), interpolate(coarse, x.C + 0.5, **clouds)


def deformed(self, x, lifted, clouds):
    fine = voxelize(lifted, x.C, 2, reduce="sum", **clouds)
    coarse = self.down(fine)
    moved = coarse.C.to(coarse.dtype) + self.head(coarse.F).tanh()
    return coarse.with_features(interpolate(fine, moved, batch_dims=coarse.batch_dims))


def twice(self, x, lifted, clouds):
    fine = voxelize(lifted, x.F[:, :3], **clouds)
    again = voxelize(self.conv(fine).F, fine.C, 2, batch_dims=fine.batch_dims, reduce="max")
    return nn.functional.union([again, fine]), nn.GlobalSumPool()(again)


def of_clouds(self, x, lifted, clouds):
    reduced = ("sum", "mean", "max")
    return [segment_reduce(lifted, x.indices[:, 0], how, x.batch_size) for how in reduced]


def with_coordinates(self, x, lifted, clouds):
    return torch.cat([x.C, lifted], dim=1), x.F[:, :3] - x.C, x.C.double() / 4


def plain(value):
    if isinstance(value, nn.SparseTensor):
        return [value.F, value.C, value.batch_dims, value.stride]
    if isinstance(value, (tuple, list)):
        return [member for part in value for member in plain(part)]
    return [value]


def results(run, model, x):
    values = plain(run(x))
    floating = [v for v in values if torch.is_tensor(v) and v.requires_grad]
    loss = sum(v.nan_to_num().sin().sum() for v in floating)
    inputs = [x.F, *model.parameters()]
    return values, torch.autograd.grad(loss, inputs, materialize_grads=True)


@pytest.mark.parametrize(
    "function", [point_voxel, on_cells, deformed, twice, of_clouds, with_coordinates]
)
def test_values_and_gradients_are_the_models(device, function):
    model = Model(function).to(device, torch.float64)
    fast = nn.compile(model, points(0, device=device))
    for sizes, cells in (
        ((40, 200), torch.int32),
        ((120,), torch.int32),
        ((9, 50), torch.int64),
        ((0, 0), torch.int32),
    ):
        x = points(1, sizes, device, cells=cells)
        close(results(fast, model, x), results(model, model, x))


@pytest.mark.parametrize("reduce", ["sum", "max", "first"])
def test_voxelize_follows_the_users_order_and_leaves_out_lost_points(device, reduce):
    def merge(self, x, lifted, clouds):
        return voxelize(x.F[:, 3:], x.F[:, :3], 3, reduce=reduce, **clouds)

    x, model = points(2, device=device), Model(merge).to(device, torch.float64)
    with torch.no_grad():
        x.F[:, 3:].round_()  # so that maxima tie
        x.F[::7, 1] = torch.nan
    close(results(nn.compile(model, x), model, x), results(model, model, x), rtol=0, atol=0)


def test_points_keep_their_type_under_autocast(device):
    x, model = points(3, device=device, dtype=torch.float32), Model(point_voxel).to(device).eval()
    with torch.autocast(device, torch.bfloat16):
        close(plain(nn.compile(model, x)(x)), plain(model(x)), rtol=0.05, atol=0.05)


@pytest.mark.skipif(torch.__version__ < "2.11", reason="the operator needs PyTorch 2.11")
def test_the_operator_knows_the_shapes_and_types(device):
    def run(features, coordinates, boundaries):
        x = nn.SparseTensor(features, coordinates, batch_dims=boundaries, duplicates="last")
        logits, coarse = fast(x)
        return logits, coarse.F, coarse.C * 2, coarse.batch_dims * 2

    torch.compiler.reset()
    x = points(4, device=device, cells=torch.int64)
    model = Model(point_voxel).to(device, torch.float64).eval()
    fast, types = nn.compile(model, x), []

    def backend(graph, _):
        (outputs,) = graph.graph.output_node().args
        types.extend(node.meta["example_value"].dtype for node in outputs)
        return graph

    whole = torch.compile(run, fullgraph=True, backend=backend)
    found = results(lambda x: whole(x.F, x.C, x.batch_dims), model, x)
    close(found, results(lambda x: run(x.F, x.C, x.batch_dims), model, x))
    assert sorted(map(str, types)) == sorted(str(tensor.dtype) for tensor in found[0])


def test_a_saved_network_takes_points(tmp_path):
    model, path = Model(lambda *a: point_voxel(*a)[0]).eval(), tmp_path / "points.plait"
    nn.compile(model, points(0, dtype=torch.float32)).save(path)
    x = points(5, (70, 60), dtype=torch.float32)
    arrays = x.F.detach().numpy(), x.C.numpy()
    found = plait.Network(path)(*arrays, batch_dims=x.batch_dims.numpy())
    close(torch.as_tensor(found.features), model(x))
    with pytest.raises(ValueError, match="points from features, which float16 is too coarse for"):
        plait.Network(path, dtype="float16")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, c: interpolate(x, torch.zeros(1, 3)), "points that do not come from its input"),
        (lambda x, c: devoxelize(x, x.C), "other batch_dims than those of the points' tensor"),
        (lambda x, c: devoxelize(x, x.F, **c), "no point of 3 axes for each row"),
        (lambda x, c: devoxelize(x, x.C, torch.ones(3), **c), "a tensor as voxel_size"),
        (lambda x, c: voxelize(x.F, x.C, 0, **c), "voxel_size must be positive"),
        (lambda x, c: voxelize(voxelize(x.F, x.C, **c).F, x.C, **c), "other rows than their own"),
        (lambda x, c: segment_reduce(x.F, torch.zeros(7).long()), "another index than the rows'"),
        (lambda x, c: segment_reduce(x.F, x.indices[:, 0]), "other num_segments"),
        (lambda x, c: segment_reduce(x.F, x.indices[:, 0], "first", 3), "first row of each cloud"),
    ],
)
def test_what_cannot_be_compiled_is_named(function, message):
    with pytest.raises(ValueError, match=message):
        nn.compile(Model(lambda self, x, _, clouds: function(x, clouds)).double(), points(0))
