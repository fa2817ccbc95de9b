import numpy as np
import pytest
from search_reference import assert_same, awkward, squares

import plait


def sampled(points, count, start=0):
    least = np.where(np.isfinite(points).all(1), np.inf, -1).astype(points.dtype)
    indices, distances = np.full(count, -1), np.full(count, np.inf, points.dtype)
    for pick in range(min(count, (least > 0).sum())):
        row = start if pick == 0 and least[start] > 0 else least.argmax()
        indices[pick], distances[pick] = row, least[row]
        least = np.fmin(least, squares(points[row, None], points)[0])
        least[row] = -1
    return indices, distances


@pytest.mark.parametrize(
    ("rows", "dims", "dtype", "count"),
    [(70, 2, "d", 80), (300, 11, "f", 300), (3000, 3, "f", 500), (2100, 1, "f", 2200)],
)
def test_the_picks_are_the_reference(on, rows, dims, dtype, count):
    points = awkward(rows, dims, dtype)
    wanted = sampled(points, count, 9)
    assert_same(on, plait.farthest_points(on(points), count, start=9), wanted)
    assert_same(on, plait.farthest_points(on(points), 20, start=9), [part[:20] for part in wanted])


def test_each_cloud_has_its_count_and_start(on):
    points = awkward(2600, 3, np.float32)
    bounds, counts, starts = [0, 50, 50, 2500, 2590, 2600], [9, 2, 400, 0, 12], [5, 0, 700, 1, 3]
    parts = [
        sampled(points[begin:end], count, start)
        for begin, end, count, start in zip(bounds, bounds[1:], counts, starts, strict=False)
    ]
    indices = [np.where(i < 0, -1, i + begin) for (i, _), begin in zip(parts, bounds, strict=False)]
    found = plait.farthest_points(on(points), on(counts), start=starts, batch_dims=on(bounds))
    assert_same(on, found, [np.concatenate(indices), np.concatenate([d for _, d in parts])])


@pytest.mark.parametrize("own_counts", [False, True])
@pytest.mark.parametrize("own_starts", [False, True])
def test_more_clouds_than_a_gpu_has_multiprocessors(on, own_counts, own_starts):
    random = np.random.default_rng(0)
    sizes = random.choice([0, 2, 9, 40], 300)
    sizes[[7, 100, 200]] = 8192, 8193, 600
    bounds = np.r_[0, sizes.cumsum()]
    points = awkward(bounds[-1], 3, "f")
    counts = random.integers(5, size=300) if own_counts else np.full(300, 3)
    starts = random.integers(np.maximum(sizes, 1)) if own_starts else np.full(300, 1)
    parts = map(sampled, np.split(points, bounds[1:-1]), counts, starts)
    indices, distances = map(np.concatenate, zip(*parts, strict=True))
    indices = np.where(indices < 0, -1, indices + np.repeat(bounds[:-1], counts))
    found = plait.farthest_points(
        on(points),
        counts if own_counts else 3,
        start=starts if own_starts else 1,
        batch_dims=on(bounds),
    )
    assert_same(on, found, (indices, distances))


@pytest.mark.parametrize(("dims", "dtype"), [(3, "f"), (2, "d"), (5, "f")])
@pytest.mark.parametrize("small_clouds", [0, 30, 300])
def test_a_large_cloud_among_small_ones(on, dims, dtype, small_clouds):
    """On a GPU the large one gets a team, in one launch with the others or in its own."""
    rows = 40_000 if dtype == "f" else 9000
    points = awkward(rows + small_clouds, dims, dtype)
    points[rows:] = 1
    bounds = [0, *range(rows, len(points) + 1)]
    found = plait.farthest_points(on(points), [12] + [1] * small_clouds, batch_dims=bounds)
    assert_same(on, [part[:12] for part in found], sampled(points[:rows], 12))
    assert on.host(found.indices)[12:].tolist() == bounds[1:-1]


@pytest.mark.parametrize(("dims", "dtype"), [(3, "f"), (2, "d"), (4, "f"), (43, "f"), (19, "d")])
def test_a_gpu_samples_clouds_that_its_registers_cannot_hold(cuda, dims, dtype):
    torch = pytest.importorskip("torch")
    bounds = np.cumsum([0, 70_000, 25_000] + [9000] * (140 if dims < 4 else 3))
    points = awkward(bounds[-1], dims, dtype)
    found = plait.farthest_points(torch.from_numpy(points).cuda(), 9, batch_dims=bounds)
    for part, wanted in zip(
        found, plait.farthest_points(points, 9, batch_dims=bounds), strict=True
    ):
        np.testing.assert_array_equal(part.cpu().numpy(), wanted)


def test_distances_that_overflow_tie(on):
    points = on([[0], [3e19], [-3e19], [1]], np.float32)
    assert on.host(plait.farthest_points(points, 4).indices).tolist() == [0, 1, 2, 3]


def test_narrow_and_strided_points(kind):
    points = awkward(60, 3, np.float16)
    found = plait.farthest_points(kind(points)[:, :2], 9)
    wanted = sampled(points[:, :2].astype(np.float32), 9)
    assert [kind.host(part).tolist() for part in found] == [part.tolist() for part in wanted]


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"count": -1}, ValueError, "count must not be negative"),
        ({"count": 1.5}, TypeError, "count must be an integer"),
        (
            {"count": [1, 2]},
            ValueError,
            "count must be one number, or one for each of the 1 clouds",
        ),
        ({"count": 2**50}, MemoryError, "not fit"),
        ({"count": 2**62, "batch_dims": [0, 1, 4]}, MemoryError, "not fit"),
        ({"start": 1, "batch_dims": [0, 3, 4]}, ValueError, "got 1 for the 1 rows of cloud 1"),
        ({"start": -1}, ValueError, "start must be a row"),
        ({"batch_dims": [0, 3]}, ValueError, "batch_dims must end at"),
    ],
)
def test_bad_input(on, changes, error, words):
    with pytest.raises(error, match=f"^farthest_points: .*{words}"):
        plait.farthest_points(on(np.ones((4, 2))), **{"count": 2, **changes})
