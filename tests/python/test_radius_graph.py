import subprocess
import sys

import numpy as np
import pytest
from search_reference import ALGORITHMS, assert_same, awkward, every_pair, serving, within

import plait

CLOUDS = {"query_batch_dims": [0, 9, 9, 30, 50], "reference_batch_dims": [0, 70, 75, 75, 200]}


@pytest.mark.parametrize(("dtype", "dims"), [("f", 1), ("f", 3), ("d", 2), ("f", 7), ("d", 4)])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("clouds", [{}, CLOUDS], ids=["one", "several"])
def test_the_graph_is_the_reference(on, dtype, dims, metric, clouds):
    queries, references = awkward(50, dims, dtype, 1), awkward(200, dims, dtype)
    pairs = every_pair(queries, references, metric, **clouds)
    each = np.random.default_rng(0).choice([0, 0.3, 1, 2, np.inf], 50)
    for algorithm in serving(dims):
        options = {"metric": metric, "algorithm": algorithm, **clouds}
        for radius in 0, 0.5, 1, np.inf, each:
            for inclusive in True, False:
                found = plait.radius_graph(
                    on(queries), on(references), radius, inclusive=inclusive, **options
                )
                assert_same(on, found, within(pairs, radius, inclusive))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_long_rows_with_ties_and_without_the_query_itself(on, algorithm):
    points = awkward(1100, 3, np.float32)
    pairs = every_pair(points, points, "euclidean", True)
    radii = np.where(np.arange(1100) % 50 == 0, 3, 1)
    index = plait.KnnIndex(on(points), metric="euclidean", algorithm=algorithm)
    assert_same(
        on, index.radius_graph(on(points), on(radii), exclude_self=True), within(pairs, radii)
    )


@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
def test_a_scan_of_clouds_too_large_for_the_cache(on, index_dtype):
    points, bounds = awkward(230, 700, np.float32), [0, 3, 100, 100, 230]
    clouds = {"query_batch_dims": bounds, "reference_batch_dims": bounds}
    offsets, indices, distances = within(
        every_pair(points, points, "euclidean", True, **clouds), 34
    )
    options = {"metric": "euclidean", "exclude_self": True, "index_dtype": index_dtype, **clouds}
    found = plait.radius_graph(on(points), on(points), 34, algorithm="insertion", **options)
    assert_same(on, found, [offsets, indices.astype(index_dtype), distances])


def test_a_radius_is_a_length_under_the_default_metric(kind):
    points = kind([[0], [2], [5]], np.float32)
    offsets, indices, distances = plait.radius_graph(points, points, [2, 3, 1], index_dtype="int32")
    assert kind.host(offsets).tolist() == [0, 2, 5, 6]
    assert kind.host(indices).tolist() == [0, 1, 1, 0, 2, 2]
    assert kind.host(indices).dtype == np.int32
    assert kind.host(distances).tolist() == [0, 4, 0, 4, 9, 0]


@pytest.mark.large
def test_rounds_that_were_not_kept_are_searched_again(on):
    # 270,000 rows that each need a round of k = 128 are more than the count keeps.
    queries, references = np.zeros((270_000, 1), "f"), np.arange(200, dtype="f")[:, None]
    queries[:, 0] = np.arange(270_000) % 2
    offsets, indices, _ = plait.radius_graph(
        on(queries), on(references), 32, algorithm="filter", index_dtype=np.int32
    )
    assert (np.diff(on.host(offsets)).reshape(-1, 2) == [33, 34]).all()
    assert (on.host(indices).reshape(-1, 67) == [*range(33), 1, 0, *range(2, 34)]).all()


@pytest.mark.parametrize(("queries", "references"), [(0, 0), (0, 3), (3, 0)])
def test_no_points_give_empty_rows(on, queries, references):
    graph = plait.radius_graph(on(np.ones((queries, 2))), on(np.ones((references, 2))), 1)
    assert [on.host(part).tolist() for part in graph] == [[0] * (queries + 1), [], []]
    assert plait.sparse.Tensor.from_neighbors(graph, references).shape == (queries, references)


def test_scipy_agrees_and_a_sparse_tensor_takes_the_graph():
    spatial = pytest.importorskip("scipy.spatial")
    points = np.random.default_rng(0).random((500, 3))
    graph = plait.radius_graph(points, points, 0.2, metric="euclidean")
    wanted = spatial.cKDTree(points).query_ball_point(points, 0.2, return_sorted=True)
    assert [sorted(row) for row in np.split(graph.indices, graph.offsets[1:-1])] == list(wanted)
    matrix = plait.sparse.Tensor.from_neighbors(graph, 500)
    lengths = spatial.distance_matrix(points, points)
    assert matrix.nse == len(graph.indices)
    np.testing.assert_allclose(matrix.to_dense(), np.where(lengths <= 0.2, lengths, 0))


def test_scikit_learns_search_takes_a_radius_for_each_query():
    neighbors = pytest.importorskip("sklearn.neighbors")
    from plait.sklearn import NearestNeighbors

    points, radii = np.random.default_rng(0).random((90, 2)), np.linspace(0, 0.5, 90)
    wanted = neighbors.KDTree(points).query_radius(points, radii, True, sort_results=True)[0]
    search = NearestNeighbors().fit(points)
    found = search.radius_neighbors(points, radii)[1]
    assert [row.tolist() for row in found] == [row.tolist() for row in wanted]
    with pytest.raises(ValueError, match="one for each of the 90 queries"):
        search.radius_neighbors(points, radii[1:])


IN_LITTLE_MEMORY = """
import resource, numpy as np, plait
points = np.zeros((10_000, 3), np.float32)
plait.radius_graph(points, points[:1], 1)  # which starts the threads
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
plait.radius_graph(points, points, 1)
"""


def test_a_graph_that_does_not_fit_is_refused_with_its_size():
    done = subprocess.run([sys.executable, "-c", IN_LITTLE_MEMORY], capture_output=True, text=True)
    assert (
        "MemoryError: radius_graph: the graph has 100000000 entries, which need 1.2 GB"
        in done.stderr
    )


@pytest.mark.large
@pytest.mark.parametrize("dims", [3, 5])
def test_the_count_of_a_graph_that_is_far_too_large_stops_early(dims):
    points = np.zeros((2_000_000, dims), np.float32)
    with pytest.raises(
        MemoryError, match=r"radius_graph: the graph has at least \d+ entries.* [GT]B"
    ):
        plait.radius_graph(points, points, 1)


@pytest.mark.parametrize(
    ("radius", "error", "words"),
    [
        (-1, ValueError, "must not be negative or NaN, got -1"),
        ([1, np.nan, 1], ValueError, "must not be negative or NaN"),
        ([1, 2], ValueError, "one for each of the 3 queries"),
        ([[1], [2], [3]], ValueError, "one for each of the 3 queries"),
        ([True] * 3, TypeError, "must be real"),
        ("1", TypeError, "must be one real number"),
    ],
)
def test_bad_radius(on, radius, error, words):
    points = on(np.ones((3, 2)))
    with pytest.raises(error, match=f"^radius_graph: radius .*{words}"):
        plait.radius_graph(points, points, radius)
