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
    """The k nearest references of each query, as two [N, k] arrays.

    With batch_dims, the B + 1 row boundaries of B clouds, a query sees only its own cloud; indices
    stay global. `exclude_self` drops the reference with the query's own row number. Indices are
    int64 unless `index_dtype` is int32. `algorithm` affects speed only.
    """
    settings = metric, bool(exclude_self), query_batch_dims, index_dtype, bool(validate)
    return Neighbors(
        *_core.knn(queries, references, None, k, *settings, algorithm, reference_batch_dims)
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
    """As `knn`, keeping only references whose Euclidean distance is at most `radius`.

    `radius` is a plain length under either metric, and is rounded to the data's type.
    """
    settings = metric, bool(exclude_self), query_batch_dims, index_dtype, bool(validate)
    return Neighbors(
        *_core.knn(
            queries,
            references,
            (radius,),
            max_neighbors,
            *settings,
            algorithm,
            reference_batch_dims,
        )
    )


class KnnIndex:
    """References prepared once for many searches. It keeps its own copy of them.

    A pickle holds the references, in their library's array, and builds the index again.
    """

    def __init__(
        self,
        references: Any,
        *,
        batch_dims: Any = None,
        algorithm: Algorithm = "auto",
        validate: bool = True,
    ) -> None:
        self._index = _core.build_knn_index(references, batch_dims, algorithm, bool(validate))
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
        """`knn` among the index's references."""
        settings = metric, bool(exclude_self), query_batch_dims, index_dtype, bool(validate)
        return Neighbors(*_core.search_knn_index(self._index, queries, None, k, *settings))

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
        """`radius_neighbors` among the index's references."""
        settings = metric, bool(exclude_self), query_batch_dims, index_dtype, bool(validate)
        return Neighbors(
            *_core.search_knn_index(self._index, queries, (radius,), max_neighbors, *settings)
        )
