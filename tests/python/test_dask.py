"""plait.dask against the one-machine functions, in this process and on a cluster that fails."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

dask = pytest.importorskip("dask")

import dask.array as da  # noqa: E402
from dask.callbacks import Callback  # noqa: E402
from dask.sizeof import sizeof  # noqa: E402

import plait  # noqa: E402
import plait.dask  # noqa: E402

CHUNKS = st.lists(st.integers(0, 12), min_size=1, max_size=6).map(tuple)
FLOATS = st.sampled_from([np.float32, np.float64])


@pytest.fixture(autouse=True, scope="module")
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def lattice(seed, chunks, dims=3, dtype=np.float32):
    """Points with many ties and duplicates, and a few NaN, whole and in chunks."""
    random = np.random.default_rng(seed)
    points = random.integers(-3, 4, (sum(chunks), dims)).astype(dtype) / 2
    points[random.random(len(points)) < 0.05, 0] = np.nan
    return points, da.from_array(points, (chunks, -1))


def expect_same(lazy, wanted, **options):
    for array, got, right in zip(lazy, dask.compute(*lazy, **options), wanted, strict=True):
        np.testing.assert_array_equal(got, right, strict=True)
        if array is not None:
            assert (array.dtype, array.shape[1:]) == (right.dtype, right.shape[1:])


@given(
    CHUNKS,
    CHUNKS,
    st.integers(1, 20),
    FLOATS,
    st.sampled_from(["euclidean", "sqeuclidean"]),
    st.sampled_from([None, np.int32]),
)
def test_knn_is_that_of_one_machine(query_chunks, reference_chunks, k, dtype, metric, index_dtype):
    queries, lazy_queries = lattice(0, query_chunks, dtype=dtype)
    references, lazy_references = lattice(1, reference_chunks, dtype=dtype)
    options = {"metric": metric, "index_dtype": index_dtype}
    found = plait.dask.knn(lazy_queries, lazy_references, k, **options)
    assert found.indices.chunks == (query_chunks, (k,))
    expect_same(found, plait.knn(queries, references, k, **options))


@given(CHUNKS, st.integers(1, 20), st.booleans())
def test_knn_excludes_self_however_the_two_are_chunked(chunks, k, same):
    queries, lazy = lattice(0, chunks, dims=1)
    references, others = lattice(0 if same else 1, chunks[::-1], dims=1)
    found = plait.dask.knn(lazy, others, k, exclude_self=True)
    expect_same(found, plait.knn(queries, references, k, exclude_self=True))


def test_knn_ranks_before_it_takes_the_root():
    references = np.array([[4096, 1.5], [4096, 0]], np.float32)
    origin = np.zeros((1, 2), np.float32)
    found = plait.dask.knn(origin, da.from_array(references, 1), 2, metric="euclidean")
    assert [array.tolist() for array in dask.compute(*found)] == [[[4096, 4096]], [[1, 0]]]


@given(
    CHUNKS,
    st.integers(1, 4),
    st.sampled_from([None, "mean", "sum", "max", "first"]),
    st.sampled_from([np.float16, np.float32, np.float64]),
    st.sampled_from([{}, {"origin": 0.3}, {"crop": (-1, 1)}, {"crop": (9, 9)}]),
)
def test_voxelize_is_that_of_one_machine(chunks, dims, reduce, dtype, options):
    points, lazy = lattice(0, chunks, dims)
    features, lazy_features = lattice(1, chunks[::-1], 2, dtype) if reduce else (None, None)
    options = {**options, "reduce": reduce or "mean"}
    voxels = plait.dask.voxelize(lazy, 0.8, features=lazy_features, **options)
    assert voxels.inverse.chunks == (chunks,)
    expect_same(voxels, plait.voxelize(points, 0.8, features=features, **options))


def test_a_real_survey_gives_the_same_voxels_and_neighbours(data):
    pytest.importorskip("laspy")
    points = plait.io.read_points(data / "clouds/autzen_trim.laz").points
    lazy = da.from_array(points, (16_000, 2))
    wanted = plait.voxelize(points, (8, 8, 2), features=points)
    voxels = plait.dask.voxelize(lazy, (8, 8, 2), features=lazy)
    expect_same(voxels._replace(features=None), wanted._replace(features=None))
    np.testing.assert_allclose(voxels.features, wanted.features, rtol=1e-14)

    cells = voxels.coordinates.persist().compute_chunk_sizes().astype(np.float32)
    centres = wanted.coordinates.astype(np.float32)
    found = plait.dask.knn(cells, cells, 4, exclude_self=True)
    expect_same(found, plait.knn(centres, centres, 4, exclude_self=True))


@settings(max_examples=25)
@given(
    CHUNKS,
    FLOATS,
    st.sampled_from([(3, 2), (2, 2, 2)]),
    st.sampled_from([{"epochs": 0}, {"epochs": 1}, {"epochs": 3}, {"radii": np.array([2, 0.5])}]),
    st.integers(-(2**63), 2**63 - 1),
)
def test_train_som_is_that_of_one_machine_where_sums_are_exact(chunks, dtype, shape, options, seed):
    points, lazy = lattice(0, (*chunks, 20), 9, dtype)
    got = plait.dask.train_som(lazy, shape, seed=seed, **options)
    wanted = plait.train_som(points, shape, seed=seed, **options)
    for ours, theirs in zip(got, wanted, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_map_of_real_events_differs_only_by_rounding(data):
    events = np.arcsinh(plait.io.read_table(data / "cytometry/G11.fcs").values / 150)
    lazy = da.from_array(events, (1000, -1))
    som = plait.dask.train_som(lazy, (6, 6), init=lazy[:36])
    wanted = plait.train_som(events, (6, 6), init=events[:36])
    np.testing.assert_allclose(som.landmarks, wanted.landmarks, rtol=1e-6)
    expect_same([plait.dask.embedsom(lazy, *som)], [plait.embedsom(events, *som)])


@settings(max_examples=15)
@given(CHUNKS, FLOATS, st.sampled_from([(4, 3), (2, 2, 3)]))
def test_embedsom_is_that_of_one_machine(chunks, dtype, shape):
    som = plait.train_som(np.random.default_rng(0).normal(size=(99, 3)).astype(dtype), shape)
    points, lazy = lattice(0, chunks, dtype=dtype)
    options = {"k": 6, "boost": 0.6, "adjust": 0.5}
    positions = plait.dask.embedsom(lazy, *som, **options)
    assert positions.chunks == (chunks, (len(shape),))
    expect_same([positions], [plait.embedsom(points, *som, **options)])


def test_results_of_different_settings_share_no_task():
    points, lazy = lattice(0, (20, 20))
    results = [
        lambda on, x: on.knn(x, x, 2).distances,
        lambda on, x: on.knn(x, x, 2, metric="euclidean").distances,
        lambda on, x: on.knn(x, x, 2, exclude_self=True).distances,
        lambda on, x: on.voxelize(x, 1, features=x).features,
        lambda on, x: on.voxelize(x, 2, features=x).features,
        lambda on, x: on.voxelize(x, 1, features=x, reduce="sum").features,
    ]
    expect_same([f(plait.dask, lazy) for f in results], [f(plait, points) for f in results])


def work(on, points):
    """Each operation by `on`, which is plait or plait.dask."""
    grid = plait.train_som(np.random.default_rng(0).random((50, 3), np.float32), (3, 3))
    return {
        "knn": lambda: on.knn(points, points, 3, exclude_self=True),
        "voxelize": lambda: on.voxelize(points, 2**-7, features=points),
        "train_som": lambda: on.train_som(points, (3, 3), epochs=2),
        "embedsom": lambda: [on.embedsom(points, *grid)],
    }


def cloud(chunks, rows=500):
    """Multiples of 2^-10, whose sums are exact in any order."""
    points = np.random.default_rng(0).integers(0, 1024, (chunks * rows, 3)) / 1024
    return da.from_array(points.astype(np.float32), (rows, -1))


@pytest.mark.parametrize("operation", ["knn", "voxelize", "train_som", "embedsom"])
@pytest.mark.parametrize("order", ["shuffled", "sorted", "one cell"])
def test_the_largest_task_does_not_grow_with_the_input(operation, order):
    def most_bytes(chunks):
        points = cloud(chunks).compute()
        if order != "shuffled":
            points = np.sort(points, axis=0) if order == "sorted" else points * 0
        held = []

        def measure(key, result, graph, state, worker):
            held.append(sizeof(result) + sum(sizes.get(k, 0) for k in state["dependencies"][key]))
            sizes[key] = sizeof(result)

        sizes = {}
        with Callback(posttask=measure):
            results = work(plait.dask, da.from_array(points, (500, -1)))[operation]()
            dask.persist(*results)  # compute would add a task that joins the chunks
        return max(held)

    assert most_bytes(16) < 1.5 * most_bytes(4)


@pytest.fixture
def client():
    # With 2025.1, closing a cluster that has lost a worker can hang.
    distributed = pytest.importorskip("distributed", minversion="2025.2")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=100,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("operation", ["knn", "voxelize", "train_som", "embedsom"])
def test_a_cluster_gives_the_same_though_a_worker_is_killed_midway(client, operation, tmp_path):
    from distributed import WorkerPlugin

    victim = tmp_path / "victim"
    step = {"knn": "merge", "voxelize": "merge", "train_som": "totals", "embedsom": "embedsom"}

    class Crash(WorkerPlugin):
        """The first worker to finish two tasks of a late step dies, with all that it holds."""

        name = "crash"
        done = 0

        def transition(self, key, start, finish, **details):
            if (start, finish) == ("executing", "memory") and step[operation] in str(key):
                self.done += 1
                if self.done == 2 and not victim.exists():
                    victim.write_text(str(os.getpid()))
                    os.kill(os.getpid(), signal.SIGKILL)

    points = cloud(6)
    before = set(client.run(os.getpid).values())
    client.register_plugin(Crash())
    with dask.config.set(scheduler=client):
        results = work(plait.dask, points)[operation]()
        expect_same(results, work(plait, points.compute())[operation]())
    assert int(victim.read_text()) in before - set(client.run(os.getpid).values())


POINTS = da.zeros((10, 3), dtype=np.float32, chunks=(4, 3))
SOM = np.eye(4, 3, dtype=np.float32), np.eye(4, 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: plait.dask.knn([[0.0]], POINTS, 1), TypeError, "queries must be a NumPy array or"),
        (lambda: plait.dask.knn(POINTS, da.ma.masked_less(POINTS, 0), 1), TypeError, "MaskedArray"),
        (lambda: plait.dask.knn(POINTS[0], POINTS, 1), ValueError, r"shape \[N, D\], got \(3,\)"),
        (lambda: plait.dask.knn(POINTS, POINTS[:, :2], 1), ValueError, "the same dimensions"),
        (lambda: plait.dask.knn(POINTS, POINTS.astype(float), 1), TypeError, "one type"),
        (lambda: plait.dask.knn(POINTS, POINTS, 0), ValueError, "k must be at least 1"),
        (lambda: plait.dask.knn(POINTS, POINTS[1:], 1, exclude_self=True), ValueError, "10 and 9"),
        (
            lambda: plait.dask.knn(
                POINTS, da.zeros((2**31, 3), dtype="f4"), 1, index_dtype="int32"
            ),
            ValueError,
            "index_dtype must be int64",
        ),
        (lambda: plait.dask.voxelize(POINTS[POINTS[:, 0] > 0], 1), ValueError, "compute_chunk_"),
        (lambda: plait.dask.voxelize(POINTS, 0), ValueError, "voxel_size must be positive"),
        (lambda: plait.dask.voxelize(POINTS, 1, features=POINTS[1:]), ValueError, "the 10 points"),
        (lambda: plait.dask.voxelize(POINTS, 1, reduce="none"), ValueError, "reduce must be one"),
        (lambda: plait.dask.train_som(POINTS, (3,)), ValueError, "2-D or 3-D"),
        (lambda: plait.dask.train_som(POINTS, (2, 2), radii=[-1]), ValueError, "radii must not"),
        (lambda: plait.dask.train_som(POINTS, (3, 2), init=SOM[0]), ValueError, "the 6 landmarks"),
        (lambda: plait.dask.embedsom(POINTS, *SOM, k=2), ValueError, "k must be at least 4"),
    ],
)
def test_bad_arguments_are_refused_before_any_task_runs(call, error, message):
    with (
        dask.config.set(scheduler=lambda *_, **__: pytest.fail("a task ran")),
        pytest.raises(error, match=message),
    ):
        call()


def test_bad_values_are_named():
    with pytest.raises(ValueError, match="a finite row for each of the 12 landmarks, got 10"):
        plait.dask.train_som(POINTS, (4, 3))
    far = da.from_array(np.array([[0], [0], [0], [1e12]]), 2)
    with pytest.raises(ValueError, match=r"cell of point 1, .* the chunk that starts at row 2"):
        plait.dask.voxelize(far, 1).counts.compute()


def test_without_dask_the_import_says_what_to_install():
    code = (
        "import sys, plait; sys.path[:] = [p for p in sys.path if 'site-packages' not in p]\n"
        "import plait.dask"
    )
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert failed.stderr.endswith("[dask], or with pip install dask\n")


def test_voxels_ignore_changes_to_the_arguments_after_the_call():
    points, size = np.array([[0.5], [1.5], [2.5]]), np.ones(1)
    voxels = plait.dask.voxelize(points, size)
    points[:], size[:] = 0, 10
    assert voxels.coordinates.compute(scheduler="sync").ravel().tolist() == [0, 1, 2]
