import asyncio
import gc
import multiprocessing
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest

from plait import TensorPermutation, _core

EXAMPLE = [0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11]


def example_plan(**options):
    return TensorPermutation((2, 3, 2), (7, 8, 9), (9, 7, 8), **options)


def address(array):
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr()


@pytest.fixture
def buffers(on):
    return on(np.arange(12), np.float32), on(np.full(12, -1), np.float32)


def test_flat_buffers_are_column_major_and_may_be_longer(on):
    b = on(np.full(13, -1), np.float32)
    plan = example_plan()
    plan.execute(on(np.arange(30) / 2, np.float32)[::2], b)
    assert on.host(b).tolist() == [*EXAMPLE, -1]
    assert (plan.extent_a, plan.extent_b) == ((2, 3, 2), (2, 2, 3))


@pytest.mark.parametrize("order", "FC")
def test_shaped_arrays_keep_their_own_strides(on, order):
    host = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    plan = TensorPermutation((2, 3, 4), "abc", ["c", "a", "b"], out_dtype="float64", order=order)
    shaped, flat = on(np.zeros((4, 2, 3))), on(np.zeros(24))
    plan.execute(on(host), shaped, 2)
    plan.execute(on(host), flat)
    assert (on.host(shaped) == 2 * host.transpose(2, 0, 1)).all()
    assert (on.host(flat) == host.transpose(2, 0, 1).ravel(order)).all()


@pytest.mark.parametrize("named", [False, True])
def test_raw_pointers(on, buffers, named):
    with example_plan(device=on.device if named else None) as plan:
        plan.execute(*map(address, buffers))
        assert on.host(buffers[1]).tolist() == EXAMPLE
        for bad in (0, -4, 2**64):
            with pytest.raises(ValueError, match="b must be an array or an address"):
                plan.execute(address(buffers[0]), bad)
        with pytest.raises(ValueError, match="TensorPermutation: a must be aligned to 4 bytes"):
            plan.execute(address(buffers[0]) + 1, buffers[1])


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_a_librarys_cpu_device_is_the_cpu(library):
    module = pytest.importorskip(library)
    device = module.device("cpu", 0) if library == "torch" else module.devices("cpu")[0]
    b = np.empty(12, np.float32)
    example_plan(device=device).execute(np.arange(12, dtype=np.float32), b)
    assert b.tolist() == EXAMPLE


def test_empty_and_scalar(on):
    TensorPermutation((0, 3), "ij", "ji").execute(0, 0)
    b = on(0, np.float32)
    TensorPermutation((), (), (), op="neg").execute(on([5], np.float32), b)
    assert on.host(b) == -5


def test_cancel_wait_and_await(on, buffers):
    cancel = threading.Event()
    cancel.set()

    async def main():
        async with example_plan() as plan:
            completion = plan.execute_async(*buffers, cancel=cancel)
            await completion
            assert completion.done()
            assert completion.cancelled()
            assert (on.host(buffers[1]) == -1).all()
            cancel.clear()
            completion = plan.execute_async(*buffers, cancel=cancel)
            await completion
            assert completion.done()
            assert not completion.cancelled()
        return plan

    plan = asyncio.run(main())
    assert on.host(buffers[1]).tolist() == EXAMPLE
    plan.close()
    for method in (plan.execute, plan.execute_async):
        with pytest.raises(ValueError, match="the plan is closed"):
            method(*buffers)


def test_an_asynchronous_call_keeps_its_arrays_alive():
    a, b = np.ones((900, 900), np.float32), np.zeros((900, 900), np.float32)
    with TensorPermutation(a.shape, "ij", "ji") as plan:
        plan.execute_async(a, b)
        watched = weakref.ref(a)
        del a
        gc.collect()
        assert watched() is not None
    assert b.all()
    assert watched() is None


def test_a_long_queue_runs_in_order_on_one_thread():
    def threads():
        return len(list(Path("/proc/self/task").iterdir()))

    a, b = np.ones((700, 700)), np.zeros((700, 700))
    before = threads()
    with TensorPermutation(a.shape, "ij", "ji", "float64") as plan:
        for _ in range(100):
            plan.execute_async(a, b, 2)
            plan.execute_async(b, a)
        assert threads() < before + 3 * _core.threads() + 10  # the pool's threads come too
    assert (a == 2.0**100).all()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_an_idle_plan_works_after_a_fork():
    a, b, plan = np.arange(12, dtype=np.float32), np.empty(12, np.float32), example_plan()
    plan.execute_async(a, b, 2).wait()

    def work():
        plan.execute_async(a, b).wait()
        assert b.tolist() == EXAMPLE

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_cuda_work_waits_its_turn_on_the_callers_stream(cuda):
    torch = pytest.importorskip("torch")
    a, b, stream = torch.zeros(12).cuda(), torch.zeros(12).cuda(), torch.cuda.Stream()
    values, plan = torch.arange(12.0).cuda(), example_plan(stream=stream)
    plan.execute(a, b)  # loading a kernel can wait for the whole device
    with torch.cuda.stream(stream):
        torch.cuda._sleep(200_000_000)
        a.copy_(values)
    completion = plan.execute_async(a, b)
    assert not completion.done()
    completion.wait()
    assert b.tolist() == EXAMPLE
    with pytest.raises(ValueError, match="must be on the plan's device"):
        example_plan(device="cuda:0").execute(address(np.zeros(12)), b)


def test_cuda_launches_that_follow_closely_see_each_others_results(cuda):
    torch = pytest.importorskip("torch")
    start = torch.rand(2048, 2048, device="cuda")
    a, b = start.clone(), torch.empty_like(start)
    plan = TensorPermutation(a.shape, "ij", "ji", blocking=False)
    plan.execute(a, b, 2)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        with pytest.raises(ValueError, match="blocking set to false"):
            plan.execute_async(a, b)
        for _ in range(10):
            plan.execute(a, b, 2)
            plan.execute(b, a)
    graph.replay()
    assert a.equal(start * 1024)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"extent_a": (2,)}, ValueError, "a label for each of the 1 extents"),
        ({"extent_a": (2, -3)}, ValueError, "must not be negative"),
        ({"extent_a": (2**40, 2**40)}, ValueError, "overflows"),
        ({"extent_a": (2, 2**63)}, ValueError, "must fit int64"),
        ({"extent_a": None}, TypeError, "extent_a must be an integer"),
        ({"mode_a": (0, 0)}, ValueError, "0 is repeated"),
        ({"mode_b": (0, 0)}, ValueError, "0 is repeated"),
        ({"mode_b": (0, 5)}, ValueError, "5 is not among"),
        ({"mode_b": (0,)}, ValueError, "1 is missing"),
        ({"mode_a": "ij", "mode_b": "jk"}, ValueError, "'k' is not among"),
        ({"mode_a": ["row", "col"]}, TypeError, "mode_a must hold integers or single letters"),
        ({"dtype": "uint8", "op": "exp"}, ValueError, "op must be identity"),
        ({"dtype": "bfloat16", "out_dtype": "float16"}, TypeError, "cannot convert"),
        ({"dtype": "real"}, TypeError, "dtype must be a type"),
        ({"order": "K"}, ValueError, "order must be one of"),
        ({"device": "tpu"}, ValueError, "device must be"),
        ({"stream": "mine"}, TypeError, "stream must be"),
    ],
)
def test_bad_plans(change, error, words):
    with pytest.raises(error, match=f"TensorPermutation: .*{words}"):
        TensorPermutation(**{"extent_a": (2, 3), "mode_a": (0, 1), "mode_b": (1, 0), **change})


@pytest.mark.parametrize("method", ["execute", "execute_async"])
def test_bad_operands_leave_b_alone(on, buffers, method):
    a, b = buffers
    execute = getattr(example_plan(), method)
    for operands, error, words in [
        ((a[:11], b), ValueError, "a is too short"),
        ((a, b[:11]), ValueError, "b is too short"),
        ((a.reshape(3, 4), b), ValueError, "a must be flat or have shape"),
        ((on(np.arange(12.0)), b), TypeError, "a must be float32"),
        ((b, b), ValueError, "must not overlap"),
        (([0.0] * 12, b), TypeError, "a must be a NumPy"),
    ]:
        with pytest.raises(error, match=words):
            execute(*operands)
    assert (on.host(b) == -1).all()
