"""Exact nearest neighbours.

Queries are [N, D] and references [M, D]. A row of a result holds the smallest pairs (distance,
index) in ascending order, or else the largest inner products in descending order. Every algorithm
and device gives the same bits. Results are arrays of the queries' library, on their device.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

from plait import _core
from plait._knn_chunks import borrowed_gpu, knn_in_chunks

Algorithm = Literal["auto", "insertion", "bitonic", "filter", "spatial"]
Metric = Literal["sqeuclidean", "euclidean", "cosine", "inner_product"]


class Neighbors(NamedTuple):
    """The result of a search. Each row has the nearest first, and the lower index wins a tie.

    Attributes:
        distances: [N, k], float64 for float64 rows and otherwise float32. A missing one is inf,
            or -inf among inner products.
        indices: [N, k], the references' row numbers. A missing neighbour has -1.
    """

    distances: Any
    indices: Any


class RadiusGraph(NamedTuple):
    """Every neighbour within a radius. Each row is in the order of `Neighbors`, without padding.

    Attributes:
        offsets: [N + 1], int64. Query i has the entries from `offsets[i]` up to `offsets[i + 1]`.
        indices: [E], the references' row numbers.
        distances: [E], float64 for float64 rows and otherwise float32.
    """

    offsets: Any
    indices: Any
    distances: Any


def with_gradients(
    search: Callable[[], tuple[Any, ...]], queries: Any, references: Any, metric: str
) -> tuple[Any, ...]:
    """Runs a search. If PyTorch is recording either input, the distances get their gradients.

    `references` may be a function that gives constant ones.
    """
    wanted = getattr(queries, "requires_grad", False) or getattr(references, "requires_grad", False)
    if not (wanted and "torch" in sys.modules and sys.modules["torch"].is_grad_enabled()):
        return search()
    from plait._knn_gradients import differentiable

    return differentiable(search, queries, references, metric)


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
    allowed: Any = None,
    index_dtype: Any = None,
    device: Any = None,
    out: Any = None,
    validate: bool = True,
) -> Neighbors:
    """Finds the k nearest references of each query, exactly.

    Args:
        queries: [N, D], of any floating type.
        references: [M, D], of any floating type, but float64 if and only if the queries are.
        k: The number of neighbours of each query.
        metric: "sqeuclidean" for squared distances, "euclidean", "cosine" for 1 - cos, or
            "inner_product", under which the largest is the nearest.
        algorithm: How to search, which affects speed only. "auto" chooses by the shapes.
        exclude_self: Whether to drop the reference that has the query's own row number.
        query_batch_dims: The B + 1 row boundaries of the queries' clouds. A query sees only the
            references of its own cloud, and indices stay global.
        reference_batch_dims: The row boundaries of the references' clouds.
        allowed: Which references may be neighbours, as booleans, [M]. By default all may.
        index_dtype: The type of the indices: int64, the default, or int32.
        device: A GPU, such as "cuda", that searches NumPy arrays a chunk at a time. By default the
            work runs where the arrays are.
        out: A pair of NumPy arrays, such as memory maps, to fill with the distances and indices.
        validate: Whether to check row boundaries that lie on a GPU, which waits for it.

    Returns:
        The distances and indices, each [N, k].

    Examples:
        >>> import numpy as np, plait
        >>> distances, indices = plait.knn(np.array([[0.0]]), np.array([[3.0], [1], [2]]), 2)
        >>> distances.tolist(), indices.tolist()
        ([[1.0, 4.0]], [[1, 2]])
    """
    settings: dict[str, Any] = {
        "k": k,
        "metric": metric,
        "algorithm": algorithm,
        "exclude_self": bool(exclude_self),
        "query_batch_dims": query_batch_dims,
        "reference_batch_dims": reference_batch_dims,
        "allowed": allowed,
        "index_dtype": index_dtype,
        "validate": bool(validate),
    }
    gpu = None if device is None else borrowed_gpu("knn", device, queries)
    if gpu is not None or out is not None:
        return Neighbors(*knn_in_chunks(queries, references, gpu, out, **settings))
    search = partial(_core.knn, queries, references, **settings)
    return Neighbors(*with_gradients(search, queries, references, metric))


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
    allowed: Any = None,
    index_dtype: Any = None,
    validate: bool = True,
) -> Neighbors:
    """Finds the nearest references within a radius of each query, exactly.

    Args:
        queries: [N, D], of any floating type.
        references: [M, D], of any floating type, but float64 if and only if the queries are.
        radius: The greatest distance, rounded to the distances' type. It is a plain length under
            both Euclidean metrics, and a cosine distance under "cosine". Under "inner_product" it
            is the least product, and may be negative.
        max_neighbors: The most neighbours of each query. The nearest are kept.
        metric: "sqeuclidean" for squared distances, "euclidean", "cosine" for 1 - cos, or
            "inner_product", under which the largest is the nearest.
        algorithm: How to search, which affects speed only. "auto" chooses by the shapes.
        exclude_self: Whether to drop the reference that has the query's own row number.
        query_batch_dims: The B + 1 row boundaries of the queries' clouds. A query sees only the
            references of its own cloud, and indices stay global.
        reference_batch_dims: The row boundaries of the references' clouds.
        allowed: Which references may be neighbours, as booleans, [M]. By default all may.
        index_dtype: The type of the indices: int64, the default, or int32.
        validate: Whether to check row boundaries that lie on a GPU, which waits for it.

    Returns:
        The distances and indices, each [N, max_neighbors], padded with missing neighbours.

    Examples:
        >>> import numpy as np, plait
        >>> plait.radius_neighbors(np.array([[0.0]]), np.array([[3.0], [1]]), 1, 2).indices.tolist()
        [[1, -1]]
    """
    search = partial(
        _core.radius_neighbors,
        queries,
        references,
        radius=radius,
        max_neighbors=max_neighbors,
        metric=metric,
        algorithm=algorithm,
        exclude_self=bool(exclude_self),
        query_batch_dims=query_batch_dims,
        reference_batch_dims=reference_batch_dims,
        allowed=allowed,
        index_dtype=index_dtype,
        validate=bool(validate),
    )
    return Neighbors(*with_gradients(search, queries, references, metric))


def radius_graph(
    queries: Any,
    references: Any,
    radius: Any,
    *,
    inclusive: bool = True,
    metric: Metric = "sqeuclidean",
    algorithm: Algorithm = "auto",
    exclude_self: bool = False,
    query_batch_dims: Any = None,
    reference_batch_dims: Any = None,
    allowed: Any = None,
    index_dtype: Any = None,
    validate: bool = True,
) -> RadiusGraph:
    """Finds every reference within a radius of each query, exactly. It waits for the GPU.

    Args:
        queries: [N, D], of any floating type.
        references: [M, D], of any floating type, but float64 if and only if the queries are.
        radius: The greatest distance, as for `radius_neighbors`: one number, or an array of one
            for each query.
        inclusive: Whether a reference at exactly the radius is a neighbour.
        metric: "sqeuclidean" for squared distances, "euclidean", "cosine" for 1 - cos, or
            "inner_product", under which the largest is the nearest.
        algorithm: How to search, which affects speed only. "auto" chooses by the shapes.
        exclude_self: Whether to drop the reference that has the query's own row number.
        query_batch_dims: The B + 1 row boundaries of the queries' clouds. A query sees only the
            references of its own cloud, and indices stay global.
        reference_batch_dims: The row boundaries of the references' clouds.
        allowed: Which references may be neighbours, as booleans, [M]. By default all may.
        index_dtype: The type of the indices: int64, the default, or int32.
        validate: Whether to check row boundaries that lie on a GPU, which waits for it.

    Returns:
        The offsets of the rows, and their indices and distances.

    Raises:
        MemoryError: The graph does not fit. The message gives its size.

    Examples:
        >>> import numpy as np, plait
        >>> points = np.array([[0.0], [1], [3]])
        >>> offsets, indices, _ = plait.radius_graph(points, points, 2, exclude_self=True)
        >>> offsets.tolist(), indices.tolist()
        ([0, 1, 3, 4], [1, 0, 2, 1])
    """
    search = partial(
        _core.radius_graph,
        queries,
        references,
        radius=radius,
        inclusive=bool(inclusive),
        metric=metric,
        algorithm=algorithm,
        exclude_self=bool(exclude_self),
        query_batch_dims=query_batch_dims,
        reference_batch_dims=reference_batch_dims,
        allowed=allowed,
        index_dtype=index_dtype,
        validate=bool(validate),
    )
    return RadiusGraph(*with_gradients(search, queries, references, metric))
