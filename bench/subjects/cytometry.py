"""Training and clustering beside FlowSOM, and logicle beside FlowUtils, on real events."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import plait
from bench.harness import Bench, Rival, Row
from bench.rivals.cytometry import flowsom_clusters, flowutils_logicle
from bench.workloads import DATA
from plait.cytometry import Experiment, logicle

EVENTS, SIDE, CLUSTERS = 1_000_000, 10, 10
LINEAGE = [8, 11, 13, 14, 15, 16, 17]  # the columns of the markers that the gates were drawn on
KNOWN_PLACES = {-100: 0.009041, 0: 0.111111, 100: 0.213181, 1000: 0.454338, 10000: 0.683833}


def clusters_of(events: NDArray[Any]) -> NDArray[Any]:
    landmarks = plait.train_som(events, (SIDE, SIDE)).landmarks
    nearest = plait.knn(events, landmarks, 1).indices[:, 0]
    return np.asarray(plait.metacluster(landmarks, CLUSTERS)[nearest])


def matches(gates: NDArray[Any], clusters: Any) -> bool:
    """Whether each gate's best cluster has a mean F1 of 0.8 over the gated events."""
    names, gated = np.unique(gates, return_inverse=True)
    shared = np.zeros((len(names), CLUSTERS))
    np.add.at(shared, (gated, np.asarray(clusters, np.intp)), 1)
    shared = shared[names != "Unlabeled"]
    f1 = 2 * shared / (shared.sum(axis=0) + shared.sum(axis=1, keepdims=True))
    return bool(f1.max(axis=1).mean() >= 0.8)


def run(bench: Bench) -> Iterator[Row]:
    path = DATA / "cytometry" / "68983.fcs"
    if not path.exists():
        print(f"cytometry: skipped, since {path} is missing", file=sys.stderr)
        return
    names = plait.io.read_table(path).names
    gates = np.loadtxt(path.with_name("68983_gates.csv"), str, delimiter=",", quotechar='"')
    picks = np.random.default_rng(0).integers(len(gates), size=EVENTS)  # with replacement
    markers = [names[column] for column in LINEAGE]
    values = Experiment(path, channels=markers, transform="none").read().values[picks]
    events = np.arcsinh(values / 150)
    if bench.only.search("clusters"):
        flowsom = partial(flowsom_clusters, events, SIDE, CLUSTERS)
        yield bench.row(
            "train and cluster",
            "1M x 7",
            partial(clusters_of, events),
            partial(matches, gates[picks]),
            rivals={
                "FlowSOM": Rival(flowsom),
                "batch FlowSOM": Rival(partial(flowsom, batch=True)),
            },
            on_host=True,
        )
    for dtype in (np.float32, np.float64) if bench.only.search("logicle") else ():
        typed = values.astype(dtype)
        typed[0, :5] = list(KNOWN_PLACES)
        yield bench.row(
            f"logicle, {typed.dtype}",
            "1M x 7",
            partial(logicle, typed),
            lambda places: np.allclose(places[0, :5], list(KNOWN_PLACES.values()), 0, 1e-6),
            floor_bytes=2 * typed.nbytes,
            rivals={"FlowUtils": Rival(partial(flowutils_logicle, typed))},
            on_host=True,
        )
