"""Pickles and copies of formats, tensors and plans."""

import copy
import pickle

import numpy as np
import pytest
from sparse_reference import dense_tensor, layout

from plait._exchange import DeviceArray
from plait.sparse import Dimension, LevelFormat, LevelProperty, Matmul, Tensor, TensorFormat
from plait.sparse import NamedFormats as N

MATRIX = np.array([[1, 0, 2], [0, 0, 0], [0, 3, 0]], np.float32)
ROW, COLUMN = Dimension("my row"), Dimension("column")
OWN = TensorFormat(
    [ROW, COLUMN],
    {
        COLUMN // 2: (LevelFormat.COMPRESSED, (LevelProperty.NONUNIQUE, LevelProperty.UNORDERED)),
        ROW: LevelFormat.SINGLETON,
        COLUMN % 2: LevelFormat.DENSE,
    },
    name="Pairs",
)
OF_VERSION_2 = [N.DIAJCompact, N.Structured(1, 2), N.ConstJagged(2), N.VarJagged(2)]


def reloaded(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("duplicate", [reloaded, copy.deepcopy, copy.copy])
def test_the_format_language_survives(duplicate):
    for value in (OWN, N.SkewDIAI, N.DIAJ, N.DELTA(4), N.COOd(2, 1), N.Scalar, *OF_VERSION_2):
        twin = duplicate(value)
        assert (twin, hash(twin), twin.name) == (value, hash(value), value.name)
        assert (str(twin), twin.levels) == (str(value), value.levels)
    assert (duplicate(ROW), duplicate(ROW - COLUMN)) == (ROW, ROW - COLUMN)
    assert all(duplicate(member) is member for member in [*LevelFormat, *LevelProperty])


@pytest.mark.parametrize("duplicate", [reloaded, copy.deepcopy])
@pytest.mark.parametrize(
    "tensor_format", [N.CSR, N.DELTA(9), OWN, *OF_VERSION_2], ids=lambda f: f.name
)
def test_a_tensor_keeps_its_library_and_arrays(kind, duplicate, tensor_format):
    tensor = dense_tensor(kind, MATRIX).convert(tensor_format)
    twin = duplicate(tensor)
    assert repr(twin).splitlines()[1:] == repr(tensor).splitlines()[1:]
    assert type(twin.val) is type(tensor.val)
    if kind.library != "jax":  # which loads onto its default device, and never writes
        assert layout(kind, twin) == layout(kind, tensor)
        tensor.val[:] = 0
    assert np.array_equal(twin.to("cpu").to_dense(), MATRIX)


@pytest.mark.parametrize("index_type", ["int32", "int64"])
@pytest.mark.parametrize(
    ("tensor_format", "shape"),
    [
        (N.Scalar, ()),
        (N.DenseMatrixLeft, (2, 3)),
        (N.DCSR, (0, 3)),
        (N.CSRd(1), (0, 2, 2)),
        (N.Structured(1, 2), (0, 2)),
        (N.VarJagged(2), (0, 2)),
        (N.DIAICompact, (0, 2)),
    ],
)
def test_the_index_type_survives_without_indices(on, tensor_format, shape, index_type):
    tensor = dense_tensor(on, np.ones(shape)).convert(tensor_format, index_type)
    twin = reloaded(tensor)
    assert (twin.shape, twin.index_type, layout(on, twin)) == (
        shape,
        index_type,
        layout(on, tensor),
    )
    assert np.array_equal(on.host(twin.to_dense()), np.ones(shape))


def test_a_tensor_in_plaits_own_gpu_memory_goes_back_to_the_gpu(cuda):
    tensor = Tensor.from_levels(N.DenseVector, [3], {}, {}, DeviceArray.of(MATRIX[0]))
    twin = reloaded(tensor.convert(N.SparseVector))
    assert (twin.device_id, twin.to("cpu").to_dense().tolist()) == (0, [1, 0, 2])


def test_a_pickle_holds_only_public_names():
    stored = pickle.dumps(dense_tensor(np.array, MATRIX).convert(OWN), protocol=0)
    assert {line[line.index(b"plait") :] for line in stored.split() if b"plait" in line} == {
        b"plait.sparse"
    }


def test_version_1_stays_readable():
    def restored(kind, **fields):
        value = kind.__new__(kind)
        value.__setstate__({"version": 1, **fields})
        return value

    i = restored(Dimension, name="i")
    vector = restored(TensorFormat, dimensions=[i], levels={i: LevelFormat(2)}, name="Mine")
    arrays = {"pos": [np.int32([0, 1])], "crd": [np.int32([2])], "val": np.float64([7])}
    types = {"dtype": "float64", "index_type": "int32"}
    tensor = restored(Tensor, tensor_format=vector, shape=(3,), move_to=None, **types, **arrays)
    assert (tensor.tensor_format.name, tensor.to_dense().tolist()) == ("Mine", [0, 0, 7])


def test_only_a_format_that_needs_version_2_has_it():
    assert [f.__getstate__()["version"] for f in (OWN, N.DIAJ, N.DELTA(4))] == [1, 1, 1]
    for tensor_format in OF_VERSION_2:
        assert tensor_format.__getstate__()["version"] == 2
        # A release that lacks the kind would fail on it before it saw the version.
        assert b"LevelFormat" not in pickle.dumps(tensor_format)


def test_version_2_stays_readable():
    made = TensorFormat.__new__(TensorFormat)
    levels = {COLUMN - ROW: ("COMPRESSED",), ROW: ("RANGE", False)}
    made.__setstate__({"version": 2, "dimensions": [ROW, COLUMN], "levels": levels, "name": "Mine"})
    assert (made, made.name) == (N.DIAICompact, "Mine")


@pytest.mark.parametrize(
    "value", [ROW, OWN, Tensor.from_package(MATRIX)], ids=["i", "format", "tensor"]
)
def test_a_later_version_is_refused(value):
    with pytest.raises(ValueError, match="version 3 needs a later release"):
        object.__new__(type(value)).__setstate__({**value.__getstate__(), "version": 3})


def test_a_pickle_that_jax_would_narrow_is_refused(jax_x64):
    jax = pytest.importorskip("jax")
    with jax_x64:
        stored = pickle.dumps(Tensor.from_package(jax.numpy.ones(2, "float64")))
    with pytest.raises(ValueError, match="float64 values.*jax_enable_x64"):
        pickle.loads(stored)


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.deepcopy, copy.copy])
def test_a_plan_refuses(duplicate):
    with pytest.raises(TypeError, match="Matmul: a plan cannot be pickled or copied"):
        duplicate(Matmul(MATRIX, MATRIX))
