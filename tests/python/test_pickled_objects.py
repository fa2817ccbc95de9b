"""Curves, permutation plans, neighbour indexes and their results, stored or sent elsewhere."""

import copy
import pickle

import numpy as np
import pytest

import plait

POINTS = np.random.default_rng(0).integers(0, 9, (60, 3)).astype(np.float32)


def sent(value):
    return pickle.loads(pickle.dumps(value))


def test_a_curve():
    curve = sent(plait.SpaceFillingCurve((4, 6), (1, 0), (2, 2), snake=False))
    assert repr(curve) == "SpaceFillingCurve((4, 6), (1, 0), (2, 2), snake=False)"
    assert curve.index(2) == (0, 2)


def test_a_plan_keeps_its_options(on):
    labels = ["j", "i"]
    options = {"out_dtype": "float64", "order": "C", "device": on.device}
    plan = plait.TensorPermutation((2, 3), "ij", labels, np.float32, "Neg", **options)
    labels.reverse()
    b = on(np.zeros(6))
    sent(plan).execute(on(np.arange(6), np.float32), b)
    assert on.host(b).tolist() == [0, -3, -1, -4, -2, -5]


def test_what_belongs_to_one_process_is_refused():
    with pytest.raises(TypeError, match="with a stream cannot be pickled"):
        sent(plait.TensorPermutation((2,), "i", "i", stream=0))
    with plait.TensorPermutation((0,), "i", "i") as plan:
        completion = plan.execute_async(0, 0)
    with pytest.raises(TypeError, match="Completion: it cannot be pickled"):
        sent(completion)
    with pytest.raises(ValueError, match="the plan is closed"):
        sent(plan)


@pytest.mark.parametrize("batch_dims", [None, [0, 20, 60]])
@pytest.mark.parametrize("algorithm", ["auto", "filter", "spatial"])
def test_an_index_gives_the_same_neighbours(on, algorithm, batch_dims):
    index = plait.KnnIndex(on(POINTS), batch_dims=batch_dims, algorithm=algorithm)
    wanted = plait.knn(
        POINTS, POINTS, 4, query_batch_dims=batch_dims, reference_batch_dims=batch_dims
    )
    for twin in (sent(index), copy.copy(index)):
        found = sent(twin.query(on(POINTS), 4, query_batch_dims=batch_dims))
        np.testing.assert_array_equal(on.host(found.distances), wanted.distances, strict=True)
        np.testing.assert_array_equal(on.host(found.indices), wanted.indices, strict=True)


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_an_index_keeps_its_library_and_algorithm(library):
    points = pytest.importorskip(library).asarray(POINTS)
    index = sent(plait.KnnIndex(points, batch_dims=[0, 60], algorithm="bitonic"))
    found = index.query(points, 1, query_batch_dims=[0, 60])
    assert type(found.distances) is type(points)
    assert not found.distances.any()
    with pytest.raises(ValueError, match='"bitonic" serves k up to 256'):
        index.query(points, 257, query_batch_dims=[0, 60])


def test_results_with_several_parts(tmp_path):
    cells = np.int32([[0], [0], [3]])
    np.save(tmp_path / "a.npy", POINTS)
    for result in [
        plait.voxelize(POINTS, 2),
        plait.unique_coordinates(cells),
        plait.downsample(cells, 2),
        plait.window_outputs(cells, 3, 2),
        plait.knn(POINTS, POINTS, 1),
        plait.train_som(POINTS, (2, 2)),
        plait.io.read_points(tmp_path / "a.npy"),
        plait.io.read_table(tmp_path / "a.npy"),
    ]:
        assert type(result).__module__ in ("plait", "plait.io")
        assert type(sent(result)) is type(result)
        np.testing.assert_equal(sent(result), result)


# Stored pickles hold these paths and keys.
FORMATS = {
    "plait.SpaceFillingCurve": (
        lambda: plait.SpaceFillingCurve((2,)),
        "lengths access_order scalars_per_access snake",
    ),
    "plait.TensorPermutation": (
        lambda: plait.TensorPermutation((2,), "i", "i"),
        "extent_a mode_a mode_b dtype op out_dtype order blocking device",
    ),
    "plait.KnnIndex": (lambda: plait.KnnIndex(POINTS), "references batch_dims algorithm"),
}


@pytest.mark.parametrize("path", FORMATS)
def test_version_1_stays_as_it_is_and_a_later_one_is_refused(path):
    make, keys = FORMATS[path]
    value = make()
    assert f"{type(value).__module__}.{type(value).__name__}" == path
    rebuild, arguments, state = value.__reduce_ex__(2)[:3]
    assert (state["version"], set(state)) == (1, {"version", *keys.split()})
    with pytest.raises(ValueError, match="version 2 needs a later release"):
        rebuild(*arguments).__setstate__({**state, "version": 2})
