"""Every file that an earlier release wrote opens, and holds what expected.json says.

The files of tests/data/stored and their entries are never written again. A release that changes
a format adds samples of it.
"""

import enum
import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch

import plait
import plait.compat.minuet as minuet
import plait.compat.spconv.pytorch as spconv
import plait.nn
import plait.sklearn
from plait import sparse

STORED = Path(__file__).parents[1] / "data" / "stored"
EXPECTED = json.loads((STORED / "expected.json").read_text())
CELLS = [[0, 0, 0], [0, 0, 1], [1, 2, 1], [3, 0, 2], [2, 2, 2], [0, 1, 0], [3, 3, 3]]
ROWS = np.arange(21.0).reshape(7, 3) * 7 % 5


def network_input(family):
    features, cells = torch.tensor(ROWS[:, :2]).float(), torch.tensor(CELLS, dtype=torch.int32)
    if family == "spconv":
        indices = torch.nn.functional.pad(cells, (1, 0))
        return spconv.SparseConvTensor(features, indices, [4, 4, 4], 1)
    return (minuet if family == "minuet" else plait.nn).SparseTensor(features, cells)


def network(family):
    """What the stored state_dicts were taken from."""
    if family == "spconv":
        return spconv.SparseSequential(
            spconv.SubMConv3d(2, 2, 3, indice_key="same"),
            torch.nn.BatchNorm1d(2),
            spconv.SparseConv3d(2, 2, 2, stride=2, indice_key="down"),
            spconv.SparseInverseConv3d(2, 2, 2, indice_key="down"),
        )
    nn = minuet.nn if family == "minuet" else plait.nn
    return torch.nn.Sequential(
        nn.SparseConv3d(2, 2, 3, bias=True),
        nn.BatchNorm(2),
        nn.SparseConv3d(2, 2, 2, stride=2),
        nn.SparseConv3d(2, 2, 2, stride=2, transposed=True),
    )


def ones(layer):
    for parameter in layer.parameters():
        torch.nn.init.ones_(parameter)
    return layer


def describe(x, family="nn"):
    """Plain data, from the public interface only. Whatever can be used is used."""
    if isinstance(x, torch.Tensor):
        values = x.detach().to(torch.complex128 if x.is_complex() else torch.float64).numpy()
        return {**describe(values), "dtype": str(x.dtype)}
    if isinstance(x, np.ndarray | np.generic):
        values = x.astype(np.float32) if x.dtype.name == "bfloat16" else x
        values = np.stack([x.real, x.imag]) if x.dtype.kind == "c" else values
        return {"dtype": x.dtype.name, "shape": list(x.shape), "values": values.ravel().tolist()}
    if isinstance(x, tuple) and hasattr(x, "_fields"):
        return {"type": type(x).__name__, **describe(x._asdict())}
    if isinstance(x, dict):
        return {key: describe(value, family) for key, value in x.items()}
    if isinstance(x, list | tuple):
        return [describe(value, family) for value in x]
    if isinstance(x, enum.Enum):
        return f"{type(x).__name__}.{x.name}"
    if x is None or isinstance(x, str | int | float):
        return x
    if isinstance(x, type) or type(x).__name__ == "function":
        return x.__name__
    return {"type": type(x).__name__, "holds": describe(contents(x, family), family)}


def contents(x, family):
    if isinstance(x, sparse.Tensor):
        levels = [[x.pos(level), x.crd(level)] for level in range(x.num_levels)]
        return [x.tensor_format, x.shape, x.dtype, x.index_type, levels, x.val, x.to_dense()]
    if isinstance(x, sparse.TensorFormat):
        return [str(x), x.name]
    if isinstance(x, sparse.Dimension):
        return str(x)
    if isinstance(x, plait.SpaceFillingCurve):
        return x.indices()
    if isinstance(x, plait.KnnIndex):
        batches = {"query_batch_dims": [0, 3, 7]} if family == "batched" else {}
        return x.query(ROWS + 0.25, 2, **batches)
    if isinstance(x, plait.TensorPermutation):
        result = np.zeros(12)
        x.execute(np.arange(12, dtype=np.float32), result)
        return result
    if isinstance(x, plait.nn.SparseTensor):
        found = [x.F, x.indices, x.stride, x.batch_size, x.spatial_shape]
        if x.stride[0] == 2:
            found.append(ones(plait.nn.SparseConv3d(2, 1, 2, stride=2, transposed=True))(x))
        return found
    if isinstance(x, spconv.SparseConvTensor):
        found = [x.features, x.indices, x.spatial_shape, x.batch_size]
        if x.spatial_shape[0] == 2 and x.find_indice_pair("down"):
            found.append(ones(spconv.SparseInverseConv3d(2, 1, 2, indice_key="down"))(x))
        return found
    if isinstance(x, torch.nn.Module):
        return x.eval()(network_input(family))
    if isinstance(x, spconv.PointToVoxel):
        return x(torch.tensor(ROWS).float())
    if isinstance(x, minuet.nn.KernelMapCache):
        layer = minuet.set_kernel_map_cache(minuet.nn.SparseConv3d(1, 1, 3), x)
        return layer.layout
    if isinstance(x, plait.sklearn.NearestNeighbors):
        return [x.n_neighbors, x.kneighbors(ROWS + 0.25)]
    if hasattr(x, "transform"):
        result = x.transform(ROWS + 0.25)
        return result.toarray() if hasattr(result, "toarray") else result
    return str(x)


def embedded(model):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.csv")
        command = [
            "embed",
            STORED / "events.csv",
            "--model",
            model,
            "--device",
            "cpu",
            "-o",
            output,
        ]
        subprocess.run([sys.executable, "-m", "plait", *command], check=True, capture_output=True)
        return np.loadtxt(output, delimiter=",", skiprows=1, usecols=(1, 2, 3, 4))


def opened(path):
    family = path.name.split("-")[0]
    if family == "sparse" and path.suffix not in (".pkl", ".pt"):
        return describe(sparse.Tensor.from_file(path))
    if path.suffix == ".plait":
        loaded = plait.Network(path)
        facts = [loaded.stride, loaded.spatial_shape, loaded.columns, loaded.classes]
        return describe([facts, loaded.run_points(np.c_[ROWS, ROWS[::-1, 0]])])
    if path.suffix == ".npz":
        with np.load(path) as file:
            arrays = dict(file)
        return describe([arrays, embedded(path)] if family == "som" else arrays)
    if path.suffix == ".pkl":
        return describe(pickle.loads(path.read_bytes()), family)
    if path.suffix == ".json":
        model = minuet.autotune(network(family), None, None, path)
        return minuet.dump_tunable_config(model)
    loaded = torch.load(path, weights_only="whole" not in path.name)
    if "state" in path.name:
        model = network(family)
        model.load_state_dict(loaded)
        return describe([dict(loaded), model], family)
    return describe(loaded, family)


def expect_same(found, wanted, where):
    if isinstance(wanted, dict):
        assert found.keys() == wanted.keys(), f"{where}: {[*found]}, not {[*wanted]}"
        for key in wanted:
            expect_same(found[key], wanted[key], f"{where}.{key}")
    elif isinstance(wanted, list):
        assert len(found) == len(wanted), f"{where}: {len(found)} items, not {len(wanted)}"
        for place, pair in enumerate(zip(found, wanted, strict=True)):
            expect_same(*pair, f"{where}[{place}]")
    elif isinstance(wanted, float):
        close = np.isclose(found, wanted, rtol=1e-4, atol=1e-4, equal_nan=True)
        assert close, f"{where}: {found}, not {wanted}"
    else:
        assert found == wanted, f"{where}: {found!r}, not {wanted!r}"


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")  # scikit-learn's own version
@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_file_opens_as_it_was_written(name):
    expect_same(opened(STORED / name), EXPECTED[name], "contents")


def test_every_sample_is_checked():
    assert {path.name for path in STORED.iterdir()} == {*EXPECTED, "events.csv", "expected.json"}
