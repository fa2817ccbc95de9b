"""Rival neighbour searches, whose calls give (distances, indices), and a rival k-means."""

from functools import partial
from typing import Any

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
