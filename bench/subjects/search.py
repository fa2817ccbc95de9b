"""Embeddings, radius graphs, farthest points and k-means, beside FAISS, PyTorch, SciPy, fpsample
and scikit-learn.

Times include building any index, except in the rows of "KnnIndex". Most rivals run on the CPU only.
"""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import plait
from bench.harness import Bench, Rival, Row
from bench.rivals import neighbors
from bench.workloads import DATA, cached
from bench.workloads.embeddings import EMBEDDINGS
from plait._knn import Metric

RADIUS, PICKS, ITERATIONS = 0.5, 16_384, 10
METRICS: tuple[Metric, ...] = "sqeuclidean", "cosine", "inner_product"


def host(array: Any) -> Any:
    return array.cpu().numpy() if hasattr(array, "cpu") else array


def squares(points: Any, point: Any) -> Any:
    return np.square(points - point.astype(np.float64)).sum(1)


def cosine(bench: Bench, workload: str) -> Row:
    random = np.random.default_rng(0)
    queries, references = (random.standard_normal((n, 384), np.float32) for n in (1000, 100_000))
    scores = queries[:16] @ references.T / np.linalg.norm(references, axis=1)

    def check(answer: Any) -> bool:
        found = np.take_along_axis(scores, host(answer[1])[:16], 1)
        return np.allclose(found, -np.sort(-scores)[:, :10], atol=1e-4)

    rivals = {
        "FAISS": Rival(partial(neighbors.faiss_cosine, queries, references, 10)),
        "scikit-learn": Rival(partial(neighbors.sklearn_cosine, queries, references, 10)),
    }
    search = partial(plait.knn, bench.array(queries), bench.array(references), 10, metric="cosine")
    return bench.row("cosine", workload, search, check, rivals={} if bench.cuda else rivals)


def products(bench: Bench, workload: str, queries: Any, references: Any) -> Iterator[Row]:
    scores = queries[:16] @ references.T
    largest = -np.sort(-scores)[:, :10]

    def check(answer: Any) -> bool:
        return np.allclose(np.take_along_axis(scores, answer[1][:16], 1), largest, atol=1e-3)

    rivals = {"FAISS": Rival(partial(neighbors.faiss_products, queries, references, 10))}
    search = partial(plait.KnnIndex(references, metric="inner_product").query, queries, 10)
    yield bench.row("inner_product, KnnIndex", workload, search, check, rivals=rivals)
    search = partial(plait.knn, queries, references, 10, metric="inner_product")
    yield bench.row("inner_product", workload, search, check)


def ready_index(bench: Bench, workload: str, queries: Any, references: Any, metric: Metric) -> Row:
    """A search on a GPU. PyTorch's is not exact, and must find 90% of the neighbours."""
    sample, rows = queries[:16].float(), references.float()
    scores = sample @ rows.T
    if metric == "cosine":
        scores /= rows.norm(dim=1)
    elif metric == "sqeuclidean":
        scores -= rows.square().sum(1) / 2
    best = scores.topk(10).values
    del rows

    def exact(answer: Any) -> bool:
        return bool(scores.gather(1, answer[1][:16]).allclose(best, rtol=1e-5, atol=1e-4))

    def nearly(answer: Any) -> bool:
        return bool((scores.gather(1, answer[1][:16]) >= best[:, -1:]).float().mean() >= 0.9)

    rival = Rival(partial(neighbors.matmul_and_topk, queries, references, 10, metric), nearly)
    search = partial(plait.KnnIndex(references, metric=metric).query, queries, 10)
    return bench.row(f"{metric}, KnnIndex", workload, search, exact, rivals={"PyTorch": rival})


def embedding_rows(bench: Bench, name: str, references: Any, counts: list[int]) -> Iterator[Row]:
    """Searches for some of the references, spread evenly."""
    for count in counts:
        workload = "-".join(map(str, [name, count, *references.shape, 10]))
        queries = references[:: len(references) // count][:count]
        if bench.cuda:
            for metric in METRICS:
                yield ready_index(bench, workload, queries.clone(), references, metric)
        else:
            yield from products(bench, workload, queries.copy(), references)


def normal(bench: Bench, shape: tuple[int, ...]) -> Any:
    if not bench.cuda:
        return np.random.default_rng(0).standard_normal(shape, np.float32)
    bench.torch.manual_seed(0)
    return bench.torch.randn(shape, device="cuda")


def embeddings(bench: Bench) -> Iterator[Row]:
    """Each real set is followed by random rows of its shape."""
    if not bench.cuda and bench.only.search("normal-1000-100000-384-10"):
        yield from embedding_rows(bench, "normal", normal(bench, (100_000, 384)), [1000])
    for dtype in ("float32", "float16") if bench.cuda else ():
        if bench.only.search(name := f"normal-{dtype}"):
            rows = normal(bench, (1_000_000, 768)).to(getattr(bench.torch, dtype))
            yield from embedding_rows(bench, name, rows, [1, 32, 10_000])
    for name, make in EMBEDDINGS.items():
        if not bench.only.search(name):
            continue
        try:
            (real,) = np.load(cached(bench.cache, name, make)).values()
        except (ImportError, OSError) as error:
            print(f"{name}: skipped, since {error}", file=sys.stderr)
            continue
        counts = [min(len(real), 10_000) if bench.cuda else 1000]
        yield from embedding_rows(bench, name, bench.array(real), counts)
        yield from embedding_rows(bench, "normal", normal(bench, real.shape), counts)


def radius_graph(bench: Bench, workload: str, scan: Any) -> Row:
    every = {row: squares(scan, scan[row]) for row in range(0, len(scan), len(scan) // 16)}

    def check(answer: Any) -> bool:
        if isinstance(answer, plait.RadiusGraph):
            offsets = host(answer.offsets)
            answer = {row: host(answer.indices[offsets[row] : offsets[row + 1]]) for row in every}
        return all(
            (distances < RADIUS**2 - 1e-6).sum() <= len(set(answer[row]))
            and distances[answer[row]].max() <= RADIUS**2 + 1e-6
            for row, distances in every.items()
        )

    points = bench.array(scan)
    rivals = {"cKDTree": Rival(partial(neighbors.kd_tree_balls, scan, RADIUS))}
    call = partial(plait.radius_graph, points, points, RADIUS)
    return bench.row("radius_graph", workload, call, check, rivals={} if bench.cuda else rivals)


def is_sample_of(points: Any, picks: Any, count: int) -> bool:
    """Each of the first picks must be the farthest, whatever the start."""
    least = squares(points, points[picks[0]])
    for pick in picks[1:64]:
        if least[pick] < least.max() * (1 - 1e-5):
            return False
        least = np.minimum(least, squares(points, points[pick]))
    return len(np.unique(picks)) == count


def farthest_points(bench: Bench, workload: str, scan: Any) -> Row:
    def check(answer: Any) -> bool:
        picks = host(answer.indices) if isinstance(answer, plait.FarthestPoints) else answer
        return is_sample_of(scan, picks, PICKS)

    rivals = {
        f"fpsample h={height}": Rival(partial(neighbors.fpsample_buckets, scan, PICKS, height))
        for height in (7, 8, 9)
    }
    call = partial(plait.farthest_points, bench.array(scan), PICKS)
    return bench.row("farthest_points", workload, call, check, rivals={} if bench.cuda else rivals)


def farthest_in_clouds(bench: Bench, workload: str, clouds: int, rows: int, picks: int) -> Row:
    points = np.random.default_rng(0).random((clouds * rows, 3), np.float32)

    def check(answer: Any) -> bool:
        return is_sample_of(points[-rows:], host(answer.indices)[-picks:] % rows, picks)

    bounds = np.arange(clouds + 1) * rows
    call = partial(plait.farthest_points, bench.array(points), picks, batch_dims=bounds)
    return bench.row("farthest_points", workload, call, check)


def kmeans(bench: Bench, workload: str, count: int, dims: int, k: int) -> Row:
    """The whole call: ITERATIONS iterations, and the search that labels the last centres' rows."""
    points = np.random.default_rng(0).random((count, dims), np.float32)
    init = points[:k].copy()
    cluster = partial(plait.kmeans, bench.array(points), k, init=init)
    unmoved = cluster(iterations=ITERATIONS - 2).inertia

    def check(answer: Any) -> bool:
        """The labels must be the nearest centres, and the last iterations must have helped."""
        centres, labels = host(answer[0]), host(answer[1])
        rows = [(squares(centres, points[row]), labels[row]) for row in range(64)]
        nearest = all(distances[label] <= distances.min() * 1.001 for distances, label in rows)
        return nearest and bool(np.square(points - centres[labels]).sum(dtype=float) < unmoved)

    rivals = {
        f"scikit-learn {name}": Rival(
            partial(neighbors.sklearn_kmeans, points, init, ITERATIONS, name)
        )
        for name in ("lloyd", "elkan")
    }
    call = partial(cluster, iterations=ITERATIONS)
    return bench.row("kmeans", workload, call, check, rivals={} if bench.cuda else rivals)


def run(bench: Bench) -> Iterator[Row]:
    if bench.only.search(name := "normal-1000-100k-384-10"):
        yield cosine(bench, name)
    yield from embeddings(bench)
    for name, row_of in (f"kitti-r{RADIUS}", radius_graph), (f"kitti-{PICKS}", farthest_points):
        if bench.only.search(name) and DATA.is_dir():
            scan = plait.io.read_points(DATA / "clouds" / "kitti.bin").points
            yield row_of(bench, name, np.ascontiguousarray(scan))
    if bench.only.search(name := "uniform-32x8192-2048"):
        yield farthest_in_clouds(bench, name, 32, 8192, 2048)
    count, size = (1_000_000, "1M") if bench.cuda else (100_000, "100k")
    for dims, k in (64, 1024), (16, 64):
        if bench.only.search(name := f"uniform-{size}-{dims}-{k}"):
            yield kmeans(bench, name, count, dims, k)
