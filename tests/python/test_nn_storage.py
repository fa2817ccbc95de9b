"""Pickles of tensors and models return whole, are checked, and will open in later releases."""

import copy
import io
import pickle
import pickletools

import pytest
import torch
from test_nn_layers import cloud, line, listed, taps

from plait import nn
from plait.compat import minuet, spconv


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    return io.BytesIO(file.getvalue())


def halves(library, device):
    """An input, an encoder, and the decoder that returns to the input's rows."""
    x = cloud(device).detach().to(torch.float32)
    if library == "spconv":
        down = spconv.SparseConv3d(4, 3, 3, 2, 1, indice_key="down", algo=spconv.ConvAlgo.Native)
        down = spconv.SparseSequential(down, spconv.SparseMaxPool3d(2, indice_key="pool"))
        up = spconv.SparseSequential(
            spconv.SparseInverseConv3d(3, 3, 2, "pool"), spconv.SparseInverseConv3d(3, 2, 3, "down")
        )
        return spconv.SparseConvTensor(x.F, x.indices, [8] * 3, 3), down.to(device), up.to(device)
    layers = minuet.nn if library == "minuet" else nn
    down = torch.nn.Sequential(layers.SparseConv3d(4, 3, 3, 2), layers.ReLU(), nn.MaxPool(3, 3, 1))
    up = torch.nn.Sequential(layers.BatchNorm(3), layers.SparseConv(3, 3, 2, 3, 2, transposed=True))
    if library == "minuet":
        x = minuet.SparseTensor(x.F, x.C, batch_dims=[0, 40, 40, 90], duplicates="last")
        cache = minuet.nn.KernelMapCache(3, torch.int32, device, "minkowski")
        minuet.set_kernel_map_cache(torch.nn.Sequential(down, up), cache)
    return x, down.to(device), up.to(device)


def parts(x):
    return x.indices, x.F if isinstance(x, nn.SparseTensor) else x.features


@pytest.mark.parametrize("library", ["plait", "minuet", "spconv"])
@pytest.mark.parametrize(
    "duplicate",
    [
        copy.copy,
        copy.deepcopy,
        lambda v: pickle.loads(pickle.dumps(v)),
        lambda v: torch.load(saved(v), weights_only=not isinstance(v, torch.nn.Module)),
    ],
)
@torch.no_grad()
def test_tensors_and_models_come_back_whole(device, library, duplicate):
    x, down, up = halves(library, device)
    coarse = down(x)
    coarse.label = "kept"
    expected, again = parts(up(coarse)), duplicate(coarse)
    assert (type(again), again.label) == (type(x), "kept")
    for y in duplicate(up)(again), up(duplicate(down)(duplicate(x))):
        torch.testing.assert_close(parts(y), expected, rtol=0, atol=0)


@pytest.mark.parametrize("library", ["plait", "minuet", "spconv"])
@torch.no_grad()
def test_a_tensor_loads_onto_another_device(device, library):
    x, down, up = halves(library, device)
    coarse = torch.load(saved(down(x)), map_location="cpu")
    assert torch.equal(up.cpu()(coarse).indices, x.indices.cpu())


@torch.no_grad()
def everything():
    values = [spconv.PointToVoxel([1], [0, 4], 1, 2, 3), nn.Pointwise(), nn.GlobalMaxPool()]
    for library in ("plait", "minuet", "spconv"):
        x, down, up = halves(library, "cpu")
        values += [down(x), down, up]
    return values


def test_a_pickle_names_nothing_private():
    operations = pickletools.genops(pickle.dumps(everything(), protocol=2))
    names = {text for code, text, _ in operations if code.name == "GLOBAL" and "plait" in text}
    assert {"plait.nn SparseTensor", "plait.nn SparseConv3d"} <= names
    assert not [name for name in names if "._" in name or " _" in name]


def test_state_of_a_later_version_is_refused():
    tensor, layer = cloud("cpu"), nn.SparseConv3d(1, 1, 3)
    x, down, _ = halves("spconv", "cpu")
    cache, voxelizer = minuet.nn.KernelMapCache(3, torch.int32, "cpu"), everything()[0]
    step = down(x).indice_dict["down"]
    for value in tensor, layer, nn.AvgPool(3, 2), x, down[0], down[1], step, cache, voxelizer:
        state = value.__getstate__()
        (key,) = (key for key in state if key.endswith("version"))
        with pytest.raises(ValueError, match="version 2 needs a later release"):
            object.__new__(type(value)).__setstate__({**state, key: 2})


def from_version_1(**changes):
    common = {"spatial_shape": None, "duplicates": "error"}
    fine = {"rows": torch.tensor([[1, 5], [0, 3], [1, 4]]), "checksum": 14, "batch_size": 2}
    coarse = {"rows": torch.tensor([[2], [4]]), "checksum": 6, "batch_dims": torch.arange(3).int()}
    levels = [{**common, **fine, "stride": (1,)}, {**common, **coarse, "stride": (2,), **changes}]
    x = object.__new__(nn.SparseTensor)
    features = torch.tensor([[1.0], [2]])
    x.__setstate__({"version": 1, "features": features, "levels": levels, "attributes": {}})
    return x


def test_version_1_opens():
    y = taps("cpu", [1, 10], stride=2, transposed=True)(from_version_1())
    assert listed(y) == ([5, 3, 4], [20, 10, 2])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rows": torch.tensor([[2], [6]])}, "damaged"),
        ({"batch_dims": torch.tensor([0, 9, 2])}, "batch_dims"),
        ({"rows": torch.tensor([[6]]), "batch_dims": None}, "a row for each of the 1"),
        ({"stride": (0,)}, "stride must be at least 1"),
    ],
)
def test_damaged_state_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        from_version_1(**changes)


def test_a_tensor_whose_coordinates_were_changed_is_not_stored():
    x = line("cpu", [0, 1], [1, 2])
    x.C[0] = 7
    with pytest.raises(ValueError, match="changed in place"):
        pickle.dumps(x)
