"""Unusual inputs of the searches, k-means and the pools, each beside its nearest ordinary one.

As in `cliffs`, a row's rival is that ordinary input's time, scaled to the same work.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import plait
from bench.harness import Bench, Row
from bench.subjects.cliffs import Case, Host, compared, host
from plait import _core


def uniform(count: int, dims: int) -> Host:
    return np.random.default_rng(dims).random((count, dims), np.float32)


def squares(rows: Host, point: Host) -> Host:
    return np.asarray(np.square(rows.astype(np.float64) - point).sum(1))


def boundaries(sizes: Sequence[int]) -> Host:
    return np.cumsum([0, *sizes])


def skewed(count: int, small_clouds: int) -> list[int]:
    return [10] * small_clouds + [count - 10 * small_clouds]


def batch_options(bench: Bench, sizes: Sequence[int]) -> dict[str, Any]:
    bounds = None if len(sizes) == 1 else bench.array(boundaries(sizes))
    return {"query_batch_dims": bounds, "reference_batch_dims": bounds}


def batch_rows(bench: Bench, count: int) -> Iterator[Row]:
    """The checks read the last query, which lies in the last cloud."""

    def nearest(name: str, points: Host, sizes: Sequence[int], work: float) -> Case:
        rows = bench.array(points)
        wanted = np.sort(squares(points[-sizes[-1] :], points[-1]))[:8]
        call = partial(plait.knn, rows, rows, 8, **batch_options(bench, sizes))
        return Case(name, work, call, lambda found: np.allclose(host(found[0][-1]), wanted))

    def graph(name: str, points: Host, sizes: Sequence[int], work: float) -> Case:
        rows = bench.array(points)
        wanted = np.sort(squares(points[-sizes[-1] :], points[-1]))[:3]
        radius = float(np.sqrt(wanted[1:].mean()))
        call = partial(plait.radius_graph, rows, rows, radius, **batch_options(bench, sizes))
        return Case(name, work, call, lambda found: np.allclose(host(found[2][-2:]), wanted[:2]))

    cube = uniform(count // 2, 3)
    batches = {"one cloud": [len(cube)], "skewed": skewed(len(cube), count // 100)}
    yield from compared(bench, "knn, 3-D", (nearest(n, cube, s, 1) for n, s in batches.items()))
    wide = uniform(count // 5, 64)
    batches = {
        "one cloud": [len(wide)],
        "two clouds": [len(wide) // 2] * 2,
        "skewed": skewed(len(wide), count // 1000),
    }
    for operation, case in ("knn, 64-D", nearest), ("radius_graph, 64-D", graph):
        cases = (case(n, wide, s, sum(size**2 for size in s)) for n, s in batches.items())
        yield from compared(bench, operation, cases)


def index_rows(bench: Bench, count: int) -> Iterator[Row]:
    def case(name: str, index: Any, points: Host, queries: int, k: int, share: float = 1) -> Case:
        """Beyond k = 100, the work is taken to follow the size of the result."""
        allowed = np.random.default_rng(0).random(len(points)) < share
        wanted = np.sort(squares(points[allowed], points[0]))[:k]
        mask = None if share == 1 else bench.array(allowed)
        call = partial(index.query, bench.array(points[:queries]), k, allowed=mask)
        return Case(name, max(k, 100), call, lambda found: np.allclose(host(found[0][0]), wanted))

    for dims, queries in (3, 1000), (128, 100):
        points = uniform(count, dims)
        index = plait.KnnIndex(bench.array(points))
        cases = (case(f"k {k}", index, points, queries, k) for k in (100, 1000, 10_000))
        yield from compared(bench, f"query, {dims}-D", cases)
        shares = {"half allowed": 0.5, "0.1% allowed": 0.001}
        cases = (case(n, index, points, 20 * queries, 8, share) for n, share in shares.items())
        yield from compared(bench, f"query, {dims}-D", cases)
    grown = plait.KnnIndex(bench.array(points[: count // 2]))
    for part in np.split(points[count // 2 :], 50):
        grown.add(bench.array(part))
    indexes = {"built at once": index, "50 adds": grown}
    yield from compared(bench, "one query", (case(n, i, points, 1, 10) for n, i in indexes.items()))


def metric_rows(bench: Bench, count: int) -> Iterator[Row]:
    """Many queries among 64 references, which have unit length so that all metrics agree."""
    queries, references = uniform(count, 16) - 0.5, uniform(64, 16)[::-1] - 0.25
    references /= np.linalg.norm(references, axis=1, keepdims=True)
    wanted = np.argsort(-references @ queries[-1])[:4]

    def case(metric: Any) -> Case:
        call = partial(plait.knn, bench.array(queries), bench.array(references), 4, metric=metric)
        return Case(metric, 1, call, lambda found: np.array_equal(host(found[1][-1]), wanted))

    yield from compared(bench, "knn in 64", map(case, ("sqeuclidean", "cosine", "inner_product")))


def graph_rows(bench: Bench, count: int) -> Iterator[Row]:
    """The work is the graph's entries."""

    def case(name: str, index: Any, points: Host, queries: int, length: int, each: bool) -> Case:
        wanted = np.sort(squares(points, points[0]))
        radius: Any = float(np.sqrt(wanted[length - 1 : length + 1].mean()) * (1 + 1e-6))
        radius = bench.array(np.full(queries, radius)) if each else radius
        call = partial(index.radius_graph, bench.array(points[:queries]), radius)

        def check(found: Any) -> bool:
            return bool(np.allclose(host(found.distances[:length]), wanted[:length], rtol=1e-4))

        return Case(name, len(call().indices), call, check)

    points = uniform(count, 3)
    index = plait.KnnIndex(bench.array(points))
    shapes = {
        "rows of 32": (count, 32, False),
        "own radii": (count, 32, True),
        "long rows": (count // 500, 10_000, False),
        "whole rows": (16, count, False),
    }
    yield from compared(
        bench, "radius_graph", (case(n, index, points, *s) for n, s in shapes.items())
    )


def sampling_rows(bench: Bench, count: int) -> Iterator[Row]:
    """The work is the values that each pick reads."""

    def case(name: str, dims: int, sizes: Sequence[int]) -> Case:
        points, picks = uniform(sum(sizes), dims), [min(size // 5, 256) for size in sizes]
        bounds = None if len(sizes) == 1 else boundaries(sizes)

        def check(found: Any) -> bool:
            rows, own = host(found.indices[-picks[-1] :]), points[-sizes[-1] :]
            least = np.min([squares(own, points[row]) for row in rows[:3]], axis=0)
            return bool(np.isclose(squares(points[rows[:3]], points[rows[3]]).min(), least.max()))

        call = partial(plait.farthest_points, bench.array(points), picks, batch_dims=bounds)
        return Case(name, points.size, call, check)

    shapes = {
        "one cloud": (3, [count]),
        "skewed": (3, skewed(count, 500)),
        "6-D": (6, [count // 2]),
        "64-D": (64, [count // 10]),
    }
    yield from compared(bench, "farthest_points", (case(n, *s) for n, s in shapes.items()))


def kmeans_rows(bench: Bench, count: int) -> Iterator[Row]:
    points = uniform(count, 64)
    rows = bench.array(points)

    def check(found: Any) -> bool:
        distances = squares(host(found.centers), points[-1])
        return bool(np.isclose(distances[int(found.labels[-1])], distances.min()))

    starts = {
        "1,024 centres": (1024, points[:1024]),
        "2 centres": (2, points[:2]),
        "empty centres": (1024, np.tile(points[:512], (2, 1))),
        "own start": (1024, None),
    }
    cases = (
        Case(name, 1, partial(plait.kmeans, rows, k, init=init, iterations=10), check)
        for name, (k, init) in starts.items()
    )
    yield from compared(bench, "kmeans", cases)


def pool_rows(bench: Bench, count: int) -> Iterator[Row]:
    ones = bench.array(np.ones((count, 64), np.float32))

    def gradient(name: str, sources: int) -> Case:
        hits = np.random.default_rng(0).integers(sources, size=(1, count), dtype=np.int32)
        settings: dict[str, Any] = {
            "num_sources": sources,
            "reduce": "sum",
            "argmax": None,
            "weights": None,
        }
        call = partial(_core.sparse_pool_grad, ones, bench.array(hits), **settings)
        wanted = np.bincount(hits[0], minlength=sources)
        return Case(name, 1, call, lambda sums: np.array_equal(host(sums[:, -1]), wanted))

    sources = {"many sources": count // 10, "300 sources": 300, "one source": 1}
    yield from compared(bench, "pool gradient", (gradient(*item) for item in sources.items()))

    def segments(name: str, sizes: Sequence[int]) -> Case:
        settings: dict[str, Any] = {
            "reduce": "sum",
            "order": None,
            "keep_argmax": False,
            "validate": False,
        }
        call = partial(_core.segment_reduce, ones, bench.array(boundaries(sizes)), **settings)
        return Case(
            name, count + len(sizes), call, lambda sums: np.array_equal(host(sums[0][:, -1]), sizes)
        )

    sizes = {
        "fives": [5] * (count // 5),
        "one segment": [count],
        "1s and 1,000s": [1] * (count // 2) + [1000] * (count // 2000),
    }
    yield from compared(bench, "segment sum", (segments(*item) for item in sizes.items()))


def run(bench: Bench) -> Iterator[Row]:
    parts = {
        "batches": batch_rows,
        "indexes": index_rows,
        "metrics": metric_rows,
        "graphs": graph_rows,
        "sampling": sampling_rows,
        "kmeans": kmeans_rows,
        "pools": pool_rows,
    }
    for name in filter(bench.only.search, parts):
        yield from parts[name](bench, 1_000_000 if bench.cuda else 100_000)
