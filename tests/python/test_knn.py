import gc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plait

INF, NAN = float("inf"), float("nan")
MISSING = (INF, -1)


@pytest.fixture(params=["auto", "insertion", "bitonic", "filter", "spatial"])
def algorithm(request):
    return request.param


def column(values):
    return np.reshape(values, (-1, 1))


def pairs(on, neighbors):
    distances, indices = (on.host(part).tolist() for part in neighbors)
    return [list(zip(*row, strict=True)) for row in zip(distances, indices, strict=True)]


def integer_answer(queries, references, k):
    """Exact for small integers, whatever the order of the sum."""
    distances = np.square(queries[:, None] - references).sum(2)
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    padding = ((0, 0), (0, k - order.shape[1]))
    nearest = np.take_along_axis(distances, order, 1).astype(float)
    return np.pad(nearest, padding, constant_values=INF), np.pad(order, padding, constant_values=-1)


REPORTED = {
    "faiss 297: negative distance": ([5001], [5001.5], 1, [(0.25, 0)]),
    "faiss 5285: an offset": ([10000], [10003, 10001, 10000.5], 3, [(0.25, 2), (1, 1), (9, 0)]),
    "faiss 3830: no references": ([0] * 25, [], 1, [MISSING]),
    "Open3D-ML 699: too few": ([0], [2, 1], 4, [(1, 1), (4, 0), MISSING, MISSING]),
    "scikit-learn 23667: ties": ([0], [1, -1, 1, -1, 0], 3, [(0, 4), (1, 0), (1, 1)]),
    "mlpack 1470: ties and k": ([0], [1, -1, 1, -1, 0], 4, [(0, 4), (1, 0), (1, 1), (1, 2)]),
    "scipy 18223: NaN": ([0], [NAN, 2, 1], 2, [(1, 2), (4, 1)]),
    "a NaN query": ([NAN], [2, 1], 2, [MISSING, MISSING]),
    "an overflow": ([0], [3e19, INF, 1], 3, [(1, 2), MISSING, MISSING]),
}


@pytest.mark.parametrize("report", REPORTED)
def test_reported_faults(on, algorithm, report):
    queries, references, k, row = REPORTED[report]
    arrays = (on(column(values), np.float32) for values in (queries, references))
    assert pairs(on, plait.knn(*arrays, k, algorithm=algorithm)) == [row] * len(queries)


@pytest.mark.parametrize("algorithm", ["auto", "insertion", "bitonic", "filter"])
def test_a_point_is_at_zero_from_itself(on, algorithm):
    points = on(1000 + np.random.default_rng(0).random((64, 32)), np.float32)
    found = plait.knn(points, points, 1, algorithm=algorithm)
    assert pairs(on, found) == [[(0, i)] for i in range(64)]


def test_k_has_no_cap(on, algorithm):
    arrays = on([[0]], np.float32), on(column(range(3000)), np.float32)
    if algorithm == "bitonic":
        with pytest.raises(ValueError, match='"bitonic" serves k up to 256, got 2500'):
            plait.knn(*arrays, 2500, algorithm=algorithm)
    else:
        found = plait.knn(*arrays, 2500, algorithm=algorithm)
        assert pairs(on, found) == [[(j * j, j) for j in range(2500)]]


def test_duplicates_lose_only_themselves(on, algorithm):
    points = on(np.ones((5, 2)), np.float32)
    indices = on.host(plait.knn(points, points, 2, exclude_self=True, algorithm=algorithm).indices)
    assert indices.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]


def test_the_chain_rounds_once_and_the_root_is_on_request(on, algorithm):
    origin, points = on([[0, 0]], np.float32), on([[3, 4], [2**-20, 4097]], np.float32)
    assert pairs(on, plait.knn(origin, points, 2, algorithm=algorithm)) == [
        [(25, 0), (16785410, 1)]
    ]
    plain = plait.knn(origin, points, 1, metric="euclidean", algorithm=algorithm)
    assert pairs(on, plain) == [[(5, 0)]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1, 1e-21])  # the second makes float32's squares subnormal
def test_a_radius_keeps_just_the_neighbours_reported_within_it(on, algorithm, dtype, scale):
    points = on(np.random.default_rng(0).random((50, 3)) * scale, dtype)
    options = {"metric": "euclidean", "algorithm": algorithm}
    distances = on.host(plait.knn(points[:1], points, 50, **options).distances)[0]
    for radius in [*distances, *np.nextafter(distances, dtype(0))]:
        found = plait.radius_neighbors(points[:1], points, radius, 50, **options)
        assert (on.host(found.indices) >= 0).sum() == (distances <= radius).sum()


def test_radius_is_rounded_to_the_type_of_the_data(on, algorithm):
    for dtype in (np.float32, np.float64):
        edge = dtype(0.1)
        points = on(column([np.nextafter(edge, dtype(1)), edge]), dtype)
        found = plait.radius_neighbors(on([[0]], dtype), points, 0.1, 2, algorithm=algorithm)
        assert pairs(on, found) == [[(edge * edge, 1), MISSING]]


@given(
    st.integers(0, 40), st.integers(0, 400), st.integers(1, 3), st.integers(1, 70), st.booleans()
)
def test_matches_a_full_sort(on, count, size, dims, k, wide):
    random = np.random.default_rng([count, size])
    queries, references = (random.integers(-6, 6, (n, dims)) for n in (count, size))
    dtype = np.float64 if wide else np.float32
    distances, indices = integer_answer(queries, references, k)
    for algorithm in ("insertion", "bitonic", "filter", "spatial"):
        found = plait.knn(on(queries, dtype), on(references, dtype), k, algorithm=algorithm)
        assert on.host(found.distances).dtype == dtype
        np.testing.assert_array_equal(on.host(found.distances), distances)
        np.testing.assert_array_equal(on.host(found.indices), indices)


def test_every_library_gets_its_own_arrays(kind):
    points = np.random.default_rng(0).integers(0, 9, (50, 8))
    strided = kind(points, np.float32)[:, ::2]
    expected = integer_answer(points[:, ::2], points[:, ::2], 3)
    index = plait.KnnIndex(strided, algorithm="filter")
    for search in (index.query, lambda q, k, **more: plait.knn(q, strided, k, **more)):
        found = search(strided, 3, index_dtype=np.int32)
        assert kind.host(found.indices).dtype == np.int32
        for part, values in zip(found, expected, strict=True):
            np.testing.assert_array_equal(kind.host(part), values)


def test_an_index_keeps_its_own_copy(on, algorithm):
    points, bounds = on(column([0, 1, 5, 0, 7]), np.float32), on([0, 3, 5], np.int32)
    index = plait.KnnIndex(points, batch_dims=bounds, algorithm=algorithm)
    points[:], bounds[:] = 100, 0
    del points, bounds
    gc.collect()
    queries = on(column([4, 4]), np.float32)
    assert repr(index) == "<KnnIndex of 5 references in 1 dimensions>"
    found = index.query(queries, 3, query_batch_dims=[0, 1, 2], metric="euclidean")
    assert pairs(on, found) == [[(1, 2), (3, 1), (4, 0)], [(3, 4), (4, 3), MISSING]]
    found = index.radius(queries, 3, 2, query_batch_dims=[0, 1, 2])
    assert pairs(on, found) == [[(1, 2), (9, 1)], [(9, 4), MISSING]]


def test_threads_share_an_index(on, algorithm):
    points = np.random.default_rng(0).integers(0, 50, (400, 3))
    index = plait.KnnIndex(on(points, np.float32), algorithm=algorithm)
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda part: index.query(on(part, np.float32), 4), np.split(points, 8))
        indices = np.concatenate([on.host(part.indices) for part in parts])
    np.testing.assert_array_equal(indices, integer_answer(points, points, 4)[1])


def test_a_graph_captures_a_search(cuda, algorithm):
    import torch

    points = torch.rand(3000, 3, device="cuda")
    plait.knn(points, points, 5, algorithm=algorithm)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = plait.knn(points, points, 5, algorithm=algorithm)
    points.uniform_()
    graph.replay()
    expected = plait.knn(points.cpu(), points.cpu(), 5)
    assert all(torch.equal(a.cpu(), b) for a, b in zip(found, expected, strict=True))


BATCHES = {"query_batch_dims": [0, 2, 4], "reference_batch_dims": [0, 1, 4]}


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"k": 0}, ValueError, "k must be at least 1, got 0"),
        ({"k": 2.5}, TypeError, "k"),
        ({"k": 2**50}, MemoryError, "does not fit"),
        ({"queries": np.zeros((4, 2), "f")}, ValueError, "same dimensions, got 2 and 5"),
        ({"queries": np.zeros(5, "f")}, ValueError, r"queries must have shape \[N, D\]"),
        ({"queries": np.zeros((4, 5))}, TypeError, "one type, got float64 and float32"),
        ({"references": np.zeros((4, 5), "i")}, TypeError, "float32 or float64, got int32"),
        ({"references": np.zeros((4, 0), "f")}, ValueError, "references must have 1 to"),
        ({"metric": "taxicab"}, ValueError, "metric.*taxicab"),
        ({"algorithm": "tree"}, ValueError, "algorithm.*tree"),
        ({"algorithm": "spatial"}, ValueError, '"spatial" serves 1 to 3 dimensions, got 5'),
        ({"index_dtype": np.int16}, TypeError, "index_dtype must be int32 or int64"),
        ({"query_batch_dims": [0, 4]}, ValueError, "both query_batch_dims and reference_batch"),
        ({**BATCHES, "query_batch_dims": [0, 4]}, ValueError, "number of clouds, got 1 and 2"),
        ({**BATCHES, "query_batch_dims": np.array([0, 5, 4])}, ValueError, "must not decrease"),
        ({**BATCHES, "reference_batch_dims": np.array([0, 1, 3])}, ValueError, "must end at"),
        ({**BATCHES, "exclude_self": True}, ValueError, "in each cloud, but cloud 0 differs"),
        ({"queries": np.zeros((3, 5), "f"), "exclude_self": True}, ValueError, "got 3 and 4"),
    ],
)
def test_bad_input(on, changes, error, words):
    points = np.zeros((4, 5), np.float32)
    arguments = {"queries": points, "references": points, "k": 2, **changes}
    with pytest.raises(error, match=f"^knn: .*{words}"):
        plait.knn(
            **{key: on(v) if isinstance(v, np.ndarray) else v for key, v in arguments.items()}
        )


def test_bad_radius(on):
    points = on(np.zeros((4, 2)), np.float32)
    for search in (
        lambda *a: plait.radius_neighbors(points, points, *a),
        lambda *a: plait.KnnIndex(points).radius(points, *a),
    ):
        for radius in (-1, NAN):
            with pytest.raises(ValueError, match="radius must not be negative or NaN"):
                search(radius, 2)
        for radius in (None, "1", [1, 2], 1j):
            with pytest.raises(TypeError, match="radius must be one real number"):
                search(radius, 2)
        with pytest.raises(ValueError, match="max_neighbors must be at least 1, got 0"):
            search(1, 0)


def test_too_many_references_are_refused_before_any_copy():
    endless = np.broadcast_to(np.float32(0), (2**31, 1))
    with pytest.raises(ValueError, match="at most 2147483647 rows"):
        plait.knn(endless[:1], endless, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("references", "dims"), [(1, 1), (13, 3), (98, 9), (301, 40)])
@pytest.mark.parametrize("fault", [0, 1e4, NAN])
def test_the_nearest_of_few_references(on, dtype, references, dims, fault):
    random = np.random.default_rng(0)
    centers = 1000 + random.normal(size=(references, dims))
    pairs = centers[random.integers(references, size=(2, 700))]
    queries = pairs.mean(0) + random.normal(size=(700, dims)) * np.logspace(-8, 2, 700)[:, None]
    queries[::97, 0], queries[5] = NAN, 1e25
    centers[references // 3] = centers[0]
    centers[-1, 0] += fault
    arrays = on(queries, dtype), on(centers, dtype)
    for search in partial(plait.knn, *arrays, 1), partial(plait.radius_neighbors, *arrays, 2, 1):
        for found, wanted in zip(search(), search(algorithm="insertion"), strict=True):
            assert (on.host(found) == on.host(wanted)).all()
