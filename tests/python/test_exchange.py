"""Arrays go in as they are, and come back as the same kind, on the caller's stream."""

import subprocess
import sys
import threading
import weakref

import jax
import ml_dtypes
import numpy as np
import pytest
import torch

import plait

query = plait.query_sorted_index_with_offsets
ROWS = np.array([[1, 0], [0, 5], [-1, 7], [0, 5], [0, -2]], np.int32)
ORDER = [2, 4, 1, 3, 0]


def cloud(count, seed=0):
    return np.random.RandomState(seed).randint(-20, 20, (count, 3)).astype(np.int32)


def test_results_are_of_the_same_kind_on_the_same_device(kind):
    assert kind.host(plait.arg_sort_coordinates(kind(ROWS))).tolist() == ORDER
    rows, cuts = kind(ROWS[ORDER]), kind([0, 5], np.int32)
    for offsets in ([[0, 2]], np.array([[0, 2]]), kind([[0, 2]], np.int32)):
        assert kind.host(query(rows, rows, offsets, cuts, cuts)).tolist() == [[-1] * 5]
    points = kind(ROWS, np.float32)
    voxels = plait.voxelize(points, 1, features=points, batch_dims=[0, 2, 5])
    assert [kind.host(part).tolist() for part in voxels] == [
        [[0, 5], [1, 0], [-1, 7], [0, -2], [0, 5]],
        [[0, 5], [1, 0], [-1, 7], [0, -2], [0, 5]],
        [1, 0, 2, 4, 3],
        [1] * 5,
        [0, 2, 5],
    ]


def test_empty_inputs(kind):
    none = kind(ROWS[:0])
    assert kind.host(plait.build_sorted_index(none)).shape == (0,)
    assert kind.host(query(none, none, ROWS)).shape == (5, 0)
    assert kind.host(plait.voxelize(kind(ROWS[:0], np.float32), 1).coordinates).shape == (0, 2)


def test_strided_inputs(kind):
    wide = cloud(600).reshape(-1, 6)
    for view in (lambda a: a[::2, 1::2], lambda a: a[:8].T, lambda a: a[3:, 2:3]):
        expected = np.lexsort(view(wide).T[::-1])
        assert np.array_equal(kind.host(plait.arg_sort_coordinates(view(kind(wide)))), expected)


def test_odd_numpy_arrays():
    unaligned = np.frombuffer(b"\0" + ROWS.tobytes(), np.int32, offset=1).reshape(5, 2)
    records = np.zeros(5, [("row", np.int32, 2), ("flag", np.uint8)])
    records["row"] = ROWS
    for rows in (unaligned, records["row"], ROWS.astype(">i4"), ROWS[::-1].copy()[::-1]):
        assert plait.arg_sort_coordinates(rows).tolist() == ORDER
    with pytest.raises(TypeError, match="coordinates must not be a masked array"):
        plait.arg_sort_coordinates(np.ma.masked_less(ROWS, 0))
    with pytest.raises(TypeError, match="coordinates must have a numeric type .* object"):
        plait.arg_sort_coordinates(ROWS.astype(object))


def test_numpy_bfloat16():
    values = np.array([[1.0], [1.5], [3.0]], ml_dtypes.bfloat16)
    means = plait.voxelize(values, 1, features=values).features
    assert means.dtype == ml_dtypes.bfloat16
    assert means.tolist() == [[1.25], [3.0]]


def test_mixed_libraries_are_refused():
    with pytest.raises(TypeError, match="targets must be a NumPy array, as sources is"):
        query(ROWS, torch.from_numpy(ROWS), ROWS)


def test_mixed_devices_are_refused(cuda):
    rows = torch.from_numpy(ROWS[ORDER])
    for arguments in ((rows.cuda(), rows, rows), (rows, rows, rows.cuda())):
        with pytest.raises(ValueError, match="must be on the same device as sources"):
            query(*arguments)


def test_a_gradient_is_never_lost_in_silence(device):
    points = torch.ones(2, 1, device=device)
    for features in (points.clone().requires_grad_(), torch.nn.Parameter(points)):
        with pytest.raises(ValueError, match="voxelize: features requires a gradient"):
            plait.voxelize(points, 1, features=features)
        with torch.no_grad():
            assert plait.voxelize(points, 1, features=features).features.tolist() == [[1]]


def test_lazy_negation_and_conjugation_count(device):
    values = torch.tensor([[1 + 2j], [3 + 4j]], device=device).conj()
    assert values.imag.is_neg()
    voxels = plait.voxelize(values.imag, 1, features=values, reduce="first")
    assert voxels.coordinates.tolist() == [[-4], [-2]]
    assert voxels.features.tolist() == [[3 - 4j], [1 - 2j]]


def test_tensors_without_plain_memory_are_refused():
    with pytest.raises(TypeError, match="dense tensor"):
        plait.arg_sort_coordinates(torch.from_numpy(ROWS).to_sparse())
    with pytest.raises(ValueError, match="got meta"):
        plait.arg_sort_coordinates(torch.from_numpy(ROWS).to("meta"))


def test_jax_gets_the_integers_that_it_has(device, jax_x64):
    rows = jax.device_put(ROWS, jax.devices(device)[0])
    narrow = plait.build_sorted_index(rows)
    assert (narrow.dtype, narrow.tolist()) == (np.int32, ORDER)
    with jax_x64:
        assert plait.build_sorted_index(rows).dtype == np.int64
        far = rows.astype(np.int64) + 2**40
    with pytest.raises(ValueError, match="jax_enable_x64"):
        plait.downsample(far, 2)
    with pytest.raises(TypeError, match="eager JAX array"):
        jax.jit(plait.arg_sort_coordinates)(rows)


def test_nothing_is_kept_after_a_call(on):
    rows = on(ROWS)
    result = plait.downsample(rows, 2)
    watched = [weakref.ref(array) for array in (rows, *result[:2])]
    del rows, result
    assert [watch() for watch in watched] == [None] * 3


def test_the_gil_is_released():
    rows, inside, seen = cloud(200_000), False, threading.Event()

    def watch():
        while not seen.wait(1e-4):
            if inside:
                seen.set()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # the watcher now runs only where this thread lets go
    watcher = threading.Thread(target=watch)
    try:
        watcher.start()
        for _ in range(200):
            inside = True
            plait.arg_sort_coordinates(rows)
            inside = False
            if seen.is_set():
                break
        assert seen.is_set()
    finally:
        seen.set()
        watcher.join()
        sys.setswitchinterval(interval)


def test_a_forked_child_can_sort():
    script = """if True:
        import os, signal, numpy, plait
        rows = numpy.arange(300000, 0, -1).reshape(-1, 1)
        plait.arg_sort_coordinates(rows)
        if os.fork() == 0:
            signal.alarm(30)
            os._exit(7 if plait.arg_sort_coordinates(rows)[0] == 299999 else 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]), plait.arg_sort_coordinates(rows)[0])
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "7 299999\n"


def test_results_come_from_pytorchs_allocator(cuda):
    rows = torch.from_numpy(cloud(128 * 100)).cuda()
    before = torch.cuda.memory_allocated()
    order = plait.arg_sort_coordinates(rows)
    assert torch.cuda.memory_allocated() - before == order.nbytes


def test_work_follows_pytorchs_current_stream(cuda):
    host = cloud(5000)
    source = torch.from_numpy(host).cuda()
    rows = torch.zeros_like(source)
    plait.arg_sort_coordinates(rows)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        rows.copy_(source)
        order = plait.arg_sort_coordinates(rows, validate=False)
        assert order.tolist() == np.lexsort(host.T[::-1]).tolist()


def test_a_plan_has_read_its_jax_input_before_jax_can_reuse_it(cuda):
    jax = pytest.importorskip("jax")
    table = jax.device_put(np.zeros((1, 1000), np.int32), jax.devices("cuda")[0])
    for _ in range(2):  # loading a kernel waits anyway
        torch.cuda._sleep(200_000_000)
        plait.ConvPlan(table, 1, validate=False)
        assert torch.cuda.default_stream().query()


def test_work_follows_cupys_current_stream(cuda):
    cupy = pytest.importorskip("cupy")
    rows = cupy.asarray(ROWS[ORDER])
    with cupy.cuda.Stream(non_blocking=True) as stream:
        query(rows, rows, rows, validate=False)
        stream.begin_capture()
        answer = query(rows, rows, [[0, 0]], validate=False)
        graph = stream.end_capture()
        answer.fill(-7)
        graph.launch(stream)
        assert answer.tolist() == [[0, 1, 3, 3, 4]]


@pytest.mark.parametrize("bounds", [(-20, 20), None])
def test_a_graph_captures_sort_and_map(cuda, bounds):
    offsets, cuts = plait.kernel_offsets(3, 3), [0, 100, 30_000]

    def pipeline(rows):
        rows = rows[plait.arg_sort_coordinates(rows, cuts, bounds=bounds, validate=False)]
        return query(rows, rows, offsets, cuts, cuts, validate=False)

    rows = torch.from_numpy(cloud(30_000)).cuda()
    pipeline(rows)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(ValueError, match="cannot capture"):
            query(rows, rows, offsets)
        answer = pipeline(rows)
    for seed in (1, 2):
        rows.copy_(torch.from_numpy(cloud(30_000, seed)))
        graph.replay()
        assert np.array_equal(answer.cpu(), pipeline(cloud(30_000, seed)))
