"""The cosine distance, and 16-bit rows."""

import pickle

import numpy as np
import pytest
from search_reference import assert_same, awkward, every_pair, nearest, serving

import plait
from plait._cli import main

CLOUDS = {"query_batch_dims": [0, 20, 20, 90], "reference_batch_dims": [0, 20, 20, 90]}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("dims", [1, 3, 9])
@pytest.mark.parametrize("options", [{}, {"exclude_self": True}, {"exclude_self": True, **CLOUDS}])
def test_cosine_is_the_reference(on, dtype, dims, options):
    queries, references = awkward(90, dims, dtype, 1), awkward(90, dims, dtype)
    pairs = every_pair(queries, references, "cosine", **options)
    for algorithm in serving(dims):
        for k in 1, 7, 50, 100:
            found = plait.knn(
                on(queries), on(references), k, metric="cosine", algorithm=algorithm, **options
            )
            assert_same(on, found, nearest(pairs, k))


@pytest.mark.parametrize(("dtype", "scale"), [("f", 2.0**120), ("d", 2.0**1020), ("d", 2.0**-1070)])
def test_cosine_does_not_depend_on_length(on, dtype, scale):
    rows = np.random.default_rng(0).integers(-7, 8, (40, 5)).astype(dtype)
    found = plait.knn(on(rows * scale), on(rows), 40, metric="cosine")
    assert_same(on, found, nearest(every_pair(rows, rows, "cosine"), 40))


def test_cosine_is_accurate_and_zero_for_equal_rows(on):
    rows = (np.random.default_rng(0).normal(size=(300, 96)) + 2).astype(np.float32)
    distances, indices = map(on.host, plait.knn(on(rows), on(rows), 20, metric="cosine"))
    units = rows / np.linalg.norm(rows.astype(float), axis=1, keepdims=True)
    wanted = np.sort(1 - units @ units.T, axis=1)[:, :20]
    np.testing.assert_allclose(distances, wanted, rtol=0, atol=(96 + 8) * 2**-23)
    assert not distances[:, 0].any()
    assert indices[:, 0].tolist() == list(range(300))


def test_a_radius_is_a_cosine_distance(on):
    rows = awkward(60, 3, np.float32)
    distances, indices = nearest(every_pair(rows, rows, "cosine"), 60)
    index = plait.KnnIndex(on(rows), metric="cosine")
    for radius in 0, distances[4, 9], np.nextafter(distances[4, 9], 0), 0.99, 1, 2:
        kept = distances <= np.float32(radius)
        wanted = np.where(kept, distances, np.inf), np.where(kept, indices, -1)
        assert_same(on, index.radius(on(rows), radius, 60), wanted)
        found = plait.radius_neighbors(on(rows), on(rows), radius, 60, metric="cosine")
        assert_same(on, found, wanted)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_an_index_and_its_pickle_keep_the_metric(on, metric):
    rows = awkward(70, 4, np.float32)
    index = plait.KnnIndex(on(rows), metric=metric)
    for each in index, pickle.loads(pickle.dumps(index)):
        assert each.metric == metric
        assert_same(on, each.query(on(rows), 40), nearest(every_pair(rows, rows, metric), 40))
    with pytest.raises(ValueError, match="KnnIndex.query: metric .* the cosine"):
        index.query(on(rows), 1, metric="euclidean" if metric == "cosine" else "cosine")


@pytest.mark.parametrize("metric", ["sqeuclidean", "cosine"])
@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_narrow_rows_give_the_result_of_the_widened(device, metric, name):
    torch = pytest.importorskip("torch")
    narrow = torch.from_numpy(awkward(80, 6, np.float32)).to(device, getattr(torch, name))[:, ::2]
    narrow[9] *= 2**-16  # subnormal in float16
    wide = narrow.float()
    wanted = nearest(every_pair(*[wide.cpu().numpy()] * 2, metric), 9)
    index = pickle.loads(pickle.dumps(plait.KnnIndex(narrow, metric=metric)))
    assert index.references.dtype == narrow.dtype
    for found in (
        plait.knn(narrow, narrow, 9, metric=metric),
        plait.knn(wide, narrow, 9, metric=metric),
        plait.knn(narrow, wide, 9, metric=metric),
        index.query(wide, 9),
    ):
        for part, wanted_part in zip(found, wanted, strict=True):
            np.testing.assert_array_equal(part.cpu().numpy(), wanted_part, strict=True)
    with pytest.raises(TypeError, match=f"one type, got float64 and {name}"):
        index.query(wide.double(), 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scikit_learn_agrees(dtype):
    neighbors = pytest.importorskip("sklearn.neighbors")
    from plait.sklearn import NearestNeighbors

    rows = np.random.default_rng(0).normal(size=(80, 6)).astype(dtype)
    rows[3] = 0
    ours = pickle.loads(pickle.dumps(NearestNeighbors(metric="cosine").fit(rows)))
    theirs = neighbors.NearestNeighbors(metric="cosine").fit(rows)
    np.testing.assert_allclose(*(e.kneighbors(None, 60)[0] for e in (ours, theirs)), atol=1e-6)
    assert (ours.kneighbors(rows[4:])[1] == theirs.kneighbors(rows[4:])[1]).all()
    for radius in 0.3, 1.1:
        graphs = [e.radius_neighbors_graph(None, radius, "distance") for e in (ours, theirs)]
        np.testing.assert_allclose(*(graph.toarray() for graph in graphs), atol=1e-6)


def test_dask_gives_the_same_bits():
    da = pytest.importorskip("dask.array")
    import plait.dask

    rows = awkward(70, 4, np.float16)
    chunked = da.from_array(rows, (25, 4))
    found = plait.dask.knn(chunked, chunked, 45, metric="cosine", exclude_self=True)
    wanted = nearest(every_pair(*[rows.astype("f")] * 2, "cosine", True), 45)
    for part, wanted_part in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(part.compute(), wanted_part, strict=True)


@pytest.mark.parametrize("flags", [[], ["--exclude-self"]])
def test_the_command_takes_the_cosine(tmp_path, flags):
    rows = np.random.default_rng(0).normal(size=(30, 5)).astype(np.float32)
    np.save(source := tmp_path / "rows.npy", rows)
    output = tmp_path / "out.npz"
    assert not main(
        ["knn", str(source), "-k", "4", "--metric", "cosine", "-o", str(output), *flags]
    )
    distances, indices = nearest(every_pair(rows, rows, "cosine", bool(flags)), 4)
    with np.load(output) as saved:
        assert saved["metric"] == "cosine"
        assert (saved["distances"] == distances).all()
        assert (saved["indices"] == indices).all()


def test_a_cuda_graph_captures_the_cosine_of_narrow_rows(cuda):
    torch = pytest.importorskip("torch")
    rows = torch.randn(500, 8, device="cuda").half()
    plait.knn(rows, rows, 5, metric="cosine")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = plait.knn(rows, rows, 5, metric="cosine")
    rows.normal_()[3] = 0
    graph.replay()
    wanted = plait.knn(rows.cpu(), rows.cpu(), 5, metric="cosine")
    assert all(torch.equal(a.cpu(), b) for a, b in zip(found, wanted, strict=True))
