"""The cosine, inner products, radius graphs, farthest points and k-means, beside FAISS, SciPy,
fpsample and scikit-learn.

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
from bench.workloads import DATA

RADIUS, PICKS, ITERATIONS = 0.5, 16_384, 10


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


def token_vectors() -> Any:
    """distilgpt2's 50,257 token vectors, which are downloaded from Hugging Face once."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download("distilbert/distilgpt2", "model.safetensors"), "np") as weights:
        return weights.get_tensor("transformer.wte.weight")


def products(bench: Bench, workload: str, queries: Any, references: Any) -> Iterator[Row]:
    scores = queries[:16] @ references.T
    largest = -np.sort(-scores)[:, :10]

    def check(answer: Any) -> bool:
        return np.allclose(np.take_along_axis(scores, host(answer[1])[:16], 1), largest, atol=1e-3)

    queries, references = bench.array(queries), bench.array(references)
    name, rival = "FAISS", neighbors.faiss_products
    if bench.cuda:
        name, rival = "PyTorch", neighbors.matmul_and_topk
    rivals = {name: Rival(partial(rival, queries, references, 10))}
    search = partial(plait.KnnIndex(references, metric="inner_product").query, queries, 10)
    yield bench.row("inner_product, KnnIndex", workload, search, check, rivals=rivals)
    search = partial(plait.knn, queries, references, 10, metric="inner_product")
    yield bench.row("inner_product", workload, search, check)


def product_rows(bench: Bench) -> Iterator[Row]:
    random = np.random.default_rng(0)
    shapes = [(1000, 100_000, 384), (1000, 50_257, 768)]
    if bench.cuda:
        shapes += [(count, 1_000_000, 768) for count in (1, 32, 10_000)]
    for count, rows, dims in shapes:
        if bench.only.search(name := f"products-{count}-{rows}-{dims}-10"):
            drawn = (random.standard_normal((n, dims), np.float32) for n in (count, rows))
            yield from products(bench, name, *drawn)
    if bench.only.search(name := "products-distilgpt2-1000-10"):
        try:
            tokens = token_vectors()
        except (ImportError, OSError) as error:
            print(f"{name}: skipped, since {error}", file=sys.stderr)
        else:
            yield from products(bench, name, tokens[:50_000:50].copy(), tokens)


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


def farthest_points(bench: Bench, workload: str, scan: Any) -> Row:
    def check(answer: Any) -> bool:
        """Each of the first picks must be the farthest, whatever the start."""
        picks = host(answer.indices) if isinstance(answer, plait.FarthestPoints) else answer
        least = squares(scan, scan[picks[0]])
        for pick in picks[1:64]:
            if least[pick] < least.max() * (1 - 1e-5):
                return False
            least = np.minimum(least, squares(scan, scan[pick]))
        return len(np.unique(picks)) == PICKS

    rivals = {
        f"fpsample h={height}": Rival(partial(neighbors.fpsample_buckets, scan, PICKS, height))
        for height in (7, 8, 9)
    }
    call = partial(plait.farthest_points, bench.array(scan), PICKS)
    return bench.row("farthest_points", workload, call, check, rivals={} if bench.cuda else rivals)


def kmeans(bench: Bench, workload: str, dims: int, k: int) -> Row:
    points = np.random.default_rng(0).random((100_000, dims), np.float32)
    init = points[:k].copy()
    unmoved = plait.kmeans(points, k, init=init, iterations=ITERATIONS - 2).inertia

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
    call = partial(plait.kmeans, bench.array(points), k, init=init, iterations=ITERATIONS)
    return bench.row("kmeans", workload, call, check, rivals={} if bench.cuda else rivals)


def run(bench: Bench) -> Iterator[Row]:
    if bench.only.search(name := "normal-1000-100k-384-10"):
        yield cosine(bench, name)
    yield from product_rows(bench)
    for name, row_of in (f"kitti-r{RADIUS}", radius_graph), (f"kitti-{PICKS}", farthest_points):
        if bench.only.search(name) and DATA.is_dir():
            scan = plait.io.read_points(DATA / "clouds" / "kitti.bin").points
            yield row_of(bench, name, np.ascontiguousarray(scan))
    for dims, k in (64, 1024), (16, 64):
        if bench.only.search(name := f"uniform-100k-{dims}-{k}"):
            yield kmeans(bench, name, dims, k)
