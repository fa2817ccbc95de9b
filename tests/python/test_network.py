"""`save` and `plait.Network`: a saved model gives the model's own results, without PyTorch."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plait

torch = pytest.importorskip("torch")

import plait.compat.spconv.pytorch as spconv  # noqa: E402
from plait import nn  # noqa: E402


class Model(torch.nn.Module):
    """Its layers have the names that it is given, and `run(self, x)` is its forward pass."""

    def __init__(self, run, **layers):
        super().__init__()
        self.run = run
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        return self.run(self, x)


def unet():
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        nn.SparseConv3d(4, 8, 3),
        nn.BatchNorm(8),
        nn.ReLU(),
        nn.SparseConv3d(8, 8, 2, stride=2),
        nn.SparseConv3d(8, 5, 2, stride=2, transposed=True, bias=True),
    )
    model(scan(50))  # so that the running statistics matter
    return model


def scan(*sizes, seed=0, **options):
    """Clouds with shuffled rows. One size gives a tensor that is no batch."""
    random = np.random.default_rng(seed)
    places = np.concatenate([random.permutation(8**3)[:size] for size in sizes])
    cells = torch.tensor(np.stack(np.unravel_index(places, (8, 8, 8)), axis=1), dtype=torch.int32)
    features = torch.tensor(random.normal(size=(len(cells), 4)), dtype=torch.float32)
    batch_dims = np.cumsum([0, *sizes]) if len(sizes) > 1 else None
    return nn.SparseTensor(features, cells, batch_dims=batch_dims, **options)


def parts(x):
    return x.F.numpy(), x.C.numpy(), None if x.batch_dims is None else x.batch_dims.numpy()


def close(found, wanted, tolerance=1e-5):
    wanted = wanted.detach().numpy() if isinstance(wanted, torch.Tensor) else wanted
    assert found.shape == wanted.shape
    np.testing.assert_allclose(found, wanted, atol=tolerance, rtol=tolerance)


@pytest.fixture
def saved(tmp_path):
    def save(model, example, **options):
        nn.compile(model, example).save(tmp_path / "net.plait", **options)
        return plait.Network(tmp_path / "net.plait")

    return save


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("network") / "net.plait"
    fields = ("z", "intensity", 1, "x")
    nn.compile(unet(), scan(9)).save(path, voxel_size=0.5, fields=fields, classes=[*"abcdé"])
    return path


@pytest.mark.parametrize("sizes", [(200,), (0,), (90, 0, 120)])
def test_a_network_gives_the_models_results_in_the_callers_library(kind, path, sizes):
    x = scan(*sizes, seed=1)
    features, cells, batch_dims = parts(x)
    y = plait.Network(path, kind.device)(kind(features), kind(cells), batch_dims)
    close(kind.host(y.features), unet().eval()(x).F)
    np.testing.assert_array_equal(kind.host(y.coordinates), cells)
    assert batch_dims is y.batch_dims is None or (kind.host(y.batch_dims) == batch_dims).all()


@pytest.mark.parametrize(
    ("dtype", "returned", "tolerance"),
    [("float16", "float16", 1e-2), ("bfloat16", "float32", 5e-2), (np.float64, "float64", 1e-5)],
)
def test_numpy_arrays_serve_any_device_and_type(device, path, dtype, returned, tolerance):
    x = scan(100, 50)
    y = plait.Network(path, device=device, dtype=dtype)(*parts(x))
    assert y.features.dtype == returned
    assert isinstance(y.batch_dims, np.ndarray)
    close(y.features, unet().eval()(x).F, tolerance)


def test_raw_points_are_voxelized_as_the_file_says(device, path):
    network = plait.Network(path, device)
    assert network.columns == ("x", "y", "z", "intensity")
    assert (network.voxel_size, network.classes) == ((0.5, 0.5, 0.5), (*"abcdé",))
    points = np.random.default_rng(0).uniform(-2, 2, (900, 4))
    points[7, 1] = np.nan
    y, inverse = network.run_points(points, [0, 400, 900])

    features = np.c_[points[:, 2:], np.ones(900), points[:, 0]]
    voxels = plait.voxelize(points[:, :3], 0.5, features=features, batch_dims=[0, 400, 900])
    wanted = network(voxels.features, voxels.coordinates, voxels.batch_dims)
    for found, expected in zip((*y, inverse), (*wanted, voxels.inverse), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_a_spconv_model_takes_points_as_its_voxelizer_does(saved):
    def example(points):
        voxelizer = spconv.PointToVoxel([0.5, 0.25, 1], [-2, -1, 0, 2, 1, 3], 4, 1000, 2)
        rows, cells, counts = voxelizer(points)
        indices = torch.nn.functional.pad(cells, (1, 0))
        return spconv.SparseConvTensor(rows.sum(dim=1) / counts[:, None], indices, [4, 8, 8], 1)

    torch.manual_seed(0)
    net = spconv.SparseSequential(spconv.SubMConv3d(4, 4, 3), spconv.SparseConv3d(4, 2, 3, 2, 1))
    model = Model(lambda self, x: self.net(x).dense(), net=net)
    points = torch.rand(3000, 4) * 8 - 4
    grid = {"voxel_size": (0.5, 0.25, 1), "origin": (-2, -1, 0), "crop": (-np.inf, (2, 1, 3))}
    grid |= {"max_points": 2, "fields": (*"xyz", "intensity")}
    with pytest.raises(ValueError, match="a spconv model needs axes"):
        saved(model, example(points), **grid)
    network = saved(model, example(points[:500]), **grid, axes=[*"zyx"])

    inside = (points[:, :3] >= torch.tensor([-2, -1, 0])) & (
        points[:, :3] < torch.tensor([2, 1, 3])
    )
    y, inverse = network.run_points(points)
    assert torch.equal(inverse >= 0, inside.all(dim=1))
    close(y.features.numpy(), model(example(points)))
    twice = network.run_points(torch.cat([points, points]), [0, 3000, 6000]).results.features
    assert torch.equal(twice, torch.cat([y.features, y.features]))


@pytest.mark.parametrize("sizes", [(70,), (40, 30)])
def test_several_results_come_in_the_models_order(saved, sizes):
    def run(self, x):
        y = self.down(x)
        return {"sparse": y, "more": [self.pool(y), y.dense(), x.F * 2, y.F, y.C, None, 8]}

    model = Model(run, down=nn.SparseConv3d(4, 3, 2, stride=2), pool=nn.GlobalAvgPool())
    network = saved(model, scan(*sizes, spatial_shape=8))
    x = scan(*sizes, seed=1, spatial_shape=8)
    wanted = model(x)
    sparse, pooled, grid, doubled, again = network(*parts(x))
    close(sparse.features, wanted["sparse"].F)
    for found, expected in zip((pooled, grid, doubled, again), wanted["more"], strict=False):
        close(found.features, expected)
    for found in (sparse, again):
        np.testing.assert_array_equal(found.coordinates, wanted["sparse"].C)
    assert pooled[1:] == grid[1:] == (None, None)


def test_a_model_that_depends_on_its_batch_size_keeps_that_size(saved):
    model = Model(lambda self, x: x.F / x.batch_size)
    for sizes, other in [((5, 5), (5, 5, 5)), ((5,), (5, 5))]:
        network = saved(model, scan(*sizes))
        close(network(*parts(scan(*sizes))).features, model(scan(*sizes)))
        with pytest.raises(ValueError, match=f"must have {len(sizes)} clouds"):
            network(*parts(scan(*other)))


def test_duplicates_and_a_stride_follow_the_example(saved):
    cells, features = torch.tensor([[2], [0], [2]]), torch.tensor([[1.0], [2], [3]])
    x = nn.SparseTensor(features, cells, stride=2, duplicates="last")
    model = nn.SparseConv(1, 1, 2, 3)
    network = saved(model, x, voxel_size=1)
    close(network(features.numpy(), cells.numpy()).features, model(x).F)
    assert (network.stride, network.columns) == ((2,), ("x", ""))
    y, _ = network.run_points(np.array([[0.5, 2], [1.5, 3]]))
    close(y.features, model(nn.SparseTensor(features[1:], cells[1:], stride=2)).F)


def test_saving_uses_eval_and_the_weights_type_and_changes_nothing(tmp_path):
    model = unet()
    model[2].eval()
    before = {key: value.clone() for key, value in model.state_dict().items()}
    with torch.autocast("cpu", torch.bfloat16):
        nn.compile(model, scan(9).half()).save(tmp_path / "net.plait")
    assert [layer.training for layer in (model, *model)] == [True, True, True, False, True, True]
    assert all(torch.equal(value, before[key]) for key, value in model.state_dict().items())
    close(
        plait.Network(tmp_path / "net.plait")(*parts(scan(60))).features, model.eval()(scan(60)).F
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_safetensors_reads_the_file_and_may_rewrite_it(tmp_path, dtype):
    from safetensors import safe_open
    from safetensors.torch import save_file

    model = unet().to(dtype)
    model[1].float()
    nn.compile(model, scan(9).to(dtype)).save(tmp_path / "a.plait", classes=['"\\\t🌳', *"abcd"])
    with safe_open(tmp_path / "a.plait", "pt") as file:
        metadata, names = file.metadata(), file.keys()
        tensors = {name: file.get_tensor(name) for name in names}
    assert (metadata["format"], metadata["version"]) == ("plait-network", "1")
    state = {key: value for key, value in model.state_dict().items() if value.is_floating_point()}
    named = {name.partition(":")[2]: tensor for name, tensor in tensors.items()}
    torch.testing.assert_close(named, state, rtol=0, atol=0)

    save_file(tensors, tmp_path / "b.plait", metadata)
    a, b = (plait.Network(tmp_path / name) for name in ("a.plait", "b.plait"))
    assert [*b.classes] == json.loads(metadata["classes"]) == ['"\\\t🌳', *"abcd"]
    np.testing.assert_array_equal(a(*parts(scan(9))).features, b(*parts(scan(9))).features)


def always(function):
    return Model(lambda self, x: function(self, x.F), norm=torch.nn.BatchNorm1d(4))


def with_batch_statistics(self, rows):
    return torch.nn.functional.batch_norm(rows, *[*self.norm.buffers()][:2], training=True)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (always(with_batch_statistics), {}, "changes its running statistics"),
        (always(lambda _, rows: torch.nn.functional.dropout(rows)), {}, "uses dropout"),
        (always(lambda _, rows: rows + torch.randn(4)), {}, "draws random numbers"),
        (Model(lambda m, x: (x, m.pool(x).C), pool=nn.MaxPool(3, 2, 2)), {}, "returns coordinates"),
        (nn.ReLU(), {"classes": ["a", "b"]}, "each of a result's 4 channels, got 2"),
        (nn.ReLU(), {"classes": "abcd"}, "classes must be a list of names"),
        (nn.ReLU(), {"fields": ["x"]}, "each of the input's 4 channels, got 1"),
        (nn.ReLU(), {"fields": [*"xyz", np.nan]}, "names or finite numbers"),
        (nn.ReLU(), {"origin": 1}, "origin needs a voxel_size"),
        (nn.ReLU(), {"voxel_size": 0}, "must be positive"),
        (nn.ReLU(), {"voxel_size": (1, 1)}, "one for each of the 3 axes"),
        (nn.ReLU(), {"voxel_size": 1, "crop": (1, 0)}, "low <= high"),
        (nn.ReLU(), {"voxel_size": 1, "axes": [*"xxy"]}, "3 different fields"),
    ],
)
def test_what_cannot_be_saved_is_refused_and_nothing_is_written(tmp_path, model, options, message):
    with pytest.raises((ValueError, TypeError), match=f"save: .*{message}"):
        nn.compile(model, scan(9)).save(tmp_path / "net.plait", **options)
    assert model.training
    assert not [*tmp_path.iterdir()]


def test_a_decoder_cannot_be_saved_alone(saved):
    model = unet()
    with pytest.raises(ValueError, match="compile the whole model"):
        saved(model[4], model[:4](scan(20)))


def test_saving_replaces_only_a_network(tmp_path):
    fast = nn.compile(nn.ReLU(), scan(9))
    fast.save(tmp_path / "net")
    fast.save(tmp_path / "net")
    (tmp_path / "notes").write_text("mine")
    for name, message in [("notes", "another kind of data"), ("a.pt", "writes a .plait file")]:
        with pytest.raises(ValueError, match=message):
            fast.save(tmp_path / name)
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "is not a network"),
        (lambda content: b"PK\3\4" + content, "is not a network"),
        (lambda content: content[:100], "is truncated"),
        (lambda content: content[:-1], "is truncated"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum is wrong"),
        (lambda content: content.replace(b"[0.5,", b"[0.6,"), "checksum is wrong"),
        (lambda content: content.replace(b'"version":"1"', b'"version":"2"'), "a later release"),
    ],
)
def test_a_damaged_file_is_named(path, tmp_path, damage, message):
    (tmp_path / "bad.plait").write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"^Network: .*bad.plait: the file .*{message}"):
        plait.Network(tmp_path / "bad.plait")


def test_bad_arguments_are_refused_and_the_next_call_works(path):
    network = plait.Network(path.read_bytes())
    features, cells, _ = parts(scan(9))
    for error, message, call in [
        (ValueError, "4 channels, got 3", lambda: network(features[:, :3], cells)),
        (ValueError, r"shape \[N, 3\]", lambda: network(features, cells[:, :2])),
        (ValueError, "duplicate coordinates", lambda: network(features, cells * 0)),
        (ValueError, "batch_dims", lambda: network(features, cells, [0, 10])),
        (TypeError, "int32 or int64", lambda: network(features, features[:, :3])),
        (ValueError, r"shape \[N, 4\]", lambda: network.run_points(features[:, :3])),
        (TypeError, "points must be float", lambda: network.run_points(cells)),
        (TypeError, "dtype must be float", lambda: plait.Network(path, dtype="int8")),
        (ValueError, "device must be", lambda: plait.Network(path, "tpu")),
        (FileNotFoundError, "absent", lambda: plait.Network(path.with_name("absent"))),
        (TypeError, "cannot be pickled", lambda: pickle.dumps(network)),
    ]:
        with pytest.raises(error, match=message):
            call()
        assert network(features, cells).features.shape == (9, 5)


def test_threads_share_a_network(device, path):
    network, inputs = plait.Network(path, device), [parts(scan(20 * n, seed=n)) for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for given, found in zip(inputs, pool.map(lambda x: network(*x), inputs), strict=True):
            np.testing.assert_array_equal(found.features, network(*given).features)


def test_pytorch_is_never_imported(path, tmp_path):
    np.save(tmp_path / "scan.npy", np.ones((2, 4)))
    script = f"""
import sys, numpy, plait, plait._cli
network = plait.Network({str(path)!r}, dtype="bfloat16")
assert network(numpy.ones((1, 4)), numpy.zeros((1, 3), int)).features.shape == (1, 5)
assert plait._cli.main(["run", {str(path)!r}, "scan.npy", "-o", "labelled.ply"]) == 0
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
