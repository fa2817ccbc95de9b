"""The search for the largest inner products."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from search_reference import ALGORITHMS, assert_same, awkward, every_pair, nearest, within

import plait
from plait._cli import main

METRIC = "inner_product"
SERVING = [name for name in ALGORITHMS if name != "spatial"]
CLOUDS = {"query_batch_dims": [0, 20, 20, 90], "reference_batch_dims": [0, 20, 20, 90]}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("dims", [1, 3, 9])
@pytest.mark.parametrize("options", [{}, {"exclude_self": True}, {"exclude_self": True, **CLOUDS}])
def test_products_are_the_reference(on, dtype, dims, options):
    queries, references = awkward(90, dims, dtype, 1), awkward(90, dims, dtype)
    pairs = every_pair(queries, references, METRIC, **options)
    for algorithm in SERVING:
        for k in 1, 7, 100:
            found = plait.knn(
                on(queries), on(references), k, metric=METRIC, algorithm=algorithm, **options
            )
            assert_same(on, found, nearest(pairs, k))


@pytest.mark.parametrize("algorithm", SERVING)
def test_zeros_tie_and_overflows_are_missing(on, algorithm):
    references = on([[-1e-30, 0], [0, 3e38], [0, 0], [0, -3e38], [0, -1], [0, 1]], np.float32)
    queries = on([[1e-30, 2]], np.float32)
    found = plait.knn(queries, references, 5, metric=METRIC, algorithm=algorithm)
    assert on.host(found.indices).tolist() == [[5, 0, 2, 4, -1]]
    assert on.host(found.distances).tobytes() == np.float32([2, 0, 0, -2, -np.inf]).tobytes()


@pytest.mark.parametrize("algorithm", SERVING)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_radius_is_the_least_product(on, algorithm, dtype):
    rows = awkward(150, 4, dtype)
    pairs = every_pair(rows, rows, METRIC)
    products, indices = nearest(pairs, 40)
    index = plait.KnnIndex(on(rows), metric=METRIC, algorithm=algorithm)
    edge = float(products[4, 9])
    for least in -np.inf, -1, -0.0, 0, 1, edge, float(np.nextafter(dtype(edge), 9)), np.inf:
        kept = products >= least
        wanted = np.where(kept, products, -np.inf), np.where(kept, indices, -1)
        assert_same(on, index.radius(on(rows), least, 40), wanted)
        for inclusive in True, False:
            found = index.radius_graph(on(rows), least, inclusive=inclusive)
            assert_same(on, found, within(pairs, least, inclusive))
    each = np.arange(150) % 5 - 2
    found = plait.radius_graph(on(rows), on(rows), each, metric=METRIC, algorithm=algorithm)
    assert_same(on, found, within(pairs, each))


@pytest.mark.parametrize("algorithm", SERVING)
def test_narrow_rows_give_the_result_of_the_widened(on, algorithm):
    for dims in 5, 16:
        rows = awkward(80, dims, np.float16)
        wide = rows.astype(np.float32)
        wanted = nearest(every_pair(wide, wide, METRIC), 9)
        narrow = on(rows)
        for queries in narrow, on(wide):
            assert_same(
                on, plait.knn(queries, narrow, 9, metric=METRIC, algorithm=algorithm), wanted
            )


def test_an_index_and_its_pickle_keep_the_metric(on):
    rows = awkward(70, 4, np.float32)
    index = pickle.loads(pickle.dumps(plait.KnnIndex(on(rows), metric=METRIC)))
    assert index.metric == METRIC
    assert_same(on, index.query(on(rows), 40), nearest(every_pair(rows, rows, METRIC), 40))


def test_what_is_refused(on):
    rows = on(np.ones((4, 2)))
    with pytest.raises(ValueError, match="metric must be the inner product, for which the index"):
        plait.KnnIndex(rows, metric=METRIC).query(rows, 1, metric="euclidean")
    with pytest.raises(ValueError, match="can be the inner product only if the index was built"):
        plait.KnnIndex(rows).query(rows, 1, metric=METRIC)
    with pytest.raises(ValueError, match='^knn: algorithm "spatial" does not serve the inner'):
        plait.knn(rows, rows, 1, metric=METRIC, algorithm="spatial")
    with pytest.raises(ValueError, match='^KnnIndex: algorithm "spatial" does not serve'):
        plait.KnnIndex(rows, metric=METRIC, algorithm="spatial")
    with pytest.raises(ValueError, match="the least inner product, must not be NaN"):
        plait.radius_graph(rows, rows, [0, -1, np.nan, 1], metric=METRIC)


def test_faiss_agrees_within_rounding(on):
    faiss = pytest.importorskip("faiss")
    random = np.random.default_rng(0)
    queries = random.standard_normal((40, 96), np.float32)
    rows = (random.normal(0.3, size=(5000, 96)) * random.lognormal(0, 0.5, (5000, 1))).astype("f")
    theirs = faiss.IndexFlatIP(96)
    theirs.add(rows)
    ours = plait.KnnIndex(on(rows), metric=METRIC, algorithm="filter")
    products, indices = map(on.host, ours.query(on(queries), 10))
    their_products, their_indices = theirs.search(queries, 10)
    np.testing.assert_allclose(products, their_products, rtol=1e-5)
    assert (indices == their_indices).all()
    offsets, indices, _ = map(on.host, ours.radius_graph(on(queries), 50, inclusive=False))
    their_offsets, _, their_indices = theirs.range_search(queries, 50)
    assert offsets.tolist() == their_offsets.tolist()
    for begin, end in pairwise(offsets):
        assert sorted(indices[begin:end]) == sorted(their_indices[begin:end])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_scikit_learn_estimators(dtype):
    pytest.importorskip("sklearn")
    from plait.sklearn import KNeighborsTransformer, NearestNeighbors

    rows = np.random.default_rng(0).normal(size=(60, 6)).astype(dtype)
    search = pickle.loads(pickle.dumps(NearestNeighbors(metric=METRIC, radius=-1).fit(rows)))
    products, indices = nearest(every_pair(rows, rows, METRIC, True), 59)
    products = products.astype(float)
    assert [part.tolist() for part in search.kneighbors(None, 59)] == [
        products.tolist(),
        indices.tolist(),
    ]
    for radius in None, products[:, 7], np.nextafter(products[:, 7], np.inf):
        kept = products >= np.reshape(-1 if radius is None else radius, (-1, 1))
        graph = search.radius_neighbors_graph(None, radius, "distance")
        assert graph.indices.tolist() == indices[kept].tolist()
        assert graph.data.tolist() == products[kept].tolist()
    graph = KNeighborsTransformer(metric=METRIC, mode="connectivity").fit_transform(rows)
    assert (graph.indices == nearest(every_pair(rows, rows, METRIC), 5)[1].ravel()).all()
    huge = rows * np.sqrt(np.finfo(dtype).max)
    with pytest.raises(ValueError, match="an inner product may overflow"):
        search.fit(huge).kneighbors(huge)


def test_dask_gives_the_same_bits():
    da = pytest.importorskip("dask.array")
    import plait.dask

    rows = awkward(70, 4, np.float32)
    chunked = da.from_array(rows, (25, 4))
    found = plait.dask.knn(chunked, chunked, 68, metric=METRIC, exclude_self=True)
    wanted = nearest(every_pair(rows, rows, METRIC, True), 68)
    for part, wanted_part in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(part.compute(), wanted_part, strict=True)


@pytest.mark.parametrize("flags", [[], ["--exclude-self"]])
def test_the_command_takes_the_inner_product(tmp_path, flags):
    rows = np.random.default_rng(0).normal(size=(30, 5)).astype(np.float32)
    np.save(source := tmp_path / "rows.npy", rows)
    output = tmp_path / "out.npz"
    assert not main(["knn", str(source), "-k", "4", "--metric", METRIC, "-o", str(output), *flags])
    products, indices = nearest(every_pair(rows, rows, METRIC, bool(flags)), 4)
    with np.load(output) as saved:
        assert saved["metric"] == METRIC
        assert (saved["distances"] == products).all()
        assert (saved["indices"] == indices).all()


@pytest.mark.parametrize("algorithm", ["insertion", "filter"])
def test_a_cuda_graph_captures_the_search(cuda, algorithm):
    torch = pytest.importorskip("torch")
    rows = torch.randn(5000, 24, device="cuda").half()
    plait.knn(rows, rows, 5, metric=METRIC, algorithm=algorithm)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = plait.knn(rows, rows, 5, metric=METRIC, algorithm=algorithm)
    rows.normal_()[3] = 0
    graph.replay()
    wanted = plait.knn(rows.cpu(), rows.cpu(), 5, metric=METRIC)
    assert all(torch.equal(a.cpu(), b) for a, b in zip(found, wanted, strict=True))
