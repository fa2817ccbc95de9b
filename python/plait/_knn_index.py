"""KnnIndex: references that are prepared once for many searches."""

from collections.abc import Callable
from functools import partial
from typing import Any

from plait import _core
from plait._knn import Algorithm, Metric, Neighbors, RadiusGraph, with_gradients
from plait._knn_chunks import borrowed_gpu, expect_numpy, fetched, sent
from plait._pickled import fields_of, state_of


class KnnIndex:
    """References prepared once for many searches. It keeps its own copy of them.

    A pickle holds the references, in their library's array, and builds the index again.

    Args:
        references: [M, D], of any floating type.
        batch_dims: The B + 1 row boundaries of B clouds, or None for one cloud.
        metric: The default of its searches: "sqeuclidean", "euclidean", "cosine" or
            "inner_product".
        algorithm: How to search, which affects speed only. "auto" chooses by the shapes.
        device: A GPU, such as "cuda", to hold NumPy references. Queries and results are then NumPy
            arrays too. A pickle does not keep it.
        validate: Whether to check row boundaries that lie on a GPU, which waits for it.

    Examples:
        >>> import numpy as np, plait
        >>> index = plait.KnnIndex(np.array([[3.0], [1], [2]]))
        >>> index.query(np.array([[0.0]]), 2).indices.tolist()
        [[1, 2]]
    """

    def __init__(
        self,
        references: Any,
        *,
        batch_dims: Any = None,
        metric: Metric = "sqeuclidean",
        algorithm: Algorithm = "auto",
        device: Any = None,
        validate: bool = True,
    ) -> None:
        self._gpu = borrowed_gpu("KnnIndex", device, references)
        self._index = _core.build_knn_index(
            sent(references, self._gpu),
            batch_dims=batch_dims,
            metric=metric,
            algorithm=algorithm,
            validate=bool(validate),
        )
        self._metric, self._algorithm = metric, algorithm

    def __getstate__(self) -> dict[str, Any]:
        references, batch_dims = self._fetched(self._index.arrays())
        state = state_of(references=references, batch_dims=batch_dims, algorithm=self._algorithm)
        return state if self._metric == "sqeuclidean" else {**state, "metric": self._metric}

    def __setstate__(self, state: dict[str, Any]) -> None:
        KnnIndex.__init__(self, **fields_of("KnnIndex", state))

    def __repr__(self) -> str:
        return "<KnnIndex of {} references in {} dimensions>".format(*self._index.shape)

    def __len__(self) -> int:
        return self._index.shape[0]

    def __bool__(self) -> bool:
        """An index is true even if it is empty, so `if index:` asks whether there is one."""
        return True

    @property
    def dims(self) -> int:
        """The number of columns of the references."""
        return self._index.shape[1]

    @property
    def metric(self) -> Metric:
        """The default metric of the searches."""
        return self._metric

    @property
    def references(self) -> Any:
        """A copy of the references as they were given, [M, D]."""
        return self._fetched(self._index.arrays())[0]

    def _sent(self, method: str, argument: str, rows: Any) -> Any:
        if self._gpu is not None:
            expect_numpy(f"KnnIndex.{method}", argument, rows)
        return sent(rows, self._gpu)

    def _fetched(self, arrays: tuple[Any, ...]) -> tuple[Any, ...]:
        if self._gpu is None:
            return arrays
        return tuple(None if array is None else fetched(array) for array in arrays)

    def _search(
        self, name: str, method: Callable[..., Any], queries: Any, **settings: Any
    ) -> tuple[Any, ...]:
        search = partial(method, self._sent(name, "queries", queries), **settings)
        metric = settings["metric"] or self._metric
        return self._fetched(with_gradients(search, queries, lambda: self.references, metric))

    def add(self, rows: Any) -> None:
        """Appends references, which are numbered after the others. It waits for the GPU.

        Later results are those of an index that was built at once. On average the time is
        proportional to the new rows. The index must have no `batch_dims`.

        Args:
            rows: [R, D], of the references' type.
        """
        self._index.add(self._sent("add", "rows", rows))

    def query(
        self,
        queries: Any,
        k: int,
        *,
        metric: Metric | None = None,
        exclude_self: bool = False,
        query_batch_dims: Any = None,
        allowed: Any = None,
        index_dtype: Any = None,
        validate: bool = True,
    ) -> Neighbors:
        """Finds the k nearest of the index's references, as `knn` does.

        Args:
            queries: [N, D], of any floating type.
            k: The number of neighbours of each query.
            metric: By default the index's. Either Euclidean metric may replace the other.
            exclude_self: Whether to drop the reference that has the query's own row number.
            query_batch_dims: The B + 1 row boundaries of the queries' clouds. A query sees only the
                references of its own cloud, and indices stay global.
            allowed: Which references may be neighbours, as booleans, [M]. By default all may.
            index_dtype: The type of the indices: int64, the default, or int32.
            validate: Whether to check row boundaries that lie on a GPU, which waits for it.

        Returns:
            The distances and indices, each [N, k].
        """
        return Neighbors(
            *self._search(
                "query",
                self._index.query,
                queries,
                k=k,
                metric=metric,
                exclude_self=bool(exclude_self),
                query_batch_dims=query_batch_dims,
                allowed=allowed,
                index_dtype=index_dtype,
                validate=bool(validate),
            )
        )

    def radius(
        self,
        queries: Any,
        radius: float,
        max_neighbors: int,
        *,
        metric: Metric | None = None,
        exclude_self: bool = False,
        query_batch_dims: Any = None,
        allowed: Any = None,
        index_dtype: Any = None,
        validate: bool = True,
    ) -> Neighbors:
        """Finds the index's references within a radius, as `radius_neighbors` does.

        Args:
            queries: [N, D], of any floating type.
            radius: The greatest distance, rounded to the distances' type. It is a plain length
                under both Euclidean metrics, and a cosine distance under "cosine". Under
                "inner_product" it is the least product, and may be negative.
            max_neighbors: The most neighbours of each query. The nearest are kept.
            metric: By default the index's. Either Euclidean metric may replace the other.
            exclude_self: Whether to drop the reference that has the query's own row number.
            query_batch_dims: The B + 1 row boundaries of the queries' clouds. A query sees only the
                references of its own cloud, and indices stay global.
            allowed: Which references may be neighbours, as booleans, [M]. By default all may.
            index_dtype: The type of the indices: int64, the default, or int32.
            validate: Whether to check row boundaries that lie on a GPU, which waits for it.

        Returns:
            The distances and indices, each [N, max_neighbors], padded with missing neighbours.
        """
        return Neighbors(
            *self._search(
                "radius",
                self._index.radius,
                queries,
                radius=radius,
                max_neighbors=max_neighbors,
                metric=metric,
                exclude_self=bool(exclude_self),
                query_batch_dims=query_batch_dims,
                allowed=allowed,
                index_dtype=index_dtype,
                validate=bool(validate),
            )
        )

    def radius_graph(
        self,
        queries: Any,
        radius: Any,
        *,
        inclusive: bool = True,
        metric: Metric | None = None,
        exclude_self: bool = False,
        query_batch_dims: Any = None,
        allowed: Any = None,
        index_dtype: Any = None,
        validate: bool = True,
    ) -> RadiusGraph:
        """Finds all of the index's references within a radius, as `radius_graph` does.

        Args:
            queries: [N, D], of any floating type.
            radius: The greatest distance, as for `radius_neighbors`: one number, or an array of one
                for each query.
            inclusive: Whether a reference at exactly the radius is a neighbour.
            metric: By default the index's. Either Euclidean metric may replace the other.
            exclude_self: Whether to drop the reference that has the query's own row number.
            query_batch_dims: The B + 1 row boundaries of the queries' clouds. A query sees only the
                references of its own cloud, and indices stay global.
            allowed: Which references may be neighbours, as booleans, [M]. By default all may.
            index_dtype: The type of the indices: int64, the default, or int32.
            validate: Whether to check row boundaries that lie on a GPU, which waits for it.

        Returns:
            The offsets of the rows, and their indices and distances.

        Raises:
            MemoryError: The graph does not fit. The message gives its size.
        """
        return RadiusGraph(
            *self._search(
                "radius_graph",
                partial(_core.radius_graph_in, self._index),
                queries,
                radius=radius,
                inclusive=bool(inclusive),
                metric=metric,
                exclude_self=bool(exclude_self),
                query_batch_dims=query_batch_dims,
                allowed=allowed,
                index_dtype=index_dtype,
                validate=bool(validate),
            )
        )
