"""The CPU's threads, beside the OpenMP runtimes that other packages load."""

import ctypes.util
import os
import subprocess
import sys

import pytest

PRELUDE = """
import ctypes, os, pathlib
import numpy as np
import plait
from plait import _core

def work():
    rows = np.random.default_rng(0).integers(99, size=(200_000, 3))
    assert (plait.arg_sort_coordinates(rows) == np.lexsort(rows.T[::-1])).all()

def others():
    return {int(task) for task in os.listdir("/proc/self/task")} - {os.getpid()}
"""
FORK = """
work()
child = os.fork()
if child == 0:
    work()
    os._exit(0 if len(others()) == 2 else 1)
assert os.waitpid(child, 0)[1] == 0
work()
"""


def run(script, before="", **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    environment = inherited | {"OPENBLAS_NUM_THREADS": "1"} | variables
    command = [sys.executable, "-c", before + PRELUDE + script]
    return subprocess.check_output(command, env=environment, text=True, timeout=120).split()


@pytest.fixture(params=["gomp", "omp"], ids=["GNU", "LLVM"])
def runtime(request):
    return ctypes.util.find_library(request.param) or pytest.skip(f"no lib{request.param}")


def test_a_fork_works_and_the_child_has_threads():
    run(FORK, OMP_NUM_THREADS="3")


def test_a_fork_works_under_a_preloaded_runtime(runtime):
    run(FORK, OMP_NUM_THREADS="3", LD_PRELOAD=runtime)


def test_a_runtime_loaded_later_sets_the_count_and_a_fork_keeps_it(runtime):
    script = f"""
print(_core.threads())
ctypes.CDLL({runtime!r}, os.RTLD_GLOBAL).omp_set_num_threads(3)
print(_core.threads(), flush=True)
if os.fork() == 0:
    work()
    os._exit(0)
assert os.wait()[1] == 0
print(_core.threads())
"""
    assert run(script, OMP_NUM_THREADS="5") == ["5", "3", "3"]


def test_threads_use_all_places_of_a_runtime_that_pins_the_main_thread(runtime):
    script = "work(); print(*sorted(set().union(*map(os.sched_getaffinity, others()))))"
    cores = run(script, OMP_NUM_THREADS="3", OMP_PROC_BIND="true", LD_PRELOAD=runtime)
    assert set(map(int, cores)) == os.sched_getaffinity(0)


def test_pytorch_sets_the_count():
    pytest.importorskip("torch")
    assert run("import torch; torch.set_num_threads(5); print(_core.threads())") == ["5"]


def test_plait_loads_no_openmp_runtime():
    assert run("work(); print('omp.so' in pathlib.Path('/proc/self/maps').read_text())") == [
        "False"
    ]


@pytest.mark.parametrize(("setting", "threads"), [("", "1"), ("0", "1"), ("x", "1"), ("4,2", "4")])
def test_the_count_is_the_setting_or_else_the_affinity_mask(setting, threads):
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert run("print(_core.threads())", pin, OMP_NUM_THREADS=setting) == [threads]
