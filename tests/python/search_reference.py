"""Slow, obvious searches, which the real ones must equal bit for bit."""

import ctypes
import ctypes.util

import numpy as np

_fma = ctypes.CDLL(ctypes.util.find_library("m")).fma
_fma.argtypes, _fma.restype = [ctypes.c_double] * 3, ctypes.c_double

ALGORITHMS = ["auto", "insertion", "bitonic", "filter", "spatial"]


def serving(dims):
    return ALGORITHMS if dims <= 3 else ALGORITHMS[:-1]


@np.errstate(all="ignore")
def fused(a, b, total):
    """a * b + total, rounded once. In float64, a product of float32 values is exact."""
    if total.dtype == float:
        return np.frompyfunc(_fma, 3, 1)(a, b, total).astype(float)
    return (a.astype(float) * b + total).astype(total.dtype)


@np.errstate(all="ignore")
def squares(queries, references):
    """The direct distance of every pair."""
    total = np.zeros((len(queries), len(references)), queries.dtype)
    for column in range(queries.shape[1]):
        step = queries[:, None, column] - references[:, column]
        total = fused(step, step, total)
    return total


def products(queries, references):
    """The inner product of every pair."""
    total = np.zeros((len(queries), len(references)), queries.dtype)
    for column in range(queries.shape[1]):
        total = fused(queries[:, None, column], references[:, column], total)
    return total


@np.errstate(all="ignore")
def unit(rows):
    wide = np.ldexp(rows.astype(float), -np.frexp(np.abs(rows).max(1, keepdims=True))[1])
    return (wide / np.sqrt(np.cumsum(wide * wide, axis=1)[:, -1:])).astype(rows.dtype)


def every_pair(queries, references, metric, exclude_self=False, allowed=None, **clouds):
    """What ranks each pair, what is reported for it, and what for a missing one."""
    if metric == "cosine":
        ranks = squares(unit(queries), unit(references))
        zero = ~queries.any(1)[:, None] | ~references.any(1)
        ranks[zero & np.isfinite(queries).all(1)[:, None] & np.isfinite(references).all(1)] = 2
    elif metric == "inner_product":
        ranks = -products(queries, references)
    else:
        ranks = squares(queries, references)
    ranks[~np.isfinite(ranks)] = np.inf
    if exclude_self:
        np.fill_diagonal(ranks, np.inf)
    if allowed is not None:
        ranks[:, ~allowed] = np.inf
    if clouds:
        rows, columns = (
            np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
            for bounds in (clouds["query_batch_dims"], clouds["reference_batch_dims"])
        )
        ranks[rows[:, None] != columns] = np.inf
    if metric == "inner_product":
        return ranks, 0 - ranks, -np.inf
    return (
        ranks,
        {"cosine": ranks / 2, "euclidean": np.sqrt(ranks), "sqeuclidean": ranks}[metric],
        np.inf,
    )


def nearest(pairs, k):
    ranks, reported, missing = pairs
    ranks = np.pad(ranks, ((0, 0), (0, k)), constant_values=np.inf)
    reported = np.pad(reported, ((0, 0), (0, k)), constant_values=missing)
    order = np.argsort(ranks, axis=1, kind="stable")[:, :k]
    distances = np.take_along_axis(reported, order, 1)
    return distances, np.where(np.isfinite(distances), order, -1)


def within(pairs, radius, inclusive=True):
    """The graph of Euclidean or cosine distances, or of inner products."""
    distances, indices = nearest(pairs, pairs[0].shape[1])
    radius = np.asarray(radius, distances.dtype).reshape(-1, 1)
    inside = distances > radius if pairs[2] < 0 else distances < radius
    kept = (indices >= 0) & (inside | inclusive & (distances == radius))
    return np.r_[0, kept.sum(1).cumsum()], indices[kept], distances[kept]


def awkward(count, dims, dtype, seed=0):
    """Random rows, among which are duplicates, zero rows, rows on a lattice, NaN and infinity."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, dims)).astype(dtype)
    rows[::3] = random.integers(-1, 2, rows[::3].shape)
    rows[1::17], rows[2::29] = 0, rows[2]
    rows[5::41, 0], rows[7::43, -1] = np.nan, np.inf
    return rows


def assert_same(on, found, wanted):
    for part, wanted_part in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(on.host(part), wanted_part, strict=True)
