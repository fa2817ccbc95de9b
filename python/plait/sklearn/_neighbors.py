"""Exact neighbours behind the interface of sklearn.neighbors."""

import numbers
from collections.abc import Collection
from typing import Any, TypeVar, get_args

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from plait._knn import Algorithm
from plait._knn_index import KnnIndex
from plait.sklearn._base import Estimator, Host

Fitted = TypeVar("Fitted", bound="_Search")

_OWN_ALGORITHMS = get_args(Algorithm)
_ALGORITHMS = (*_OWN_ALGORITHMS, "ball_tree", "brute", "kd_tree")
_METRICS = "minkowski", "euclidean", "l2", "sqeuclidean", "cosine", "inner_product"
_MODES = "connectivity", "distance"


def _expect_one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def _checked_count(n_neighbors: Any) -> int:
    return int(check_scalar(n_neighbors, "n_neighbors", numbers.Integral, min_val=1))


def _checked_radius(radius: Any, metric: str) -> Host:
    """One radius, or an array of one for each query."""
    signed = metric == "inner_product"
    if np.ndim(radius) == 0:
        check_scalar(radius, "radius", numbers.Real, min_val=None if signed else 0)
    radii = np.asarray(radius, np.float64)
    if np.isnan(radii).any():
        raise ValueError("radius must not be NaN")
    if not signed and (radii < 0).any():
        raise ValueError(f"radius must not be negative, got {radii.min()}")
    return radii


def _overflow(queries: Host) -> ValueError:
    return ValueError(f"a squared distance overflows {queries.dtype}; scale X down")


@np.errstate(over="ignore")
def _longest(rows: Host) -> float:
    """The greatest length of a row."""
    return float(np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64).max()))


def _ragged(values: Host, bounds: Host) -> Host:
    return np.fromiter(np.split(values, bounds[1:-1]), object, len(bounds) - 1)


class _Search(Estimator):
    """Fitting, and the methods of scikit-learn's KNeighborsMixin."""

    n_neighbors: int
    algorithm: str
    metric: str
    p: float
    metric_params: dict[str, Any] | None
    device: Any = None  # which the first release's pickles lack

    def _check_parameters(self) -> None:
        if self.n_neighbors is not None:
            _checked_count(self.n_neighbors)
        _expect_one_of("algorithm", self.algorithm, _ALGORITHMS)
        _expect_one_of("metric", self.metric, _METRICS)
        if self.metric == "minkowski" and self.p != 2:
            raise ValueError(f"p must be 2, the Euclidean distance, got {self.p!r}")
        if self.metric_params:
            raise ValueError(f"metric_params must be None or empty, got {self.metric_params!r}")

    def fit(self: Fitted, X: Any, y: Any = None) -> Fitted:
        """Copies and indexes the samples.

        Args:
            X: The samples, [n_samples, n_features].
            y: Ignored.

        Returns:
            This estimator.
        """
        self._check_parameters()
        samples = self._training_rows(X, copy=True)
        algorithm: Any = self.algorithm if self.algorithm in _OWN_ALGORITHMS else "auto"
        self._index: KnnIndex | None = self._index_of(samples, self.metric, algorithm)
        self._fit_X, self._fit_method = samples, algorithm
        if self.metric == "inner_product":
            self._longest_sample = _longest(samples)
        self.n_samples_fit_ = len(samples)
        self.effective_metric_ = "euclidean" if self.metric == "minkowski" else self.metric
        self.effective_metric_params_: dict[str, Any] = {}
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_index"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_fit_X" in state:
            self._index = None  # until it is used, so that the pickle opens without its GPU

    def _index_of(self, samples: Host, metric: str, algorithm: Algorithm) -> KnnIndex:
        own: Any = metric if metric in ("cosine", "inner_product") else "sqeuclidean"
        return KnnIndex(samples, metric=own, algorithm=algorithm, device=self.device)

    def _prepare(self, X: Any) -> tuple[Host, KnnIndex]:
        """The queries and an index, both in the wider of their types."""
        check_is_fitted(self)
        queries = self._fit_X if X is None else self._new_rows(X)
        if self.effective_metric_ == "inner_product":
            # The search would take such a product for a missing one, and pass over it.
            dtype = np.result_type(queries, self._fit_X)
            if _longest(queries) * self._longest_sample > float(np.finfo(dtype).max) / 2:
                raise ValueError(f"an inner product may overflow {dtype}; scale X down")
        settings = self.effective_metric_, self._fit_method
        if queries.itemsize > self._fit_X.itemsize:
            return queries, self._index_of(self._fit_X.astype(queries.dtype), *settings)
        if self._index is None:
            self._index = self._index_of(self._fit_X, *settings)
        return queries.astype(self._fit_X.dtype, copy=False), self._index

    def _distances(self, found: Host) -> Host:
        """The metric's distances, from those of the index."""
        found = found.astype(np.float64, copy=False)
        return np.sqrt(found) if self.effective_metric_ in ("euclidean", "l2") else found

    def _graph(self, distances: Host, indices: Host, bounds: Host, mode: str) -> Any:
        """Rows stay in order of distance, as the users of a precomputed graph want them."""
        arrays = get_config().get("sparse_interface") == "sparray"
        csr = scipy.sparse.csr_array if arrays else scipy.sparse.csr_matrix
        values = distances if mode == "distance" else np.ones_like(distances)
        return csr((values, indices, bounds), shape=(len(bounds) - 1, self.n_samples_fit_))

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Finds the nearest fitted samples of each query.

        Args:
            X: The queries, [n_queries, n_features]. With None they are the fitted samples, and none
                is its own neighbour.
            n_neighbors: The number of neighbours. It defaults to the estimator's.
            return_distance: Whether to give the distances too.

        Returns:
            `(distances, indices)`, each [n_queries, n_neighbors], or else the indices alone.
        """
        queries, index = self._prepare(X)
        k = _checked_count(self.n_neighbors if n_neighbors is None else n_neighbors)
        if k + (X is None) > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors must be {'below' if X is None else 'at most'} n_samples_fit, got "
                f"n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}, "
                f"n_samples = {len(queries)}"
            )
        distances, indices = index.query(queries, k, exclude_self=X is None)
        if (indices[:, -1] < 0).any():
            raise _overflow(queries)
        return (self._distances(distances), indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Gives the result of `kneighbors` as a graph.

        Args:
            X: The queries, [n_queries, n_features]. With None they are the fitted samples, and none
                is its own neighbour.
            n_neighbors: The number of neighbours. It defaults to the estimator's.
            mode: "connectivity" for a graph of ones, or "distance" for one of distances.

        Returns:
            A CSR matrix, [n_queries, n_samples_fit].
        """
        _expect_one_of("mode", mode, _MODES)
        distances, indices = self.kneighbors(X, n_neighbors)
        bounds = np.arange(0, indices.size + 1, indices.shape[1])
        return self._graph(distances.ravel(), indices.ravel(), bounds, mode)


class NearestNeighbors(_Search):
    """Stands in for `sklearn.neighbors.NearestNeighbors`, on dense data.

    Args:
        n_neighbors: The default for `kneighbors`.
        radius: The default for `radius_neighbors`.
        algorithm: One of `plait.knn`'s. scikit-learn's names mean "auto".
        leaf_size: It has no effect.
        metric: "minkowski", "euclidean", "l2", "sqeuclidean", "cosine" or "inner_product". With
            the last, the distances are products, and the largest is the nearest.
        p: The power of "minkowski", which must be 2.
        metric_params: It must be None or empty.
        n_jobs: It has no effect.
        device: A GPU, such as "cuda", to hold the samples and search them. By default the CPU does.

    Examples:
        >>> from plait.sklearn import NearestNeighbors
        >>> search = NearestNeighbors(n_neighbors=2).fit([[0.0], [1], [5]])
        >>> distances, indices = search.kneighbors([[4.0]])
        >>> distances.tolist(), indices.tolist()
        ([[1.0, 3.0]], [[2, 1]])
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.radius is not None:
            _checked_radius(self.radius, self.metric)

    def _within(self, X: Any, radius: Any) -> tuple[Host, Host, Host]:
        """Every neighbour within the radius: distances, indices, and the rows' boundaries."""
        queries, index = self._prepare(X)
        metric = self.effective_metric_
        radii = _checked_radius(self.radius if radius is None else radius, metric)
        if radii.shape not in ((), (len(queries),)):
            raise ValueError(
                f"radius must be one number, or one for each of the {len(queries)} queries, "
                f"got shape {radii.shape}"
            )
        if metric == "inner_product":
            with np.errstate(over="ignore"):  # the least value of the data's type that is kept
                least = radii.astype(queries.dtype)
                least = np.where(
                    least < radii, np.nextafter(least, np.inf, dtype=least.dtype), least
                )
            bounds, indices, found = index.radius_graph(queries, least, exclude_self=X is None)
            return self._distances(found), indices, bounds
        # The search rounds its radius to the data's type, so it looks a little further.
        floats = np.finfo(queries.dtype)
        with np.errstate(over="ignore"):
            limits = radii if metric in ("sqeuclidean", "cosine") else radii * radii
            reach = limits * (1 + 8 * float(floats.eps)) + float(floats.tiny)
        reach = reach if metric == "cosine" else np.sqrt(reach)
        bounds, indices, found = index.radius_graph(queries, reach, exclude_self=X is None)
        lengths = np.diff(bounds)
        if ((limits > float(floats.max)) & (lengths < self.n_samples_fit_ - (X is None))).any():
            raise _overflow(queries)
        distances = self._distances(found)
        beyond = np.flatnonzero(distances > (np.repeat(radii, lengths) if radii.ndim else radii))
        if len(beyond):
            distances, indices = np.delete(distances, beyond), np.delete(indices, beyond)
        return distances, indices, bounds - np.searchsorted(beyond, bounds)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Finds every fitted sample within a radius of each query.

        Args:
            X: The queries, [n_queries, n_features]. With None they are the fitted samples, and none
                is its own neighbour.
            radius: The greatest distance, included, in the metric's units: one number, or one for
                each query. It defaults to the estimator's. For inner products it is the least.
            return_distance: Whether to give the distances too.
            sort_results: It has no effect, since rows are always sorted by distance.

        Returns:
            `(distances, indices)`, or else the indices alone. Each is an object array that holds
            one array for each query.
        """
        distances, indices, bounds = self._within(X, radius)
        if return_distance:
            return _ragged(distances, bounds), _ragged(indices, bounds)
        return _ragged(indices, bounds)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Gives the result of `radius_neighbors` as a graph.

        Args:
            X: The queries, [n_queries, n_features]. With None they are the fitted samples, and none
                is its own neighbour.
            radius: The greatest distance, included, in the metric's units: one number, or one for
                each query. It defaults to the estimator's. For inner products it is the least.
            mode: "connectivity" for a graph of ones, or "distance" for one of distances.
            sort_results: It has no effect, since rows are always sorted by distance.

        Returns:
            A CSR matrix, [n_queries, n_samples_fit].
        """
        _expect_one_of("mode", mode, _MODES)
        return self._graph(*self._within(X, radius), mode)


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Search):
    """Stands in for `sklearn.neighbors.KNeighborsTransformer`, with `NearestNeighbors`'s limits.

    Args:
        mode: "connectivity" for a graph of ones, or "distance" for one of distances.
        n_neighbors: The number of neighbours of each sample.
        algorithm: One of `plait.knn`'s. scikit-learn's names mean "auto".
        leaf_size: It has no effect.
        metric: "minkowski", "euclidean", "l2", "sqeuclidean", "cosine" or "inner_product". With
            the last, the distances are products, and the largest is the nearest.
        p: The power of "minkowski", which must be 2.
        metric_params: It must be None or empty.
        n_jobs: It has no effect.
        device: A GPU, such as "cuda", to hold the samples and search them. By default the CPU does.
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Any = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def _check_parameters(self) -> None:
        super()._check_parameters()
        _checked_count(self.n_neighbors)
        _expect_one_of("mode", self.mode, _MODES)

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def transform(self, X: Any) -> Any:
        """Gives the graph of neighbours. "distance" gives one more, since a sample finds itself.

        Args:
            X: The queries, [n_queries, n_features].

        Returns:
            A CSR matrix, [n_queries, n_samples_fit].
        """
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)
