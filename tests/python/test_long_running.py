"""What a server or a training loop needs of every operation: threads, no leaks, and recovery."""

import ctypes
import gc
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from failing_allocations import on_host

import plait
from bench.workloads.operations import basic_operations, every_operation
from plait._exchange import DeviceArray

NAMES = list(every_operation(np.asarray, "cpu", 16, 0))
QUICK = list(basic_operations(np.asarray, 16, 0))


def test_eight_threads_call_every_operation_at_once(on):
    def answers(calls, names):
        return {name: on_host(calls[name]()) for name in names}

    own = [every_operation(on, on.device, 3000, seed) for seed in range(4)]
    expected = [answers(calls, NAMES) for calls in own]
    together = threading.Barrier(8)

    def work(thread):
        """Two threads share each set of inputs, plans and indexes."""
        names = np.random.default_rng(thread).permutation(NAMES).tolist()
        with torch.cuda.stream(torch.cuda.Stream()) if on.device == "cuda" else nullcontext():
            together.wait()
            return [answers(own[thread % 4], order) for order in (NAMES, names)]

    with ThreadPoolExecutor(8) as pool:
        for thread, rounds in enumerate(pool.map(work, range(8))):
            np.testing.assert_equal(rounds, [expected[thread % 4]] * 2)


class HeapUse(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = [(f"field{i}", ctypes.c_size_t) for i in range(10)]


def in_use(device):
    """Bytes of the C heap, Python's small objects, and bytes of the GPU."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = HeapUse
    heap = mallinfo()
    on_gpu = torch.cuda.memory_allocated() if device == "cuda" else 0
    return np.array([heap.field4 + heap.field7, sys.getallocatedblocks(), on_gpu])


@pytest.fixture(scope="module")
def small_calls(on):
    """While they are in use, the collector skips all older objects, which makes `in_use` quick."""
    gc.freeze()
    yield every_operation(on, on.device, 16, 0)
    gc.unfreeze()


def growth(call, times, device):
    before = in_use(device)
    for _ in range(times):
        call()
    return in_use(device) - before


@pytest.mark.parametrize("name", QUICK)
def test_ten_thousand_calls_leak_nothing(on, small_calls, name):
    growth(small_calls[name], 1500, on.device)  # fills caches and the driver's queues
    heap, objects, on_gpu = growth(small_calls[name], 10_000, on.device)
    assert heap < 10_000 * 16  # the least allocation takes 32 bytes
    assert objects < 1000
    assert on_gpu <= 0


@pytest.mark.parametrize("name", [name for name in NAMES if name not in QUICK])
def test_memory_stops_growing(on, small_calls, name):
    """A leak grows in every round, while caches and the driver's queues get full."""
    for _ in range(12):
        heap, objects, on_gpu = growth(small_calls[name], 500, on.device)
        if heap < 500 * 16 and objects < 50 and on_gpu <= 0:
            return
    pytest.fail(f"500 calls kept {heap} bytes, {objects} objects and {on_gpu} bytes of the GPU")


@pytest.fixture(scope="module")
def failed_allocations(on):
    here = Path(__file__).parent
    search_path = os.pathsep.join(filter(None, [str(here.parents[1]), os.getenv("PYTHONPATH")]))
    command = [sys.executable, here / "failing_allocations.py", on.device]
    environment = os.environ | {"PYTHONPATH": search_path}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    return dict(map(json.loads, done.stdout.splitlines())), done.stderr


@pytest.mark.parametrize("name", NAMES)
def test_the_call_after_any_failed_allocation_works(failed_allocations, name):
    outcomes, errors = failed_allocations
    assert outcomes.get(name, errors) == "recovers"


@pytest.mark.parametrize("library", ["torch", "cupy", "plait"])
def test_the_call_after_running_out_of_gpu_memory_works(cuda, library):
    points = np.arange(1_000_000, dtype=np.float32)[:, None]
    if library == "plait":
        many, few = DeviceArray.of(points), DeviceArray.of(points[:3])
    else:
        module = pytest.importorskip(library)
        many = module.from_numpy(points).cuda() if library == "torch" else module.asarray(points)
        few = many[:3]
    with pytest.raises(MemoryError, match="knn"):
        plait.knn(many, many, 500_000)
    nearest = plait.knn(few, few, 1, exclude_self=True).indices
    assert (np.asarray(nearest) if library == "plait" else nearest).tolist() == [[1], [0], [1]]


@pytest.mark.parametrize("threads", ["1", "2"])
def test_ctrl_c_ends_a_call_that_would_take_hours(threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    program = """
import signal, numpy as np, plait
points = np.random.default_rng(0).random((4_000_000, 8), np.float32)
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.5)
try:
    plait.knn(points, points, 4, algorithm="insertion")
except KeyboardInterrupt:
    print(plait.knn(points[:3], points[:3], 1).indices.tolist())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert done.stdout == b"[[0], [1], [2]]\n", done.stderr


def test_importing_loads_nothing_heavy_and_leaves_the_gpu_alone():
    program = """
import sys, numpy.typing
before = set(sys.modules)
import plait
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
print("libcuda.so" in open("/proc/self/maps").read())
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"plait", b"False"]
