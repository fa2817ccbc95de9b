"""GPUs that are not a whole H100, and plans that meet several streams."""

import os
import subprocess
import sys

import numpy as np
import pytest

import plait
from plait.sparse import Matmul, NamedFormats, Tensor

SORT = """
import numpy as np
import plait
from plait._exchange import DeviceArray

rows = np.random.default_rng(0).integers(0, 1000, (500_000, 3), np.int32)
order = np.asarray(plait.arg_sort_coordinates(DeviceArray.of(rows, 0)))
assert np.array_equal(order, np.lexsort(rows.T[::-1]))
"""

SORT_IN_A_GREEN_CONTEXT = """
import torch
from torch.cuda.green_contexts import GreenContext

import plait

rows = torch.randint(1000, (500_000, 3), dtype=torch.int32)
on_gpu = rows.cuda()
context = GreenContext.create(num_sms=16, device_id=0)
context.set_context()
assert torch.equal(plait.arg_sort_coordinates(on_gpu).cpu(), plait.arg_sort_coordinates(rows))
context.pop_context()
"""

SORT_ON_A_NEW_THREAD = f"""
import ctypes
from concurrent.futures import ThreadPoolExecutor

def work():
    exec({SORT!r}, {{}})
    context = ctypes.c_void_p(1)
    assert ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context)) == 0
    return context.value

assert ThreadPoolExecutor(1).submit(work).result() is None
"""


def run(script, limits=""):
    return subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"PLAIT_DEVICE_LIMITS": limits},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


@pytest.mark.parametrize("limits", ["memory_pools=0", "multiprocessors=1,shared=101376"])
def test_a_lesser_card_sorts(cuda, limits):
    done = run(SORT, limits)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("limits", "words"),
    [("capability=75", "needs compute capability 8.0 or later"), ("shared=lots", "DEVICE_LIMITS")],
)
def test_an_old_card_or_a_bad_setting_is_named(cuda, limits, words):
    assert words in run(SORT, limits).stderr


def test_the_sort_fits_a_green_context(cuda):
    pytest.importorskip("torch.cuda.green_contexts")
    done = run(SORT_IN_A_GREEN_CONTEXT)
    assert done.returncode == 0, done.stderr


def test_a_call_leaves_a_thread_without_a_context_as_it_was(cuda):
    """To give it one, the first GPU's, would take memory from a GPU that it may never use."""
    done = run(SORT_ON_A_NEW_THREAD)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("kept", ["ConvPlan", "KnnIndex", "Matmul"])
def test_a_dropped_plan_outlasts_the_work_of_another_stream(cuda, kept):
    torch = pytest.importorskip("torch")
    rows = torch.rand(5000, 3, device="cuda")
    if kept == "ConvPlan":
        plan = plait.ConvPlan(torch.arange(5000, dtype=torch.int32, device="cuda")[None], 5000)
        weights = torch.eye(3, device="cuda")[None]
        use = lambda plan: plait.sparse_conv(rows, weights, plan)  # noqa: E731
    elif kept == "KnnIndex":
        plan = plait.KnnIndex(rows, algorithm="spatial")
        use = lambda plan: plan.query(rows, 2, validate=False).distances  # noqa: E731
    else:
        matrix = Tensor.from_package(torch.eye(5000, device="cuda")).convert(NamedFormats.CSR)
        plan = Matmul(matrix, rows)
        use = lambda plan: plan.execute()  # noqa: E731
    expected = use(plan).cpu()
    other = torch.cuda.Stream()
    with torch.cuda.stream(other):
        use(plan)  # so that the next call allocates nothing from the driver
        torch.cuda._sleep(200_000_000)
        result = use(plan)
    del plan
    assert other.query()
    assert np.array_equal(result.cpu(), expected)
