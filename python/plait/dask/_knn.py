"""Exact nearest neighbours over Dask arrays.

Each chunk of queries searches each chunk of references, and the lists are merged.
"""

from typing import Any

import numpy as np

import plait
from plait._device_names import device_index
from plait._knn import Algorithm, Metric, Neighbors
from plait._knn_chunks import merged
from plait.dask._graph import Graph, Host, chunk_keys, first_rows, no_rows, rows


def _search(queries: Host, references: Host, *, first: int, **settings: Any) -> tuple[Host, Host]:
    distances, indices = plait.knn(queries, references, **settings)
    np.add(indices, first, out=indices, where=indices >= 0)
    return distances, indices


def _merge(lists: list[tuple[Host, Host]], *, metric: str) -> tuple[Host, Host]:
    return merged(lists, lists[0][0].shape[1], metric)


def _take_distances(found: tuple[Host, Host], *, root: bool) -> Host:
    return np.sqrt(found[0]) if root else found[0]


def _take_indices(found: tuple[Host, Host]) -> Host:
    return found[1]


def knn(
    queries: Any,
    references: Any,
    k: int,
    *,
    metric: Metric = "sqeuclidean",
    algorithm: Algorithm = "auto",
    exclude_self: bool = False,
    index_dtype: Any = None,
    device: Any = None,
) -> Neighbors:
    """Runs `plait.knn` over chunks, with the same bits in the result.

    Args:
        queries: [N, D], as a Dask or NumPy array.
        references: [M, D], float64 if and only if the queries are.
        k: The number of neighbours of each query.
        metric: "sqeuclidean" for squared distances, "euclidean", "cosine" for 1 - cos, or
            "inner_product", under which the largest is the nearest.
        algorithm: How to search, which affects speed only. "auto" chooses by the shapes.
        exclude_self: Whether to drop the reference that has the query's own row number.
        index_dtype: The type of the indices: int64, the default, or int32.
        device: A GPU, such as "cuda", on which each worker searches its chunks.

    Returns:
        The distances and indices, as lazy [N, k] arrays that are chunked like the queries.

    Examples:
        >>> import dask.array as da, numpy as np, plait.dask
        >>> points = da.from_array(np.array([[0.0], [1], [5], [7]]), chunks=(2, 1))
        >>> plait.dask.knn(points, points, 1, exclude_self=True).indices.compute().tolist()
        [[1], [0], [3], [2]]
    """
    queries, references = rows("knn", "queries", queries), rows("knn", "references", references)
    settings: dict[str, Any] = {"k": k, "algorithm": algorithm, "index_dtype": index_dtype}
    like = plait.knn(no_rows(queries), no_rows(references), metric=metric, **settings)
    settings["metric"] = "sqeuclidean" if metric == "euclidean" else metric
    device_index("knn", device)  # which checks the name; only the workers need the GPU
    settings["device"] = device
    if len(references) > np.iinfo(like.indices.dtype).max:
        raise ValueError(f"knn: index_dtype must be int64 for {len(references)} references")
    if exclude_self:
        if len(queries) != len(references):
            raise ValueError(
                "knn: exclude_self needs as many queries as references, "
                f"got {len(queries)} and {len(references)}"
            )
        # A query then meets itself only in the chunk of its own number, and in its own row.
        references = references.rechunk(queries.chunks)

    graph = Graph("knn", [queries, references], settings, metric, bool(exclude_self))
    searched = list(enumerate(zip(chunk_keys(references), first_rows(references), strict=True)))
    distances, indices = [], []
    for i, chunk in enumerate(chunk_keys(queries)):
        own = i if exclude_self else None
        lists = [
            graph.add(_search, chunk, other, first=first, exclude_self=j == own, **settings)
            for j, (other, first) in searched
        ]
        found = graph.fold(_merge, lists, metric=metric)
        # The root comes last, since it can make two different distances equal.
        distances.append(graph.add(_take_distances, found, root=metric == "euclidean"))
        indices.append(graph.add(_take_indices, found))
    return Neighbors(
        graph.array("distances", distances, queries.chunks[0], like.distances),
        graph.array("indices", indices, queries.chunks[0], like.indices),
    )
