"""The estimators, against scikit-learn's checks and its own classes."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

sklearn = pytest.importorskip("sklearn")

from sklearn import cluster, datasets, manifold, neighbors  # noqa: E402
from sklearn.exceptions import NotFittedError  # noqa: E402
from sklearn.model_selection import GridSearchCV  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.preprocessing import StandardScaler  # noqa: E402
from sklearn.utils import estimator_checks  # noqa: E402

import plait  # noqa: E402
from plait.sklearn import EmbedSOM, KNeighborsTransformer, NearestNeighbors  # noqa: E402

ESTIMATORS = [NearestNeighbors(), KNeighborsTransformer(), EmbedSOM()]
SAMPLES, QUERIES = np.split(np.random.default_rng(0).random((460, 4)), [400])


@estimator_checks.parametrize_with_checks([*ESTIMATORS, KNeighborsTransformer(mode="connectivity")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_scikit_learns_checks_of_data_frames(estimator):
    pytest.importorskip("pandas")
    checks = [estimator_checks.check_dataframe_column_names_consistency]
    if hasattr(estimator, "transform"):
        checks += [
            estimator_checks.check_get_feature_names_out_error,
            estimator_checks.check_transformer_get_feature_names_out,
            estimator_checks.check_transformer_get_feature_names_out_pandas,
            estimator_checks.check_set_output_transform,
            estimator_checks.check_set_output_transform_pandas,
        ]
    for check in checks:
        check(type(estimator).__name__, estimator)


@pytest.mark.parametrize("ours", [NearestNeighbors, KNeighborsTransformer])
def test_parameters_and_fitted_attributes_are_scikit_learns(ours):
    ours, theirs = ours().fit(SAMPLES), getattr(neighbors, ours.__name__)().fit(SAMPLES)
    assert ours.get_params() == {**theirs.get_params(), "device": None}
    fitted = [{k: v for k, v in vars(e).items() if k.endswith("_")} for e in (ours, theirs)]
    assert fitted[0] == fitted[1]


def expect_same_graph(got, wanted):
    assert (type(got), got.shape, got.dtype) == (type(wanted), wanted.shape, wanted.dtype)
    assert np.array_equal(got.indptr, wanted.indptr)
    assert np.array_equal(got.indices, wanted.indices)
    np.testing.assert_allclose(got.data, wanted.data, atol=1e-7)


@pytest.mark.parametrize("metric", ["minkowski", "l2", "sqeuclidean"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("queries", [None, QUERIES], ids=["self", "others"])
def test_kneighbors_is_scikit_learns(metric, dtype, queries):
    ours = NearestNeighbors(metric=metric).fit(SAMPLES.astype(dtype))
    theirs = neighbors.NearestNeighbors(metric=metric).fit(SAMPLES.astype(dtype))
    queries = None if queries is None else queries.astype(dtype)
    for got, wanted in zip(ours.kneighbors(queries), theirs.kneighbors(queries), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(got, wanted, rtol=1e-6)
    assert np.array_equal(ours.kneighbors(queries, 9, False), theirs.kneighbors(queries, 9, False))
    for mode in "connectivity", "distance":
        expect_same_graph(*(e.kneighbors_graph(queries, 3, mode) for e in (ours, theirs)))


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
@pytest.mark.parametrize("radius", [0, 0.15, 0.6, np.inf])  # rows that are empty, mixed and whole
@pytest.mark.parametrize("queries", [None, QUERIES], ids=["self", "others"])
def test_radius_neighbors_is_scikit_learns(metric, radius, queries):
    ours = NearestNeighbors(metric=metric, radius=radius).fit(SAMPLES)
    theirs = neighbors.NearestNeighbors(metric=metric, radius=radius).fit(SAMPLES)
    got, wanted = (e.radius_neighbors(queries, sort_results=True) for e in (ours, theirs))
    got = *got, ours.radius_neighbors(queries, return_distance=False)
    for rows, wanted_rows in zip(got, [*wanted, wanted[1]], strict=True):
        assert (rows.dtype, rows.shape) == (object, wanted_rows.shape)
        assert list(map(len, rows)) == list(map(len, wanted_rows))
        values, wanted_values = np.concatenate(rows), np.concatenate(wanted_rows)
        assert values.dtype == wanted_values.dtype
        np.testing.assert_allclose(values, wanted_values)
    graphs = [e.radius_neighbors_graph(queries, None, "distance", True) for e in (ours, theirs)]
    expect_same_graph(*graphs)
    graphs = [e.radius_neighbors_graph(queries).sorted_indices() for e in (ours, theirs)]
    expect_same_graph(*graphs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_radius_includes_its_boundary_and_no_more(dtype):
    samples = np.array([[0, 0], [1, 1], [3, 4]], dtype)

    def found(radius, metric="euclidean"):
        search = NearestNeighbors(metric=metric).fit(samples)
        return search.radius_neighbors(samples[:1], radius)[1][0].tolist()

    assert found(5) == found(25, "sqeuclidean") == [0, 1, 2]
    assert found(5 - 1e-12) == found(2, "sqeuclidean") == found(2**0.5) == [0, 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_a_radius_keeps_just_the_neighbours_reported_within_it(dtype, metric):
    points = np.random.default_rng(0).random((50, 3)).astype(dtype)
    search = NearestNeighbors(metric=metric).fit(points)
    distances = search.kneighbors(points[:1], 50)[0][0]
    for radius in [*distances, *np.nextafter(distances, 0)]:
        (found,) = search.radius_neighbors(points[:1], radius, return_distance=False)
        assert len(found) == (distances <= radius).sum()


def test_duplicates_are_neighbours_at_a_stored_zero():
    search = NearestNeighbors(n_neighbors=2).fit(np.ones((4, 3)))
    assert search.kneighbors()[1].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
    assert search.kneighbors_graph(mode="distance").data.tolist() == [0] * 8
    assert search.radius_neighbors(radius=0)[1][2].tolist() == [0, 1, 3]


def test_mixed_types_are_searched_in_the_wider():
    search = NearestNeighbors(n_neighbors=1).fit(np.array([[0], [1]], np.float32))
    assert search.kneighbors([[0.5 + 1e-12]])[1] == [[1]]
    search = NearestNeighbors(n_neighbors=1).fit([[1 + 2e-12], [1 + 1e-12]])
    assert search.kneighbors(np.ones((1, 1), np.float32))[1] == [[1]]


def test_graphs_follow_the_configured_sparse_interface():
    if "sparse_interface" not in sklearn.get_config():
        pytest.skip("this scikit-learn has no sparse_interface")
    with sklearn.config_context(sparse_interface="sparray"):
        graph = KNeighborsTransformer().fit_transform(SAMPLES)
    assert type(graph).__name__ == "csr_array"


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_transformer_is_scikit_learns(mode):
    both = KNeighborsTransformer(mode=mode), neighbors.KNeighborsTransformer(mode=mode)
    expect_same_graph(*(e.fit_transform(SAMPLES) for e in both))
    expect_same_graph(*(e.transform(QUERIES) for e in both))


@pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")
@pytest.mark.parametrize(
    ("consumer", "method"),
    [
        (neighbors.KNeighborsRegressor(5, metric="precomputed", weights="distance"), "predict"),
        (neighbors.LocalOutlierFactor(5, metric="precomputed", novelty=True), "score_samples"),
        (manifold.Isomap(n_neighbors=8, metric="precomputed", eigen_solver="dense"), "transform"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_pipeline_feeds_a_user_of_precomputed_graphs(consumer, method):
    got, wanted = (
        getattr(make_pipeline(graph, consumer).fit(SAMPLES, SAMPLES[:, 0]), method)(QUERIES)
        for graph in (
            KNeighborsTransformer(n_neighbors=8),
            neighbors.KNeighborsTransformer(n_neighbors=8),
        )
    )
    np.testing.assert_allclose(got, wanted, atol=1e-8)


def test_a_radius_graph_feeds_dbscan():
    graph = NearestNeighbors(radius=0.2).fit(SAMPLES).radius_neighbors_graph(mode="distance")
    labels = cluster.DBSCAN(0.2, metric="precomputed").fit_predict(graph)
    assert labels.max() > 1
    assert np.array_equal(labels, cluster.DBSCAN(0.2).fit_predict(SAMPLES))


def test_embedsom_is_tuned_in_a_pipeline_over_a_data_frame():
    pytest.importorskip("pandas")
    flowers, species = datasets.load_iris(return_X_y=True, as_frame=True)
    steps = StandardScaler(), EmbedSOM(random_state=0), neighbors.KNeighborsClassifier()
    pipeline = make_pipeline(*steps).set_output(transform="pandas")
    grid = {"embedsom__shape": [(5, 5), (4, 4, 3)]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(flowers, species)
    assert min(search.cv_results_["mean_test_score"]) > 0.85
    columns = search.best_estimator_[:-1].transform(flowers).columns
    assert list(columns[:2]) == ["embedsom0", "embedsom1"]


def test_embedsom_is_the_two_functions(device):
    points, gpu = SAMPLES.astype(np.float32), "cuda" if device == "cuda" else None
    fitted = EmbedSOM((6, 5), epochs=4, n_neighbors=7, boost=0.5, adjust=2, random_state=3)
    fitted.set_params(device=gpu).fit(points)
    som = plait.train_som(points, (6, 5), epochs=4, seed=3, device=gpu)
    wanted = plait.embedsom(points, *som, k=7, boost=0.5, adjust=2, device=gpu)
    np.testing.assert_array_equal(fitted.landmarks_, som.landmarks, strict=True)
    np.testing.assert_array_equal(fitted.transform(points), wanted, strict=True)
    np.testing.assert_allclose(fitted.transform(points.astype(np.float64)), wanted, atol=1e-2)

    again = EmbedSOM((6, 5), radii=[1, 0], init=som.landmarks.tolist()).fit(points)
    som = plait.train_som(points, (6, 5), radii=[1, 0], init=som.landmarks)
    assert np.array_equal(again.landmarks_, som.landmarks)


def test_embedsom_separates_fewer_samples_than_landmarks():
    points, labels = datasets.make_blobs(30, 5, centers=3, cluster_std=0.3, random_state=0)
    positions = EmbedSOM(random_state=0).fit_transform(points)
    nearest = plait.knn(positions, positions, 1, exclude_self=True).indices[:, 0]
    assert np.array_equal(labels[nearest], labels)


def test_a_fitted_search_keeps_its_own_samples_and_pickles_by_its_public_name():
    samples = SAMPLES.copy()
    search = NearestNeighbors(algorithm="filter").fit(samples)
    wanted = search.kneighbors()
    samples[:] = 0
    stored = pickle.dumps(search)
    assert b"plait.sklearn._" not in stored
    np.testing.assert_array_equal(pickle.loads(stored).kneighbors(), wanted)
    with pytest.raises(ValueError, match="version 2 needs a later release"):
        NearestNeighbors().__setstate__({**search.__getstate__(), "_plait_version": 2})


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (NearestNeighbors(metric="l1"), "metric must be one of .* got 'l1'"),
        (NearestNeighbors(p=1), "p must be 2"),
        (NearestNeighbors(metric_params={"w": [1, 2, 3, 4]}), "metric_params must be None"),
        (NearestNeighbors(algorithm="fast"), "algorithm must be one of"),
        (NearestNeighbors(algorithm="spatial"), "spatial"),
        (NearestNeighbors(n_neighbors=0), "n_neighbors == 0, must be >= 1"),
        (NearestNeighbors(radius=np.nan), "radius must not be NaN"),
        (KNeighborsTransformer(mode="weights"), "mode must be one of"),
        (EmbedSOM((4,)), "shape must give a 2-D or 3-D layout"),
        (EmbedSOM(n_neighbors=2), "k must be at least 4"),
        (EmbedSOM(epochs=-1), "epochs must not be negative"),
    ],
    ids=lambda value: "" if isinstance(value, str) else str(value),
)
def test_fit_refuses_a_bad_parameter(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(SAMPLES)


def test_a_search_never_returns_a_missing_neighbour():
    with pytest.raises(NotFittedError):
        NearestNeighbors().kneighbors()
    search = NearestNeighbors(n_neighbors=2).fit(np.array([[0], [1e30]], np.float32))
    with pytest.raises(ValueError, match="below n_samples_fit"):
        search.kneighbors()
    with pytest.raises(ValueError, match="overflows float32"):
        search.kneighbors(n_neighbors=1)
    with pytest.raises(ValueError, match="overflows float32"):
        search.radius_neighbors(radius=2e30)


def test_without_scikit_learn_the_import_says_what_to_install():
    code = "import sys; sys.modules['sklearn'] = None; import plait.sklearn"
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert failed.stderr.endswith("[sklearn], or with pip install scikit-learn\n")
