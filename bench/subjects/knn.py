"""Neighbour searches, beside FlashLib, FAISS, PyTorch and SciPy.

A workload is named "data-queries-references-dimensions-k". Times include building any index.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import plait
from bench.harness import Bench, Check, Rival, Rivals, Row
from bench.rivals import neighbors
from bench.workloads import DATA

MILLION = 1_000_000
KITTI_POINTS = 124_668
EVENTS = 65_016
DEVIATIONS = {"clustered": 0.05, "tight": 0.01}


class Shape(NamedTuple):
    queries: int
    references: int
    dims: int
    k: int


FEW_REFERENCES = [
    Shape(MILLION, 256, 4, 8),
    Shape(MILLION, 256, 16, 16),
    Shape(MILLION, 1024, 32, 32),
    Shape(MILLION, 1024, 64, 64),
]
TABLE = [
    *FEW_REFERENCES,
    Shape(10_000, MILLION, 128, 10),
    Shape(10_000, MILLION, 128, 100),
    Shape(32_768, 32_768, 64, 20),
    Shape(MILLION, MILLION, 3, 16),
]
KITTI = Shape(KITTI_POINTS, KITTI_POINTS, 3, 16)
LANDMARKS, GRAPH = Shape(MILLION, 256, 16, 16), Shape(EVENTS, EVENTS, 16, 20)

GPU_CASES = [
    *((data, shape) for shape in TABLE for data in ("uniform", *DEVIATIONS, "shifted")),
    ("kitti", KITTI),
    ("cytometry", LANDMARKS),
    ("uniform", GRAPH),
    ("cytometry", GRAPH),
]
CPU_CASES = [
    ("uniform", Shape(100_000, 1024, 32, 16)),
    ("uniform", Shape(1000, 100_000, 128, 10)),
    ("kitti", KITTI),
]


def name_of(data: str, shape: Shape) -> str:
    def short(count: int) -> str:
        return "1M" if count == MILLION else f"{count // 1000}k" if count >= 10_000 else str(count)

    return "-".join([data, *map(short, shape)])


def draw(bench: Bench, data: str, count: int, dims: int, seed: int) -> Any:
    """Clustered data is 64 Gaussians with centres in the unit cube."""
    if not bench.cuda:
        return np.random.default_rng(seed).random((count, dims), np.float32)
    torch = bench.torch
    torch.manual_seed(0)
    centres = torch.rand(64, dims, device="cuda")
    torch.manual_seed(seed)
    if data in DEVIATIONS:
        chosen = centres[torch.randint(64, (count,), device="cuda")]
        return chosen + DEVIATIONS[data] * torch.randn_like(chosen)
    return torch.rand(count, dims, device="cuda") + (1e4 if data == "shifted" else 0)


def make(bench: Bench, data: str, shape: Shape) -> tuple[Any, Any]:
    """With equal counts, the queries are the references."""
    if data == "kitti":
        scan = plait.io.read_points(DATA / "clouds" / "kitti.bin").points
        queries = references = bench.array(np.ascontiguousarray(scan))
    elif data == "cytometry":
        events = np.arcsinh(plait.io.read_table(DATA / "cytometry" / "100715.fcs").values / 150)
        queries = bench.array(np.resize(events, (shape.queries, shape.dims)))
        references = queries[: EVENTS : EVENTS // shape.references][: shape.references].clone()
    else:
        queries = draw(bench, data, shape.queries, shape.dims, 1)
        references = draw(bench, data, shape.references, shape.dims, 2)
    return queries, queries if shape.queries == shape.references else references


def checker(bench: Bench, queries: Any, references: Any, k: int, exact: bool = True) -> Check:
    """A check of some queries' neighbours against distances in float64.

    An exact search must give the least distances in order, to within float32's rounding. Of any
    other search's neighbours, 95% must be among the k nearest.
    """
    rows = range(0, len(queries), len(queries) // 16)

    def distances(row: int) -> Any:
        if bench.cuda:
            return (references.double() - queries[row]).square().sum(1)
        return np.square(references.astype(np.float64) - queries[row]).sum(1)

    every = [distances(row) for row in rows]
    least = np.array([(v.sort().values if bench.cuda else np.sort(v))[:k].tolist() for v in every])

    def check(answer: Any) -> bool:
        indices = [answer[1][row].tolist() for row in rows]
        found = np.array([v[i].tolist() for v, i in zip(every, indices, strict=True)])
        if exact:
            return np.allclose(found, least, rtol=1e-4, atol=1e-6)
        distinct = all(len(set(row)) == k for row in indices)
        return distinct and bool((found <= least[:, -1:]).mean() >= 0.95)

    return check


def rivals_for(bench: Bench, queries: Any, references: Any, k: int) -> Rivals:
    search = queries, references, k
    if references.shape[1] <= 3:
        return {} if bench.cuda else {"cKDTree": Rival(partial(neighbors.kd_tree, *search))}
    if not bench.cuda:
        return {"FAISS": Rival(partial(neighbors.faiss_on_cpu, *search))}
    nearly = checker(bench, *search, exact=False)  # these three expand the distance, which rounds
    return {
        "PyTorch": Rival(partial(neighbors.addmm_and_topk, *search), nearly),
        "FAISS": Rival(partial(neighbors.faiss_on_gpu, *search), nearly),
        "FlashLib": Rival(partial(neighbors.flashlib_knn, *search), nearly),
    }


def run(bench: Bench) -> Iterator[Row]:
    for data, shape in GPU_CASES if bench.cuda else CPU_CASES:
        name = name_of(data, shape)
        if not bench.only.search(name) or (data in ("kitti", "cytometry") and not DATA.is_dir()):
            continue
        queries, references = make(bench, data, shape)
        search = partial(plait.knn, queries, references, shape.k)
        check = checker(bench, queries, references, shape.k)
        timed_rivals = data in ("uniform", "kitti")
        rivals = rivals_for(bench, queries, references, shape.k) if timed_rivals else {}
        label = name.removeprefix(f"{data}-")
        yield bench.row(label, data, search, check, rivals=rivals)
        if data == "uniform" and shape in FEW_REFERENCES:
            for algorithm in "insertion", "bitonic":
                forced = partial(search, algorithm=algorithm)
                yield bench.row(f"{label} {algorithm}", data, forced, check)
