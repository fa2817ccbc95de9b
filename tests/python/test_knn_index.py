"""An index that grows, masks of references, and searches in chunks."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from search_reference import ALGORITHMS, assert_same, awkward, every_pair, nearest, within

import plait
from plait import _knn_chunks
from plait._exchange import DeviceArray

ROWS, QUERIES = awkward(400, 3, np.float32), awkward(30, 3, np.float32, 1)
METRICS = ["euclidean", "cosine", "inner_product"]
SEARCHES = [(m, a) for m in METRICS for a in ALGORITHMS if (m, a) != ("inner_product", "spatial")]


@pytest.mark.parametrize(("metric", "algorithm"), SEARCHES)
def test_a_grown_index_is_one_built_at_once(on, algorithm, metric):
    index = plait.KnnIndex(on(ROWS[:0]), metric=metric, algorithm=algorithm)
    for end in 1, 100, 101, 101, 110, 124, 126, 300, 310, 340:
        index.add(on(ROWS[len(index) : end]))
        pairs = every_pair(QUERIES, ROWS[:end], metric)
        for k in 1, 120:
            assert_same(on, index.query(on(QUERIES), k), nearest(pairs, k))
        assert_same(on, index.radius_graph(on(QUERIES), 1), within(pairs, 1))
    index_again = pickle.loads(pickle.dumps(index))
    wanted = nearest(every_pair(ROWS[:340], ROWS[:340], metric, True), 5)
    for each in index, index_again:
        assert (len(each), each.dims) == (340, 3)
        assert_same(on, [each.references], [ROWS[:340]])
        assert_same(on, each.query(each.references, 5, exclude_self=True), wanted)


@pytest.mark.parametrize("algorithm", ["auto", "insertion", "filter"])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_an_index_of_narrow_rows_is_one_of_the_widened(device, name, metric, algorithm):
    torch = pytest.importorskip("torch")
    narrow = torch.from_numpy(awkward(340, 21, np.float32)).to(device, getattr(torch, name))
    narrow[9] *= 2**-16  # subnormal in float16
    narrow[10] *= 1000  # too long for the filter's frame
    wide, allowed = narrow.float().cpu().numpy(), np.arange(340) % 3 > 0

    def check(found, wanted):
        for part, wanted_part in zip(found, wanted, strict=True):
            np.testing.assert_array_equal(part.cpu().numpy(), wanted_part, strict=True)

    index = plait.KnnIndex(narrow[:0], metric=metric, algorithm=algorithm)
    ranks, reported, missing = every_pair(wide, wide, metric)
    for end in 200, 205, 230, 300, 340:
        index.add(narrow[len(index) : end])
        pairs = ranks[:, :end], reported[:, :end], missing
        for k in 1, 5, 210:
            check(index.query(narrow, k), nearest(pairs, k))
    for radius in 0.01, 0.9, 1, 6:
        check(index.radius_graph(narrow, radius), within(pairs, radius))
    found = index.query(narrow, 7, allowed=allowed, exclude_self=True)
    check(found, nearest(every_pair(wide, wide, metric, True, allowed), 7))


def test_rows_that_are_refused_leave_the_index_as_it_was(on):
    index = plait.KnnIndex(on(ROWS))
    with pytest.raises(TypeError, match="rows must be float32 like the references, got float64"):
        index.add(on(ROWS, float))
    with pytest.raises(ValueError, match="rows must have the 3 dimensions"):
        index.add(on(ROWS[:, :2]))
    with pytest.raises(ValueError, match="must have no batch_dims"):
        plait.KnnIndex(on(ROWS), batch_dims=[0, 400]).add(on(ROWS))
    assert len(index) == 400


def test_threads_may_add_and_search_at_once(on):
    index = plait.KnnIndex(on([[0.0]]))

    def work(number):
        index.add(on(np.full((50, 1), float(number))))
        return on.host(index.query(on([[float(number)]]), 50).distances).any()

    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(work, range(1, 61)))
    assert len(index) == 3001


@pytest.mark.parametrize(("metric", "algorithm"), SEARCHES)
def test_only_allowed_references_are_neighbours(on, algorithm, metric):
    allowed = np.random.default_rng(0).random(400) < 0.3
    pairs = every_pair(ROWS, ROWS, metric, allowed=allowed)
    rows, options = on(ROWS), {"metric": metric, "algorithm": algorithm}
    index = plait.KnnIndex(rows, **options)
    assert_same(on, plait.knn(rows, rows, 130, allowed=on(allowed), **options), nearest(pairs, 130))
    assert_same(on, index.query(rows, 1, allowed=allowed.tolist()), nearest(pairs, 1))
    assert_same(on, index.radius_graph(rows, 0.5, allowed=allowed), within(pairs, 0.5))


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_a_long_list_of_allowed_references(on, metric, dtype):
    points, allowed = awkward(4000, 3, dtype), np.arange(4000) % 9 > 0
    pairs = every_pair(points[:7], points, metric, allowed=allowed)
    for algorithm in ["insertion", "filter"] + ["spatial"] * (metric == "euclidean"):
        index = plait.KnnIndex(on(points), metric=metric, algorithm=algorithm)
        for k in 513, 3000, 3900:
            assert_same(on, index.query(on(points[:7]), k, allowed=allowed), nearest(pairs, k))


def test_a_wrong_mask_is_refused(kind):
    rows = kind(ROWS)
    with pytest.raises(ValueError, match="one value for each of the 400 references, got shape"):
        plait.knn(rows, rows, 1, allowed=kind([True] * 399))
    with pytest.raises(TypeError, match="allowed must be boolean"):
        plait.knn(rows, rows, 1, allowed=kind([1] * 400))


@pytest.fixture(params=["stand-in", "cuda"])
def small_gpu(request, monkeypatch):
    """A GPU that holds 150 rows at once. Where there is none, the CPU stands in for it."""
    upload = lambda array, _: np.array(array)  # noqa: E731
    if request.param == "cuda":
        request.getfixturevalue("cuda")
        upload = DeviceArray.of

    def send(array, device):
        if len(array) > 150:
            raise MemoryError
        return upload(array, device)

    monkeypatch.setattr(DeviceArray, "of", send)
    monkeypatch.setattr(_knn_chunks, "_CHUNK_VALUES", 9000)
    monkeypatch.setattr(_knn_chunks, "_FEWEST_REFERENCES", 10)
    return "cuda"


CLOUDS = dict.fromkeys(["query_batch_dims", "reference_batch_dims"], (0, 30, 30, 260, 400))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    "options", [{}, {"exclude_self": True, **CLOUDS}, {"allowed": np.arange(400) % 3 > 0}]
)
def test_data_larger_than_the_gpu_gives_the_same_bits(small_gpu, metric, options):
    found = plait.knn(ROWS, ROWS, 40, metric=metric, device=small_gpu, **options)
    wanted = nearest(every_pair(ROWS, ROWS, metric, **options), 40)
    for part, wanted_part in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(part, wanted_part, strict=True)


def test_an_index_on_a_gpu_serves_numpy(small_gpu):
    index = plait.KnnIndex(ROWS[:90], metric="euclidean", device=small_gpu)
    index.add(ROWS[90:100])
    pairs = every_pair(QUERIES, ROWS[:100], "euclidean")
    found = *index.radius_graph(QUERIES, 1), *pickle.loads(pickle.dumps(index)).query(QUERIES, 3)
    for part, wanted in zip(found, (*within(pairs, 1), *nearest(pairs, 3)), strict=True):
        assert type(part) is np.ndarray
        np.testing.assert_array_equal(part, wanted, strict=True)


def test_scikit_learn_and_dask_reach_the_gpu(small_gpu):
    pytest.importorskip("sklearn")
    da = pytest.importorskip("dask.array")
    import plait.dask
    from plait.sklearn import NearestNeighbors

    rows = np.random.default_rng(0).random((200, 4))
    wanted = plait.knn(rows[:100], rows[:100], 5, exclude_self=True).indices
    assert (NearestNeighbors(device=small_gpu).fit(rows[:100]).kneighbors()[1] == wanted).all()
    chunked = da.from_array(rows[:100], (60, 4))
    found = plait.dask.knn(chunked, chunked, 5, exclude_self=True, device=small_gpu)
    assert (found.indices.compute() == wanted).all()
    with pytest.raises(MemoryError):
        NearestNeighbors(device=small_gpu).fit(rows)


def test_out_takes_memory_maps(tmp_path):
    out = [np.memmap(tmp_path / code, code, "w+", shape=(30, 4)) for code in "fi"]
    found = plait.knn(QUERIES, ROWS, 4, out=out)
    wanted = nearest(every_pair(QUERIES, ROWS, "sqeuclidean"), 4)
    for part, given, code, wanted_part in zip(found, out, "fi", wanted, strict=True):
        assert part is given
        given.flush()
        assert (np.fromfile(tmp_path / code, code).reshape(30, 4) == wanted_part).all()


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"out": np.zeros((30, 3), "f")}, TypeError, "out must be a pair"),
        ({"out": [np.zeros((30, 3)), np.zeros((30, 3), int)]}, TypeError, "must be float32"),
        ({"out": [np.zeros((30, 3), "f"), np.zeros((29, 3), int)]}, ValueError, "must have shape"),
        ({"out": [QUERIES, np.zeros((30, 3), int)]}, ValueError, "must not share memory"),
        ({"exclude_self": True}, ValueError, "as many queries as references"),
        ({"allowed": [True]}, ValueError, "one value for each of the 400"),
        (CLOUDS, ValueError, "query_batch_dims must be integers that rise from 0 to 30"),
        ({"device": "tpu"}, ValueError, "device must be"),
    ],
)
def test_a_refused_search_leaves_out_alone(changes, error, words):
    out = [np.zeros((30, 3), "f"), np.zeros((30, 3), int)]
    with pytest.raises(error, match=f"^knn: .*{words}"):
        plait.knn(QUERIES, ROWS, 3, **{"out": out, **changes})
    assert not any(part.any() for part in out)
