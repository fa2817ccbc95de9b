"""CPU calls of several sizes: alone, in turn with PyTorch's, and while others hold the cores."""

import contextlib
import os
import subprocess
import time
from collections.abc import Iterator

import numpy as np

import plait
from bench.harness import Bench, Call, Row

SIZES = {"10k": 10_000, "100k": 100_000, "1M": 1_000_000}
SECONDS_A_ROW = 0.15


def calls(count: int) -> dict[str, Call]:
    """A sort, which is many short loops, and a map and a convolution, which are one long loop."""
    random = np.random.default_rng(0)
    rows = random.integers(round((8 * count) ** (1 / 3)), size=(count, 3), dtype=np.int32)
    cells, offsets = (
        plait.voxelize(rows.astype(np.float32), 1).coordinates,
        plait.kernel_offsets(3, 3),
    )
    plan = plait.ConvPlan(plait.query_sorted_index_with_offsets(cells, cells, offsets), len(cells))
    features = random.random((len(cells), 16), np.float32)
    weights = random.random((27, 16, 16), np.float32)
    return {
        "sort": lambda: plait.arg_sort_coordinates(rows),
        "map": lambda: plait.query_sorted_index_with_offsets(cells, cells, offsets),
        "conv": lambda: plait.sparse_conv(features, weights, plan),
    }


def with_pytorch(call: Call, count: int) -> Call:
    """The call, and then a parallel operation of PyTorch's, as in the layers of a network."""
    import torch

    activations = torch.rand(count, 16)
    return lambda: (call(), activations.relu_())


@contextlib.contextmanager
def cores_held() -> Iterator[None]:
    """Keeps one other process busy for each core."""
    spin = ["sh", "-c", f"while kill -0 {os.getpid()}; do :; done"]
    others = [subprocess.Popen(spin) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for other in others:
            other.kill()
            other.wait()


def timed(operation: str, workload: str, call: Call) -> Row:
    """Also prints the mean, since a wait for a thread with no core is rare and long."""
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < 1e3 * SECONDS_A_ROW:
        start = time.perf_counter()
        call()
        times.append(1e3 * (time.perf_counter() - start))
    low, median, high = np.percentile(times, [25, 50, 75])
    print(f"  mean of the next row: {np.mean(times):.4f}")
    return Row(operation, workload, float(median), float((high - low) / median))


def run(bench: Bench) -> Iterator[Row]:
    alone = {(size, name): call for size in SIZES for name, call in calls(SIZES[size]).items()}
    in_turn = {
        (size, f"{name} + PyTorch"): with_pytorch(call, SIZES[size])
        for (size, name), call in alone.items()
    }
    for cores in ("idle", "held"):
        with cores_held() if cores == "held" else contextlib.nullcontext():
            for (size, name), call in (alone | in_turn).items():
                if bench.only.search(workload := f"{size}, {cores}"):
                    yield timed(name, workload, call)
