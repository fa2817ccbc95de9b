"""Exact nearest neighbours.

Queries are [N, D] and references [M, D], both float32 or both float64. A row of a result holds the
smallest pairs (distance, index) in ascending order, padded with (inf, -1). Every algorithm and
device gives the same bits. Results are arrays of the queries' library, on their device.
"""

from typing import Any, Literal, NamedTuple

from plait import _core
from plait._pickled import fields_of, state_of

Algorithm = Literal["auto", "insertion", "bitonic", "filter", "spatial"]
Metric = Literal["sqeuclidean", "euclidean"]


class Neighbors(NamedTuple):
    """The result of a search. Each row is in ascending order, and the lower index wins a tie.

    Attributes:
        distances: [N, k], of the queries' type. A missing neighbour has inf.
        indices: [N, k], the references' row numbers. A missing neighbour has -1.
    """

    distances: Any
    indices: Any


def knn(
    queries: Any,
    references: Any,
    k: int,
    *,
    metric: Metric = "sqeuclidean",
    algorithm: Algorithm = "auto",
    exclude_self: bool = False,
    query_batch_dims: Any = None,
    reference_batch_dims: Any = None,
    index_dtype: Any = None,
    validate: bool = True,
) -> Neighbors:
    """Finds the k nearest references of each query, exactly.

    Args:
        queries: [N, D], float32 or float64.
        references: [M, D], of the queries' type.
        k: The number of neighbours of each query.
        metric: "sqeuclidean" for squared distances, or "euclidean".
        algorithm: How to search, which affects speed only. "auto" chooses by the shapes.
        exclude_self: Whether to drop the reference that has the query's own row number.
        query_batch_dims: The B + 1 row boundaries of the queries' clouds. A query sees only the
            references of its own cloud, and indices stay global.
        reference_batch_dims: The row boundaries of the references' clouds.
        index_dtype: The type of the indices: int64, the default, or int32.
        validate: Whether to check row boundaries that lie on a GPU, which waits for it.

    Returns:
        The distances and indices, each [N, k].

    Examples:
        >>> import numpy as np, plait
        >>> distances, indices = plait.knn(np.array([[0.0]]), np.array([[3.0], [1], [2]]), 2)
        >>> distances.tolist(), indices.tolist()
        ([[1.0, 4.0]], [[1, 2]])
    """
    return Neighbors(
        *_core.knn(
            queries,
            references,
            k=k,
            metric=metric,
            algorithm=algorithm,
            exclude_self=bool(exclude_self),
            query_batch_dims=query_batch_dims,
            reference_batch_dims=reference_batch_dims,
            index_dtype=index_dtype,
            validate=bool(validate),
        )
    )


def radius_neighbors(
    queries: Any,
    references: Any,
    radius: float,
    max_neighbors: int,
    *,
    metric: Metric = "sqeuclidean",
    algorithm: Algorithm = "auto",
    exclude_self: bool = False,
    query_batch_dims: Any = None,
    reference_batch_dims: Any = None,
    index_dtype: Any = None,
    validate: bool = True,
) -> Neighbors:
    """Finds the nearest references within a radius of each query, exactly.

    Args:
        queries: [N, D], float32 or float64.
        references: [M, D], of the queries' type.
        radius: The greatest Euclidean distance, as `knn` reports it. It is a plain length under
            either metric, and is rounded to the data's type.
        max_neighbors: The most neighbours of each query. The nearest are kept.
        metric: "sqeuclidean" for squared distances, or "euclidean".
        algorithm: How to search, which affects speed only. "auto" chooses by the shapes.
        exclude_self: Whether to drop the reference that has the query's own row number.
        query_batch_dims: The B + 1 row boundaries of the queries' clouds. A query sees only the
            references of its own cloud, and indices stay global.
        reference_batch_dims: The row boundaries of the references' clouds.
        index_dtype: The type of the indices: int64, the default, or int32.
        validate: Whether to check row boundaries that lie on a GPU, which waits for it.

    Returns:
        The distances and indices, each [N, max_neighbors], padded with inf and -1.

    Examples:
        >>> import numpy as np, plait
        >>> plait.radius_neighbors(np.array([[0.0]]), np.array([[3.0], [1]]), 1, 2).indices.tolist()
        [[1, -1]]
    """
    return Neighbors(
        *_core.radius_neighbors(
            queries,
            references,
            radius=radius,
            max_neighbors=max_neighbors,
            metric=metric,
            algorithm=algorithm,
            exclude_self=bool(exclude_self),
            query_batch_dims=query_batch_dims,
            reference_batch_dims=reference_batch_dims,
            index_dtype=index_dtype,
            validate=bool(validate),
        )
    )


class KnnIndex:
    """References prepared once for many searches. It keeps its own copy of them.

    A pickle holds the references, in their library's array, and builds the index again.

    Args:
        references: [M, D], float32 or float64.
        batch_dims: The B + 1 row boundaries of B clouds, or None for one cloud.
        algorithm: How to search, which affects speed only. "auto" chooses by the shapes.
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
        algorithm: Algorithm = "auto",
        validate: bool = True,
    ) -> None:
        self._index = _core.build_knn_index(
            references, batch_dims=batch_dims, algorithm=algorithm, validate=bool(validate)
        )
        self._algorithm = algorithm

    def __getstate__(self) -> dict[str, Any]:
        references, batch_dims = self._index.arrays()
        return state_of(references=references, batch_dims=batch_dims, algorithm=self._algorithm)

    def __setstate__(self, state: dict[str, Any]) -> None:
        KnnIndex.__init__(self, **fields_of("KnnIndex", state))

    def __repr__(self) -> str:
        return "<KnnIndex of {} references in {} dimensions>".format(*self._index.shape)

    def query(
        self,
        queries: Any,
        k: int,
        *,
        metric: Metric = "sqeuclidean",
        exclude_self: bool = False,
        query_batch_dims: Any = None,
        index_dtype: Any = None,
        validate: bool = True,
    ) -> Neighbors:
        """Finds the k nearest of the index's references, as `knn` does.

        Args:
            queries: [N, D], float32 or float64.
            k: The number of neighbours of each query.
            metric: "sqeuclidean" for squared distances, or "euclidean".
            exclude_self: Whether to drop the reference that has the query's own row number.
            query_batch_dims: The B + 1 row boundaries of the queries' clouds. A query sees only the
                references of its own cloud, and indices stay global.
            index_dtype: The type of the indices: int64, the default, or int32.
            validate: Whether to check row boundaries that lie on a GPU, which waits for it.

        Returns:
            The distances and indices, each [N, k].
        """
        return Neighbors(
            *self._index.query(
                queries,
                k=k,
                metric=metric,
                exclude_self=bool(exclude_self),
                query_batch_dims=query_batch_dims,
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
        metric: Metric = "sqeuclidean",
        exclude_self: bool = False,
        query_batch_dims: Any = None,
        index_dtype: Any = None,
        validate: bool = True,
    ) -> Neighbors:
        """Finds the index's references within a radius, as `radius_neighbors` does.

        Args:
            queries: [N, D], float32 or float64.
            radius: The greatest Euclidean distance, as `knn` reports it. It is a plain length under
                either metric, and is rounded to the data's type.
            max_neighbors: The most neighbours of each query. The nearest are kept.
            metric: "sqeuclidean" for squared distances, or "euclidean".
            exclude_self: Whether to drop the reference that has the query's own row number.
            query_batch_dims: The B + 1 row boundaries of the queries' clouds. A query sees only the
                references of its own cloud, and indices stay global.
            index_dtype: The type of the indices: int64, the default, or int32.
            validate: Whether to check row boundaries that lie on a GPU, which waits for it.

        Returns:
            The distances and indices, each [N, max_neighbors], padded with inf and -1.
        """
        return Neighbors(
            *self._index.radius(
                queries,
                radius=radius,
                max_neighbors=max_neighbors,
                metric=metric,
                exclude_self=bool(exclude_self),
                query_batch_dims=query_batch_dims,
                index_dtype=index_dtype,
                validate=bool(validate),
            )
        )
