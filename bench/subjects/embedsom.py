"""The whole EmbedSOM, search included, and SOM training, on uniform and on harder data."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import plait
from bench.harness import Bench, Rival, Row
from bench.rivals.neighbors import flashlib_kmeans
from bench.workloads import DATA

# The map's side, the dimensions, and k.
SHAPES = (16, 4, 7), (16, 16, 15), (32, 32, 31), (32, 64, 63)


def definition(point: NDArray[Any], landmarks: NDArray[Any], layout: NDArray[Any], k: int) -> Any:
    """One point's position in float64, with the default boost and adjust."""
    squares, nearest = (part[0] for part in plait.knn(point[None], landmarks, k + 1))
    roots = np.sqrt(squares).astype(np.float64)
    weights = 1 / np.arange(1, k + 2)
    deviations = np.average(roots, weights=weights) - roots
    scores = np.exp(deviations / np.sqrt(np.average(deviations**2, weights=weights)) / np.e)
    scores = (scores * -np.expm1(10 * (roots / roots[k] - 1)))[:k]
    marks, places = (array[nearest[:k]].astype(np.float64) for array in (landmarks, layout))
    i, j = np.nonzero(np.triu((marks[:, None] != marks).any(axis=2)))
    u, h = marks[j] - marks[i], places[j] - places[i]
    t = ((point - marks[i]) * u).sum(axis=1) / (u * u).sum(axis=1)
    gaps = (h * h).sum(axis=1)
    weighted = h.T * scores[i] * scores[j] * np.exp(-((t - 0.5) ** 2)) / (1 + gaps) / gaps
    matrix = weighted @ h + 1e-5 * scores.sum() * np.eye(h.shape[1])
    target = weighted @ (t * gaps + (h * places[i]).sum(axis=1)) + 1e-5 * scores @ places
    return np.linalg.solve(matrix, target)


def random(bench: Bench, shape: tuple[int, int], seed: int, normal: bool = False) -> Any:
    if bench.cuda:
        bench.torch.manual_seed(seed)
        return (bench.torch.randn if normal else bench.torch.rand)(shape, device="cuda")
    generator = np.random.default_rng(seed)
    return (generator.standard_normal if normal else generator.random)(shape, dtype=np.float32)


def make(bench: Bench, data: str, count: int, side: int, dims: int) -> tuple[Any, Any, Any]:
    """Uniform and shifted landmarks are random, as in the published runs. Others are trained."""
    picks = np.random.default_rng(0).integers(1 << 30, size=count)
    if data == "cytometry":  # its events, drawn with replacement
        events = np.arcsinh(plait.io.read_table(DATA / "cytometry" / "100715.fcs").values / 150)
        points = bench.array(events)[bench.array(picks % len(events))]
    elif data == "clustered":
        points = random(bench, (20, dims), 1)[bench.array(picks % 20)]
        points += 0.01 * random(bench, (count, dims), 2, normal=True)
    else:
        shift = 1e4 if data == "shifted" else 0
        points = random(bench, (count, dims), 1) + shift
        layout = plait.train_som(points[: side * side], (side, side), epochs=0).layout
        return points, random(bench, (side * side, dims), 2) + shift, layout
    return points, *plait.train_som(points, (side, side))


def rows_for(bench: Bench, data: str, side: int, dims: int, k: int) -> Iterator[Row]:
    def host(array: Any) -> Any:
        return array.cpu().numpy() if bench.cuda else array

    count = 1_000_000 if bench.cuda else 100_000
    points, landmarks, layout = make(bench, data, count, side, dims)
    sample = slice(None, None, count // 20)
    expected = [definition(p, host(landmarks), host(layout), k) for p in host(points[sample])]
    shape = f"{side * side},{dims},{k}"
    yield bench.row(
        f"embedsom, {data}",
        shape,
        partial(plait.embedsom, points, landmarks, layout, k=k, validate=False),
        lambda positions: np.allclose(host(positions[sample]), expected, rtol=0, atol=5e-4),
    )
    if data != "uniform":
        return

    search = partial(plait.knn, points, landmarks, k + 1, index_dtype=np.int32)
    yield Row("  its search alone", shape, *bench.time(search))
    winners = plait.knn(points, landmarks, 1).indices[:, 0]
    fullest = int(np.bincount(host(winners)).argmax())
    mean = host(points[winners == fullest]).mean(axis=0, dtype=np.float64)
    # At a radius of 0, an epoch is an iteration of k-means. FlashLib gets a few labels wrong.
    kmeans = Rival(
        partial(flashlib_kmeans, points, landmarks),
        lambda centres: np.allclose(host(centres[fullest]), mean, rtol=0, atol=5e-3),
    )
    yield bench.row(
        "train_som, one epoch",
        shape,
        partial(plait.train_som, points, (side, side), radii=[0], init=landmarks, validate=False),
        lambda som: np.allclose(host(som.landmarks[fullest]), mean, rtol=0, atol=1e-6),
        rivals={"FlashLib": kmeans} if bench.cuda else None,
    )


def run(bench: Bench) -> Iterator[Row]:
    for side, dims, k in SHAPES:
        real = ["cytometry"] if dims == 16 and DATA.is_dir() else []
        for data in ("uniform", "shifted", "clustered", *real):
            if bench.only.search(f"{data} {side * side},{dims},{k}"):
                yield from rows_for(bench, data, side, dims, k)
