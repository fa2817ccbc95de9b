"""Wherever the host's memory runs out, a search or a clustering says so in its own name."""

import subprocess
import sys

import pytest

WITH_MORE_AND_MORE_ROOM = """
import resource, sys, numpy as np, plait
rows = np.random.default_rng(0).random((400_000, 4), np.float32)
few, bounds = rows[:9], np.arange(len(rows) + 1)
call = eval("lambda: plait." + sys.argv[1])
call()  # which starts the threads
most = resource.getrlimit(resource.RLIMIT_AS)[1]
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
for room in range(0, 2**28, 2**18):
    resource.setrlimit(resource.RLIMIT_AS, (used + room, most))
    try:
        call()
        break
    except MemoryError as error:
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
        print(error)
"""


@pytest.mark.parametrize(
    "call",
    [
        "kmeans(rows, 3, iterations=1)",
        "kmeans(rows, 3, iterations=1, init=rows[:1].repeat(3, 0))",
        "train_som(rows, (2, 2), epochs=1)",
        "radius_graph(rows, few, 0.1, algorithm='insertion')",
        "radius_graph(rows[:40_000], few, rows[:40_000, 0], metric='inner_product')",
        "farthest_points(rows, 1, batch_dims=bounds)",
    ],
)
def test_the_error_names_the_call(call, monkeypatch):
    # The allocator then gives every large block back, and keeps no reserve for a thread.
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", "65536")
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")
    command = [sys.executable, "-c", WITH_MORE_AND_MORE_ROOM, call]
    errors = subprocess.check_output(command, text=True).splitlines()
    assert {error.partition(": ")[0] for error in errors} == {call.partition("(")[0]}
