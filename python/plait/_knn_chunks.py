"""Searches of NumPy arrays a chunk at a time: on a GPU that holds only a part, or into `out`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _core
from plait._device_names import device_index
from plait._exchange import HOST, DeviceArray

Host = NDArray[Any]

# The most values of one chunk's queries and results together.
_CHUNK_VALUES = 1 << 24
# References that do not fit are halved, but not to fewer than this.
_FEWEST_REFERENCES = 1024


def borrowed_gpu(operation: str, device: Any, array: Any) -> int | None:
    """The GPU that is to work on a NumPy array, or None if the work runs where the array lies."""
    number = device_index(operation, device)
    if isinstance(array, np.ndarray):
        return None if number == HOST else number
    if number is not None and number != device_index(operation, getattr(array, "device", number)):
        raise ValueError(
            f"{operation}: device must be that of the arrays, {array.device}, unless they are "
            f"NumPy's, got {device!r}"
        )
    return None


def expect_numpy(operation: str, argument: str, array: Any) -> None:
    if not isinstance(array, np.ndarray):
        raise TypeError(
            f"{operation}: with device or out, {argument} must be a NumPy array, "
            f"got {type(array).__name__}"
        )


def sent(array: Any, gpu: int | None) -> Any:
    if gpu is None:
        return array
    # NumPy cannot take bfloat16 back through DLPack, and a search widens it anyway.
    return DeviceArray.of(
        array.astype(np.float32) if array.dtype.name == "bfloat16" else array, gpu
    )


def fetched(array: Any) -> Host:
    """A result as a writable NumPy array."""
    return np.require(np.asarray(array), requirements="W")


def merged(lists: Sequence[tuple[Host, Host]], k: int, metric: str) -> tuple[Host, Host]:
    """Merges lists of neighbours into one.

    They come in the order of their references, so a stable sort breaks ties by index.
    """
    distances, indices = (np.hstack(parts) for parts in zip(*lists, strict=True))
    ranks = -distances if metric == "inner_product" else distances
    best = np.argsort(ranks, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, best, 1), np.take_along_axis(indices, best, 1)


def _checked_out(out: Any, like: Sequence[Host], rows: int, inputs: list[Host]) -> list[Host]:
    if not isinstance(out, tuple | list) or len(out) != 2:
        raise TypeError("knn: out must be a pair (distances, indices)")
    for name, array, wanted in zip(("out[0]", "out[1]"), out, like, strict=True):
        expect_numpy("knn", name, array)
        if array.dtype != wanted.dtype:
            raise TypeError(f"knn: {name} must be {wanted.dtype}, got {array.dtype}")
        if array.shape != (shape := (rows, wanted.shape[1])):
            raise ValueError(f"knn: {name} must have shape {shape}, got {array.shape}")
        if not array.flags.writeable:
            raise ValueError(f"knn: {name} must be writable, got a read-only array")
        if any(np.shares_memory(array, other) for other in inputs):
            raise ValueError(f"knn: {name} must not share memory with another argument")
        inputs = [*inputs, array]
    return list(out)


def _checked_boundaries(name: str, batch_dims: Any, rows: int) -> Host:
    boundaries = np.asarray([0, rows] if batch_dims is None else batch_dims)
    if (
        boundaries.dtype.kind != "i"
        or boundaries.ndim != 1
        or len(boundaries) < 2
        or (boundaries[0], boundaries[-1]) != (0, rows)
        or (boundaries[1:] < boundaries[:-1]).any()
    ):
        raise ValueError(f"knn: {name} must be integers that rise from 0 to {rows}")
    return boundaries.astype(np.int64)


def _boundaries_within(boundaries: Host, first: int, rows: Host) -> Host | None:
    return None if len(boundaries) == 2 else np.clip(boundaries - first, 0, len(rows))


def knn_in_chunks(
    queries: Host,
    references: Host,
    gpu: int | None,
    out: Any,
    *,
    k: int,
    metric: str,
    algorithm: str,
    exclude_self: bool,
    query_batch_dims: Any,
    reference_batch_dims: Any,
    allowed: Any,
    index_dtype: Any,
    validate: bool,
) -> list[Host]:
    """Does the work of `plait.knn` where it is given `device` or `out`."""
    for name, array in ("queries", queries), ("references", references):
        expect_numpy("knn", name, array)
    if index_dtype is None and isinstance(out, tuple | list) and out:
        index_dtype = np.int32 if getattr(out[-1], "dtype", None) == np.int32 else None
    like = _core.knn(  # which checks most of the arguments
        *(array[:0] if array.ndim == 2 else array for array in (queries, references)),
        k=k,
        metric=metric,
        algorithm=algorithm,
        exclude_self=False,
        query_batch_dims=None if query_batch_dims is None else [0, 0],
        reference_batch_dims=None if reference_batch_dims is None else [0, 0],
        allowed=None if allowed is None else np.asarray(allowed).ravel()[:0],
        index_dtype=index_dtype,
        validate=validate,
    )
    k = like[0].shape[1]
    clouds = _checked_boundaries("query_batch_dims", query_batch_dims, len(queries))
    searched = _checked_boundaries("reference_batch_dims", reference_batch_dims, len(references))
    if len(clouds) != len(searched):
        raise ValueError("knn: both batch_dims must describe the same number of clouds")
    if exclude_self and (clouds != searched).any():
        raise ValueError("knn: exclude_self needs as many queries as references in each cloud")
    if allowed is not None and (allowed := np.asarray(allowed)).shape != (len(references),):
        raise ValueError(
            f"knn: allowed must have one value for each of the {len(references)} references, "
            f"got shape {allowed.shape}"
        )
    if len(references) > np.iinfo(like[1].dtype).max:
        raise ValueError(f"knn: index_dtype must be int64 for {len(references)} references")
    if out is None:
        out = [np.empty((len(queries), k), part.dtype) for part in like]
    result = _checked_out(out, like, len(queries), [queries, references])
    missing = -np.inf if metric == "inner_product" else np.inf
    step = max(_CHUNK_VALUES // (queries.shape[1] + 2 * k), 1)

    def merge_block(start: int, block: Host) -> None:
        """Merges the neighbours among one block of references into the result."""
        index = _core.build_knn_index(
            sent(block, gpu),
            batch_dims=_boundaries_within(searched, start, block),
            metric="sqeuclidean" if metric == "euclidean" else metric,
            # One more neighbour makes up for the query itself, and may be too many for "bitonic".
            algorithm="auto" if exclude_self and algorithm == "bitonic" else algorithm,
            validate=True,
        )
        for first in range(0, len(queries), step):
            rows = slice(first, first + step)
            found = index.query(
                sent(queries[rows], gpu),
                k=k + exclude_self,
                metric=None,
                exclude_self=False,
                query_batch_dims=_boundaries_within(clouds, first, queries[rows]),
                allowed=None if allowed is None else allowed[start : start + len(block)],
                index_dtype=index_dtype,
                validate=True,
            )
            distances, indices = map(fetched, found)
            np.add(indices, start, out=indices, where=indices >= 0)
            if exclude_self:
                own = indices == np.arange(first, first + len(indices))[:, None]
                distances[own], indices[own] = missing, -1
            if start > 0 or exclude_self:
                earlier = [(result[0][rows], result[1][rows])] if start > 0 else []
                distances, indices = merged([*earlier, (distances, indices)], k, metric)
            result[0][rows], result[1][rows] = distances, indices

    size = min(max(len(references), 1), 2**31 - 1)
    while True:
        try:
            for start in range(0, max(len(references), 1), size):
                merge_block(start, references[start : start + size])
            break
        except MemoryError:
            if size <= _FEWEST_REFERENCES:
                raise
            size = (size + 1) // 2
    if metric == "euclidean":  # the root comes last, since it can make two distances equal
        np.sqrt(result[0], out=result[0])
    return result
