from pathlib import Path

import numpy as np
import pytest

import plait

GOLDEN = dict(np.load(Path(__file__).parents[1] / "data" / "embedsom_golden.npz"))
POINTS, LANDMARKS, LAYOUT = (GOLDEN[name] for name in ("points", "landmarks_2d", "layout_2d"))


def assert_near(got, wanted, tolerance):
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("space", ["2d", "3d"])
def test_the_r_packages_embeddings(on, space, dtype):
    arrays = [on(GOLDEN[n], dtype) for n in ("points", f"landmarks_{space}", f"layout_{space}")]
    for case, (k, boost, adjust) in enumerate(GOLDEN["params"]):
        got = on.host(plait.embedsom(*arrays, k=int(k), boost=boost, adjust=adjust))
        assert got.dtype == dtype
        tolerance = 2e-2 if (space, case) == ("3d", 2) else 2e-4
        assert_near(got, GOLDEN[f"embedding_{space}"][case], tolerance)


def test_the_defaults_and_duplicates_on_every_kind_of_array(kind):
    arrays = [kind(GOLDEN[f"dup_{name}"]) for name in ("points", "landmarks", "layout")]
    assert_near(kind.host(plait.embedsom(*arrays)), GOLDEN["dup_embedding"], 2e-4)


def test_the_r_packages_maps(kind):
    points, init = kind(POINTS), kind(GOLDEN["som_init"])
    som = plait.train_som(points, (8, 8), init=init, radii=GOLDEN["som_radii"], epochs=1)
    assert_near(kind.host(som.landmarks), LANDMARKS, 2e-6)
    np.testing.assert_array_equal(kind.host(som.layout), LAYOUT, strict=True)
    landmarks, _ = plait.train_som(points, (8, 8), init=init)
    assert_near(kind.host(landmarks), GOLDEN["som_to_zero"], 2e-6)


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (7, 1), (5, 3), (4, 4, 4), (2, 3, 9)])
def test_training_follows_the_batch_rule(on, shape):
    points = POINTS.astype(np.float64)
    layout = np.indices(shape).reshape(len(shape), -1, order="F").T
    steps = abs(layout[:, None] - layout).max(axis=2)
    landmarks = points[: len(layout)].copy()
    som = plait.train_som(on(points), shape, init=on(landmarks), epochs=3)
    for radius in np.linspace(np.quantile(steps, 0.67), 0, 3):
        winners = ((points[:, None] - landmarks) ** 2).sum(axis=2).argmin(axis=1)
        weights = np.exp(-((steps / max(radius, 1e-10)) ** 2))[:, winners]
        moved = weights.sum(axis=1) > 0
        landmarks[moved] = weights[moved] @ points / weights[moved].sum(axis=1, keepdims=True)
    assert_near(on.host(som.landmarks), landmarks, 1e-9)
    np.testing.assert_array_equal(on.host(som.layout), layout)


def test_a_seed_picks_different_finite_rows_whatever_lies_between(on):
    dirty = np.insert(POINTS, [0, 7, 7, 300], [[np.nan], [np.inf], [np.nan], [-np.inf]], axis=0)
    for epochs in (2, 0):
        clean = plait.train_som(POINTS, (5, 4), epochs=epochs, seed=3).landmarks
        got = plait.train_som(on(dirty), (5, 4), epochs=epochs, seed=3).landmarks
        assert_near(on.host(got), clean, 1e-6 * epochs)
    assert len(np.unique(clean, axis=0)) == 20
    assert (plait.knn(clean, POINTS, 1).distances == 0).all()
    assert not np.array_equal(clean, plait.train_som(POINTS, (5, 4), epochs=0, seed=4).landmarks)


def test_strided_empty_and_listed_input(on):
    wanted = on.host(plait.embedsom(on(POINTS), on(LANDMARKS), on(LAYOUT), k=64))
    columns = on(np.ascontiguousarray(POINTS.T)).T
    got = plait.embedsom(columns, on(LANDMARKS), LAYOUT.astype(int).tolist(), k=10**9)
    np.testing.assert_array_equal(on.host(got), wanted)
    assert plait.embedsom(on(POINTS[:0]), on(LANDMARKS), LAYOUT).shape == (0, 2)
    packed, strided = (plait.train_som(p, (4, 4)).landmarks for p in (on(POINTS), columns))
    np.testing.assert_array_equal(on.host(packed), on.host(strided))


def test_the_default_k_suits_a_small_map():
    arrays = POINTS, GOLDEN["landmarks_3d"][::9], GOLDEN["layout_3d"][::9]
    np.testing.assert_array_equal(plait.embedsom(*arrays), plait.embedsom(*arrays, k=5))


def test_the_cpu_may_be_named(on):
    arrays = on(POINTS), on(LANDMARKS), LAYOUT
    if on.device == "cuda":
        with pytest.raises(ValueError, match="device must be that of points"):
            plait.embedsom(*arrays, device="cpu")
    else:
        assert_near(plait.embedsom(*arrays, device="cpu"), GOLDEN["embedding_2d"][0], 2e-4)


def test_a_gpu_works_on_host_arrays(cuda):
    som = plait.train_som(POINTS, (8, 8), init=GOLDEN["som_init"], device="cuda")
    assert_near(som.landmarks, GOLDEN["som_to_zero"], 2e-6)
    positions = plait.embedsom(POINTS, LANDMARKS, som.layout, device="cuda:0")
    assert type(positions) is type(som.landmarks) is np.ndarray
    assert_near(positions, GOLDEN["embedding_2d"][0], 2e-4)


def test_a_cuda_graph_captures_the_projection(cuda):
    torch = pytest.importorskip("torch")
    points, landmarks, layout = (torch.from_numpy(a).cuda() for a in (POINTS, LANDMARKS, LAYOUT))
    given = torch.zeros_like(points)
    plait.embedsom(given, landmarks, layout)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        positions = plait.embedsom(given, landmarks, layout, validate=False)
    given.copy_(points)
    graph.replay()
    assert_near(positions.cpu().numpy(), GOLDEN["embedding_2d"][0], 2e-4)


def spoiled(array, row):
    return np.where(np.arange(len(array))[:, None] == row, np.float32("nan"), array)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"points": POINTS.astype(int)}, TypeError, "points must be float32 or float64"),
        ({"points": POINTS[0]}, ValueError, r"points must .*\[N, D\]"),
        ({"points": POINTS[:, :0]}, ValueError, "at least 1 column"),
        ({"points": POINTS[:, :5]}, ValueError, "the 5 dimensions .* got 7"),
        ({"landmarks": LANDMARKS.astype(float)}, TypeError, "landmarks must be float32"),
        ({"landmarks": LANDMARKS[:3], "layout": LAYOUT[:3]}, ValueError, "too few landmarks"),
        ({"landmarks": spoiled(LANDMARKS, 9)}, ValueError, "landmarks must be finite.*row 9"),
        ({"layout": spoiled(LAYOUT, 63)}, ValueError, "layout must be finite.*row 63"),
        ({"layout": LAYOUT[:, :1]}, ValueError, "2-D or 3-D, got 1"),
        ({"layout": LANDMARKS}, ValueError, "2-D or 3-D, got 7"),
        ({"layout": LAYOUT[1:]}, ValueError, "each of the 64 landmarks, got 63"),
        ({"k": 3}, ValueError, "k must be at least 4"),
        ({"k": 4.5}, TypeError, "k must be an integer"),
        ({"adjust": -1}, ValueError, "adjust must"),
        ({"boost": np.nan}, ValueError, "boost must be finite"),
        ({"boost": None}, TypeError, "boost must be one real number"),
        ({"device": "gpu"}, ValueError, "device must be"),
    ],
)
def test_a_bad_projection(on, change, error, words):
    given = {"points": POINTS, "landmarks": LANDMARKS, "layout": LAYOUT} | change
    with pytest.raises(error, match=f"^embedsom: .*{words}"):
        plait.embedsom(**{k: on(v) if isinstance(v, np.ndarray) else v for k, v in given.items()})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"shape": (8,)}, "2-D or 3-D"),
        ({"shape": (8, 0)}, "at least 1 on each axis"),
        ({"shape": (2**40, 2**40)}, "at most 1048576 landmarks"),
        ({"shape": (20, 20)}, "each of the 400 landmarks, got 300"),
        ({"epochs": -1}, "epochs must not be negative"),
        ({"radii": [1, -1]}, "radii must not be negative"),
        ({"init": LANDMARKS}, "each of the 100 landmarks, got 64"),
        ({"init": spoiled(LANDMARKS, 2), "shape": (8, 8)}, "init must be finite.*row 2"),
    ],
)
def test_bad_training(on, change, words):
    with pytest.raises(ValueError, match=f"^train_som: .*{words}"):
        plait.train_som(on(POINTS), **change)
