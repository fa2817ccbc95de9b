"""Rival searches, whose calls give (distances, indices), and rival sampling and k-means."""

from functools import partial
from typing import Any

import numpy as np

from bench.harness import Call
from plait import _core


def kd_tree(queries: Any, references: Any, k: int) -> Call:
    """SciPy's k-d tree, which is built inside the call."""
    from scipy.spatial import cKDTree

    return lambda: cKDTree(references).query(queries, k, workers=_core.threads())


def faiss_on_cpu(queries: Any, references: Any, k: int) -> Call:
    """FAISS's flat index."""
    from faiss import IndexFlatL2

    index = IndexFlatL2(references.shape[1])
    index.add(references)
    return partial(index.search, queries, k)


def faiss_on_gpu(queries: Any, references: Any, k: int) -> Call:
    """FAISS's brute-force search of PyTorch tensors. Its CPU build lacks the first import."""
    from faiss import StandardGpuResources
    from faiss.contrib.torch_utils import torch_replacement_knn_gpu

    return partial(torch_replacement_knn_gpu, StandardGpuResources(), queries, references, k)


def addmm_and_topk(queries: Any, references: Any, k: int) -> Call:
    """PyTorch's matrix product and selection, on 1 GB of distances at a time."""
    import torch

    def search() -> tuple[Any, Any]:
        norms = references.square().sum(1)
        parts = [
            torch.addmm(norms, part, references.T, alpha=-2).topk(k, largest=False)
            for part in queries.split((1 << 28) // len(references))
        ]
        return torch.cat([p.values for p in parts]), torch.cat([p.indices for p in parts])

    return search


def flashlib_knn(queries: Any, references: Any, k: int) -> Call:
    """FlashLib's fused search, on the back end that it chooses."""
    from flashlib import flash_knn

    return partial(flash_knn, queries, references, k)


def flashlib_kmeans(points: Any, centres: Any) -> Call:
    """One iteration of FlashLib's k-means. The call gives the new centres."""
    from flashlib import flash_kmeans

    return lambda: flash_kmeans(points, len(centres), max_iters=1, init_centroids=centres)[1]


def faiss_cosine(queries: Any, references: Any, k: int) -> Call:
    """FAISS's flat index of inner products. The rows are normalised outside the call."""
    units = [rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (queries, references)]
    return faiss_products(units[0], units[1], k)


def faiss_products(queries: Any, references: Any, k: int) -> Call:
    """FAISS's flat index of inner products."""
    from faiss import IndexFlatIP

    index = IndexFlatIP(references.shape[1])
    index.add(references)
    return partial(index.search, queries, k)


def matmul_and_topk(queries: Any, references: Any, k: int, metric: str) -> Call:
    """PyTorch's matrix product and selection in float16, on 2 GB of scores at a time.

    The references are converted, and normalised or measured, outside the call.
    """
    import torch

    if metric == "cosine":
        references = torch.nn.functional.normalize(references)
    norms = (references.float().square().sum(1) / -2) if metric == "sqeuclidean" else None
    terms = None if norms is None else (norms - norms.mean()).half()
    halves = references.half()

    def search() -> tuple[Any, Any]:
        pieces = queries.half().split((1 << 30) // len(halves))
        parts = [torch.nn.functional.linear(piece, halves, terms).topk(k) for piece in pieces]
        if len(parts) == 1:
            return parts[0].values, parts[0].indices
        return torch.cat([p.values for p in parts]), torch.cat([p.indices for p in parts])

    return search


def sklearn_cosine(queries: Any, references: Any, k: int) -> Call:
    """scikit-learn's brute-force search by the cosine."""
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=k, metric="cosine").fit(references)
    return partial(search.kneighbors, queries)


def kd_tree_balls(points: Any, radius: float) -> Call:
    """SciPy's k-d tree, which is built inside the call. It gives unsorted lists of indices."""
    from scipy.spatial import cKDTree

    return lambda: cKDTree(points).query_ball_point(
        points, radius, workers=_core.threads(), return_sorted=False
    )


def fpsample_buckets(points: Any, count: int, height: int) -> Call:
    """fpsample's exact sampling with a k-d tree of this height. The call gives the indices."""
    from fpsample import bucket_fps_kdline_sampling

    return partial(bucket_fps_kdline_sampling, points, count, h=height, start_idx=0)


def sklearn_kmeans(points: Any, centres: Any, iterations: int, algorithm: str) -> Call:
    """scikit-learn's k-means. The call gives the centres, labels and inertia."""
    from sklearn.cluster import k_means

    settings = {"n_init": 1, "max_iter": iterations, "tol": 0, "algorithm": algorithm}
    return partial(k_means, points, len(centres), init=centres, **settings)
