"""Shapes for which a GPU has kernels of their own. The CPU's direct search is the reference."""

from functools import partial

import numpy as np
import pytest
from search_reference import awkward

import plait

torch = pytest.importorskip("torch")
METRICS = ["euclidean", "cosine", "inner_product"]


def on_gpu(rows):
    return torch.as_tensor(rows).cuda()


def assert_equal(found, wanted):
    for part, wanted_part in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(part.cpu().numpy(), wanted_part, strict=True)


@pytest.mark.parametrize("k", [1, 3, 16, 20, 32])
@pytest.mark.parametrize(
    ("count", "dims"),
    [(128, 1), (256, 16), (300, 21), (1024, 64), (700, 90), (512, 128), (4096, 50)],
)
def test_many_queries_among_few_references(cuda, count, dims, k):
    queries, references = awkward(4200, dims, "f", 1), awkward(count, dims, "f")
    queries[11] *= 1e6  # these three are too long for float16
    references[[10, 100]] = queries[11] * [[1], [-1]]
    found = plait.knn(on_gpu(queries), on_gpu(references), k, algorithm="filter")
    assert_equal(found, plait.knn(queries, references, k, algorithm="insertion"))


@pytest.mark.parametrize("k", [1, 9])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("metric", METRICS[:2])
def test_few_references_with_every_option(cuda, metric, dtype, k):
    rows = torch.from_numpy(awkward(4096, 12, "f")).to(dtype)
    wide = rows.float().numpy()
    index = plait.KnnIndex(on_gpu(rows), metric=metric, algorithm="filter")
    direct = plait.KnnIndex(wide, metric=metric, algorithm="insertion")
    for options in (
        {"exclude_self": True, "index_dtype": np.int32},
        {"allowed": np.arange(4096) % 5 == 1},
        {"allowed": np.arange(4096) % 900 == 1},
    ):
        assert_equal(index.query(on_gpu(rows), k, **options), direct.query(wide, k, **options))
    assert_equal(index.radius(on_gpu(rows), 0.3, k), direct.radius(wide, 0.3, k))


@pytest.mark.parametrize(("count", "dims"), [(1, 768), (33, 129), (129, 200), (700, 384)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("metric", METRICS)
def test_wide_rows(cuda, metric, dtype, count, dims):
    rows = torch.from_numpy(awkward(9000, dims, "f")).to(dtype)
    queries = awkward(700, dims, "f", 1)[:count]
    index = plait.KnnIndex(on_gpu(rows), metric=metric, algorithm="filter")
    direct = plait.KnnIndex(rows.float().numpy(), metric=metric, algorithm="insertion")
    for k, allowed in (10, None), (70, np.arange(9000) % 3 == 1):
        found = index.query(on_gpu(queries), k, allowed=allowed)
        assert_equal(found, direct.query(queries, k, allowed=allowed))


@pytest.mark.large
@pytest.mark.parametrize("metric", METRICS)
def test_a_search_of_a_large_index_does_not_copy_it(cuda, metric):
    """Of these queries the filter leaves two to the direct search, for their many duplicates."""
    torch.manual_seed(0)
    rows = torch.randn(500_000, 300, device="cuda", dtype=torch.float16)
    rows[1::20] = rows[1]
    queries, allowed = rows[:30].clone(), torch.arange(len(rows), device="cuda") > 50
    index = plait.KnnIndex(rows, metric=metric)
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    found = index.query(queries, 10, allowed=allowed)
    assert torch.cuda.max_memory_allocated() - held < rows.nbytes / 4
    wanted = plait.knn(queries, rows, 10, metric=metric, allowed=allowed, algorithm="insertion")
    assert all(map(torch.equal, found, wanted))


@pytest.mark.parametrize("dtype", ["f", "d"])
def test_a_graph_with_rows_of_every_length(cuda, dtype):
    points = awkward(40_000, 3, dtype)
    queries, radii = points[:300], np.linspace(0, 1, 300) ** 3 * 5
    for options in {"metric": "euclidean"}, {"index_dtype": np.int32}:
        found = plait.radius_graph(on_gpu(queries), on_gpu(points), radii, **options)
        assert_equal(found, plait.radius_graph(queries, points, radii, **options))


@pytest.mark.parametrize("algorithm", ["filter", "insertion"])
@pytest.mark.parametrize(
    ("metric", "radius"), [("euclidean", 2.0), ("cosine", 0.2), ("inner_product", 6.0)]
)
def test_a_graph_in_more_dimensions(cuda, metric, radius, algorithm):
    """The filter takes these queries in two chunks, and some have too many proposals for it."""
    points, queries = awkward(3000, 6, "f"), awkward(140_000, 6, "f", 1)
    radii = np.full(len(queries), radius * (4 if metric == "inner_product" else 0.3))
    radii[:900] = radius
    radii[:50] = {"euclidean": 9, "cosine": 0.9, "inner_product": -1}[metric]
    options = {"metric": metric, "algorithm": algorithm}
    found = plait.KnnIndex(on_gpu(points), **options).radius_graph(on_gpu(queries), radii)
    assert_equal(found, plait.radius_graph(queries, points, radii, metric=metric))


@pytest.mark.large
@pytest.mark.parametrize("dims", [3, 5])
def test_a_graph_that_does_not_fit_is_refused(cuda, dims):
    points = torch.zeros(1_000_000, dims, device="cuda")
    with pytest.raises(MemoryError, match=r"the graph has at least \d+ entries.* TB"):
        plait.radius_graph(points, points, 1)
    with pytest.raises(MemoryError, match="the graph has 40000000000 entries, which need 480"):
        plait.radius_graph(points[:200_000], points[:200_000], 1)


@pytest.mark.parametrize(("metric", "radius"), [("euclidean", 2.5), ("inner_product", 1.0)])
def test_a_graph_whose_long_rows_several_warps_share(cuda, metric, radius):
    points, queries = awkward(20_000, 6, "f"), awkward(60_000, 6, "f", 1)
    radii = np.full(len(queries), 99.0 if metric == "inner_product" else 0.3)
    radii[:100] = radii[-9:] = radius
    found = plait.radius_graph(on_gpu(queries), on_gpu(points), radii, metric=metric)
    assert_equal(found, plait.radius_graph(queries, points, radii, metric=metric))


@pytest.mark.parametrize(
    ("dims", "scale", "outlier"), [(64, 1, 9), (21, 1, 1e7), (30, 2.0**59, 9 * 2.0**59)]
)
def test_k_means_of_many_rows(cuda, dims, scale, outlier):
    """The sums are exact in any order. At the large scale, many distances overflow."""
    points = np.round(awkward(60_000, dims, "f") * 6) * np.float32(scale)
    points[:600] = np.nan_to_num(points[:600], posinf=0)
    points[[8, 900], 0] = outlier
    found = plait.kmeans(on_gpu(points), 600, init=points[:600], iterations=3)
    wanted = plait.kmeans(points, 600, init=points[:600], iterations=3)
    assert_equal(found[:2], wanted[:2])
    assert found.inertia == wanted.inertia


@pytest.mark.parametrize("k", [256, 257, 1500, 9000])
@pytest.mark.parametrize(
    ("dims", "metric", "algorithm"),
    [
        (3, "euclidean", "spatial"),
        (8, "euclidean", "filter"),
        (130, "cosine", "filter"),
        (8, "inner_product", "filter"),
        (8, "sqeuclidean", "insertion"),
    ],
)
def test_long_lists(cuda, dims, metric, algorithm, k):
    for count, dtype in (60_000, "f"), (3000, "d"):
        points = awkward(count, dims, dtype)
        found = plait.knn(on_gpu(points[:9]), on_gpu(points), k, metric=metric, algorithm=algorithm)
        assert_equal(found, plait.knn(points[:9], points, k, metric=metric, algorithm="insertion"))


def scales(random, count, dims):
    """Clusters that lie within each other, each far smaller than the last."""
    return random.normal(size=(count, dims)) * 2.0 ** (-9 * random.integers(8, size=(count, 1)))


LAYOUTS = {
    "uniform": lambda random, count, dims: random.random((count, dims)),
    "awkward": lambda random, count, dims: awkward(count, dims, "d"),
    "two values": lambda random, count, dims: random.integers(2, size=(count, dims)),
    "huge": lambda random, count, dims: random.normal(size=(count, dims)) * 1e19,
    "scales": scales,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dims", "dtype"), [(3, "f"), (1, "f"), (2, "d")])
def test_a_spatial_search_that_selects_by_buckets(cuda, layout, dims, dtype):
    random = np.random.default_rng(0)
    points = LAYOUTS[layout](random, 20_000, dims).astype(dtype)
    clouds = {
        "query_batch_dims": [0, 5, 10, 20, 40],
        "reference_batch_dims": [0, 0, 1, 1300, 20_000],
    }
    searches = (
        partial(plait.knn, k=1300, **clouds),
        partial(plait.radius_neighbors, radius=0.5, max_neighbors=2049),
        partial(plait.knn, k=5000, metric="euclidean"),
    )
    for search in searches:
        found = search(on_gpu(points[:40]), on_gpu(points), algorithm="spatial")
        assert_equal(found, search(points[:40], points, algorithm="insertion"))
    few, options = points[:1500], {"exclude_self": True, "k": 1499}
    found = plait.knn(on_gpu(few), on_gpu(few), algorithm="spatial", **options)
    assert_equal(found, plait.knn(few, few, algorithm="insertion", **options))


@pytest.mark.parametrize("dims", [3, 48])
@pytest.mark.parametrize(
    ("metric", "radius"), [("euclidean", 0.8), ("cosine", 0.55), ("inner_product", 3.0)]
)
def test_large_clouds_among_small_ones(cuda, dims, metric, radius):
    """The large clouds get the filter or the tree, and the runs between them a direct search."""
    bounds = np.cumsum([0, 30, 0, 200, 14_000, 9000, 5, 700, 40, 10_000])
    points = awkward(bounds[-1], dims, "f")
    radius *= {
        "euclidean": dims / 5.7,
        "cosine": (dims / 48) ** 2,
        "inner_product": dims**0.4 * 1.4,
    }[metric]
    options = {"metric": metric, "exclude_self": True, "allowed": np.arange(len(points)) % 7 > 0}
    clouds = {"query_batch_dims": bounds, "reference_batch_dims": bounds}
    rows, on_device = on_gpu(points), {name: on_gpu(bounds) for name in clouds}
    wanted = plait.knn(points, points, 5, **options, **clouds)
    assert_equal(plait.knn(rows, rows, 5, **options, **clouds), wanted)
    index = plait.KnnIndex(rows, batch_dims=on_gpu(bounds), metric=metric)
    assert_equal(index.query(rows, 5, query_batch_dims=bounds, **options), wanted)
    wanted = plait.radius_graph(points, points, radius, **options, **clouds)
    assert len(wanted.indices) > 100
    assert_equal(plait.radius_graph(rows, rows, radius, **options, **on_device), wanted)


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize(
    ("dims", "metric", "algorithm"),
    [
        (3, "euclidean", "spatial"),
        (5, "euclidean", "insertion"),
        (5, "sqeuclidean", "filter"),
        (5, "inner_product", "filter"),
    ],
)
def test_a_graph_of_few_queries_with_very_long_rows(cuda, dims, metric, algorithm, dtype):
    points = awkward(70_000, dims, dtype)
    queries, radii = points[8:14], [99, 0.5, 1.5, 0, 2, 3]
    options = {"metric": metric, "index_dtype": np.int32 if dtype == "d" else np.int64}
    found = plait.radius_graph(
        on_gpu(queries), on_gpu(points), radii, algorithm=algorithm, **options
    )
    assert_equal(found, plait.radius_graph(queries, points, radii, **options))


@pytest.mark.parametrize(
    ("count", "dims", "dtype"), [(40_000, 5, "f"), (1100, 70, "d"), (33, 1, "f")]
)
def test_k_means_starts_as_on_the_cpu(cuda, count, dims, dtype):
    points, k = awkward(count, dims, dtype), min(count // 3, 1100 if count > 2000 else 40)
    found = plait.kmeans(on_gpu(points), k, iterations=0, seed=3)
    assert_equal(found[:2], plait.kmeans(points, k, iterations=0, seed=3)[:2])


def test_k_means_with_most_rows_at_one_centre(cuda):
    points = np.round(awkward(100_000, 5, "f") * 6)
    init = np.float32([[0] * 5, [15] * 5, [-9] * 5, [999] * 5])
    found = plait.kmeans(on_gpu(points), 4, init=init, iterations=2)
    assert_equal(found[:2], plait.kmeans(points, 4, init=init, iterations=2)[:2])


@pytest.mark.parametrize(("metric", "radius"), [("euclidean", 2.2), ("inner_product", 2.0)])
def test_a_graph_whose_proposals_need_more_room(cuda, metric, radius):
    """One query in 50 has thousands of neighbours, so the filter runs again with fewer at once."""
    points, queries = awkward(40_000, 6, "f"), awkward(7000, 6, "f", 1)
    radii = np.full(len(queries), 12.0 if metric == "inner_product" else 0.5)
    radii[::50] = radius
    found = plait.radius_graph(on_gpu(queries), on_gpu(points), radii, metric=metric)
    assert_equal(found, plait.radius_graph(queries, points, radii, metric=metric))


@pytest.mark.parametrize("last", [7, 12_000])
def test_thousands_of_clouds_whose_boundaries_lie_on_the_gpu(cuda, last):
    bounds = np.cumsum([0] + [3] * 2000 + [last])
    points = awkward(bounds[-1], 40, "f")
    rows, ends = on_gpu(points), on_gpu(bounds)
    options = {"k": 2, "exclude_self": True}
    found = plait.knn(rows, rows, query_batch_dims=ends, reference_batch_dims=ends, **options)
    clouds = {"query_batch_dims": bounds, "reference_batch_dims": bounds}
    assert_equal(found, plait.knn(points, points, **clouds, **options))
    picked = plait.farthest_points(rows, 2, batch_dims=ends)
    assert_equal(picked, plait.farthest_points(points, 2, batch_dims=bounds))
    bounds[1500] += 1
    with pytest.raises(ValueError, match="cloud 1499 differs"):
        plait.knn(rows, rows, query_batch_dims=bounds, reference_batch_dims=ends, **options)
