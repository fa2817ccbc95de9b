import numpy as np
import pytest
from search_reference import every_pair, nearest

import plait


def lloyd(points, centers, iterations):
    def assign():
        return (part[:, 0] for part in nearest(every_pair(points, centers, "sqeuclidean"), 1))

    centers = centers.copy()
    distances, labels = assign()
    for _ in range(iterations):
        members = labels.copy()
        order = [r for r in np.argsort(-distances, kind="stable") if 0 < distances[r] < np.inf]
        for center, row in zip(np.setdiff1d(range(len(centers)), labels), order, strict=False):
            members[row] = center
        for center in np.unique(members[members >= 0]):
            rows = points[members == center].astype(float)
            centers[center] = rows.cumsum(0)[-1] / len(rows)
        before, (distances, labels) = labels, assign()
        if (labels == before).all():
            break
    runs = np.split(np.where(labels >= 0, distances, 0).astype(float), range(256, len(points), 256))
    return centers, labels, np.cumsum([run.cumsum()[-1] for run in runs])[-1]


def blobs(count, dims, clusters, dtype=np.float32):
    random = np.random.default_rng(0)
    means = random.normal(size=(clusters, dims)) * 30
    return (means[np.arange(count) % clusters] + random.normal(size=(count, dims))).astype(dtype)


@pytest.mark.parametrize(("dtype", "dims", "k"), [("f", 2, 9), ("d", 3, 6), ("f", 40, 130)])
@pytest.mark.parametrize("iterations", [0, 1, 100])
def test_the_clustering_is_the_reference(on, dtype, dims, k, iterations):
    points = np.round(blobs(400, dims, 4, dtype) * 8)  # whose sums are exact in any order
    init = points[:k].copy()
    init[2], init[4] = init[0], 1e6  # two centres start empty
    points[300, 0], points[301, 1] = np.nan, np.inf
    found = plait.kmeans(on(points), k, init=on(init), iterations=iterations)
    centers, labels, inertia = lloyd(points, init, iterations)
    np.testing.assert_array_equal(on.host(found.centers), centers, strict=True)
    np.testing.assert_array_equal(on.host(found.labels), labels, strict=True)
    assert found.inertia == inertia


def test_scikit_learn_agrees():
    cluster = pytest.importorskip("sklearn.cluster")
    points = np.random.default_rng(0).random((2000, 5))
    init = np.r_[points[:11], [[9] * 5]]
    theirs = cluster.KMeans(12, init=init, n_init=1, tol=0).fit(points)
    centers, labels, inertia = plait.kmeans(points, 12, init=init, iterations=300)
    np.testing.assert_allclose(centers, theirs.cluster_centers_)
    assert (labels == theirs.labels_).all()
    assert inertia == pytest.approx(theirs.inertia_)


def test_the_start_finds_every_blob_and_follows_the_seed(kind):
    points = blobs(1500, 8, 25)
    points[7] = np.nan
    starts = [plait.kmeans(points, 25, iterations=0, seed=seed).centers for seed in (0, 1)]
    assert (starts[0] != starts[1]).any()
    assert (kind.host(plait.kmeans(kind(points), 25, iterations=0, seed=1)[0]) == starts[1]).all()
    labels = kind.host(plait.kmeans(kind(points), 25).labels)
    assert sorted(labels[25:50]) == list(range(25))
    assert (labels[25:].reshape(-1, 25) == labels[25:50]).all()
    assert labels[7] == -1


def test_the_start_draws_rows_by_their_squared_distance(on):
    """The first centre is nearly always a 0. Each of three trials is then a 1 or a 2 as 1 to 4."""
    points = np.zeros((5000, 1), np.float32)
    points[[70, 4321], 0] = 1, -2
    seconds = [plait.kmeans(on(points), 2, iterations=0, seed=seed)[0] for seed in range(60)]
    seconds = [on.host(centers)[1, 0] for centers in seconds]
    assert set(seconds) <= {1, -2}
    assert seconds.count(-2) >= 57


def test_fewer_distinct_rows_than_centres(on):
    centers, labels, inertia = plait.kmeans(on([[1.0], [1], [5], [5]]), 3)
    assert on.host(centers)[on.host(labels), 0].tolist() == [1, 1, 5, 5]
    assert inertia == 0


def test_a_gpu_clusters_host_points(cuda):
    points = np.round(blobs(3000, 8, 5))
    for ours, theirs in zip(
        plait.kmeans(points, 9, device="cuda"), plait.kmeans(points, 9), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"k": 0}, ValueError, "k must be from 1"),
        ({"k": 5}, ValueError, "a finite row for each of the 5 centres, got 4"),
        ({"iterations": -1}, ValueError, "iterations must not be negative"),
        ({"init": np.ones((3, 2))}, ValueError, "a row for each of the 2 centres, got 3"),
        ({"init": np.ones((2, 3))}, ValueError, "init must have the 2 dimensions"),
        ({"init": np.ones((2, 2), "f")}, TypeError, "init must be float64"),
        ({"init": np.full((2, 2), np.nan)}, ValueError, "init must be finite"),
    ],
)
def test_bad_input(on, changes, error, words):
    with pytest.raises(error, match=f"^kmeans: .*{words}"):
        plait.kmeans(on(np.ones((4, 2))), **{"k": 2, **changes})
