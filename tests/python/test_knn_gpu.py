"""Shapes for which a GPU has kernels of their own. The CPU's direct search is the reference."""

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
