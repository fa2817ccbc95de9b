import copy
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plait
from plait import ConvPlan, sparse_conv, sparse_conv_input_grad, sparse_conv_weight_grad

LINE = [[-1, 0, 1], [0, 1, 2], [1, 2, -1]]  # points 0, 1, 2 under a kernel of size 3


def products(on, table, x, w, dy, **options):
    plan = ConvPlan(on(table, np.int32), len(x))
    x, w, dy = on(x), on(w), on(dy)
    return (
        on.host(sparse_conv(x, w, plan, **options)),
        on.host(sparse_conv_input_grad(dy, w, plan, **options)),
        on.host(sparse_conv_weight_grad(x, dy, plan, **options)),
    )


def reference(table, x, w, dy, groups):
    taps, inner, outer = w.shape
    xs, dys = x.reshape(len(x), groups, inner), dy.reshape(len(dy), groups, outer // groups)
    ws = w.reshape(taps, inner, groups, outer // groups)
    y, dx, dw = np.zeros_like(dys), np.zeros_like(xs), np.zeros_like(ws)
    for k, row in enumerate(table):
        hit = row >= 0
        y[hit] += np.einsum("ngi,igo->ngo", xs[row[hit]], ws[k])
        np.add.at(dx, row[hit], np.einsum("ngo,igo->ngi", dys[hit], ws[k]))
        dw[k] = np.einsum("ngi,ngo->igo", xs[row[hit]], dys[hit])
    return y.reshape(dy.shape), dx.reshape(x.shape), dw.reshape(w.shape)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_three_points_in_every_library(kind, dtype):
    x, w, dy = np.array([[1], [2], [3]], dtype), np.ones((3, 1, 1), dtype), np.ones((3, 1), dtype)
    results = products(kind, LINE, x, w, dy)
    assert [r.ravel().tolist() for r in results] == [[3, 6, 5], [2, 3, 2], [3, 6, 5]]
    assert {r.dtype for r in results} == {np.dtype(dtype)}
    biased = sparse_conv(
        kind(x), kind(w), ConvPlan(kind(LINE, np.int32), 3), bias=kind([10], dtype)
    )
    assert kind.host(biased).ravel().tolist() == [13, 16, 15]


@given(
    seed=st.integers(0, 1000),
    taps=st.sampled_from([1, 2, 8, 27, 33, 70]),
    sources=st.sampled_from([0, 1, 40, 300]),
    targets=st.sampled_from([0, 1, 40, 300]),
    groups=st.sampled_from([1, 1, 2, 8]),
    inner=st.sampled_from([0, 1, 3, 8, 17]),
    outer=st.sampled_from([0, 1, 3, 8, 17]),
    dtype=st.sampled_from([np.float16, np.float32, np.float64]),
)
def test_any_map_gives_exact_sums(on, seed, taps, sources, targets, groups, inner, outer, dtype):
    rng = np.random.default_rng(seed)
    table = rng.integers(-1, sources, (taps, targets))
    table[rng.random(table.shape) < 0.7] = -1
    shapes = (sources, groups * inner), (taps, inner, groups * outer), (targets, groups * outer)
    values = [rng.integers(-2, 3, shape).astype(float) for shape in shapes]
    results = products(on, table, *(v.astype(dtype) for v in values), groups=groups)
    for result, expected in zip(results, reference(table, *values, groups), strict=True):
        np.testing.assert_array_equal(result, expected.astype(dtype), strict=True)


@pytest.mark.parametrize(("groups", "inner", "outer"), [(1, 64, 64), (1, 256, 128), (2, 67, 130)])
@pytest.mark.parametrize("lowest", [-1, 0.5], ids=["mixed signs", "positive"])
def test_wide_float32_keeps_its_precision(on, groups, inner, outer, lowest):
    """Long sums of one sign show any bias, such as a tensor core's truncation."""
    rng = np.random.default_rng(0)
    table = np.stack([rng.permutation(300) for _ in range(5)])
    shapes = (300, groups * inner), (5, inner, groups * outer), (300, groups * outer)
    values = [rng.uniform(lowest, 1, shape).astype(np.float32) for shape in shapes]
    expected = reference(table, *(v.astype(float) for v in values), groups)
    for result, exact in zip(products(on, table, *values, groups=groups), expected, strict=True):
        error = (result - exact) / abs(exact).max()
        assert abs(error).max() < 3e-6
        assert abs(error.mean()) < 2e-7


def test_wide_float32_copies_exactly_and_keeps_infinities(on):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(200, 128)) * 10.0 ** rng.integers(-20, 20, (200, 128))).astype(np.float32)
    plan = ConvPlan(on([np.arange(200)], np.int32), 200)
    copied = sparse_conv(on(x), on(np.eye(128)[None], np.float32), plan)
    np.testing.assert_array_equal(on.host(copied), x)

    x[7, 3] = np.inf
    w = rng.normal(size=(1, 128, 128)).astype(np.float32)
    y = on.host(sparse_conv(on(x), on(w), plan))
    np.testing.assert_array_equal(y[7], np.inf * w[0, 3])
    assert np.isfinite(np.delete(y, 7, axis=0)).all()


@pytest.mark.parametrize(("stride", "groups"), [(1, 1), (2, 1), (1, 4), (2, 32)])
@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [("float64", 1e-13), ("float32", 1e-5), ("tf32", 3e-3), ("float16", 1e-3), ("bfloat16", 8e-3)],
)
def test_equals_dense_conv3d(device, stride, groups, dtype, tolerance):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    options = {"groups": groups, "tf32": dtype == "tf32"}
    dtype = getattr(torch, dtype, torch.float32)
    cells = (torch.rand(8, 8, 8) < 0.4).nonzero()
    targets = plait.downsample(cells, stride).coordinates
    table = plait.query_sorted_index_with_offsets(cells, targets, plait.kernel_offsets(3, 3))
    shapes = (len(cells), 32), (27, 32 // groups, 32), (len(targets), 32)
    x, w, dy = (torch.randn(shape).to(dtype).double().requires_grad_() for shape in shapes)
    grid = torch.zeros(8, 8, 8, 32, dtype=torch.float64).index_put(tuple(cells.T), x)
    kernel = w.permute(2, 1, 0).reshape(32, -1, 3, 3, 3)
    dense = torch.conv3d(grid.permute(3, 0, 1, 2)[None], kernel, None, stride, 1, 1, groups)
    y = dense[0].permute(1, 2, 3, 0)[tuple(targets.T // stride)]
    expected = y, *torch.autograd.grad(y, (x, w), dy)

    plan = ConvPlan(table.to(device), len(cells))
    x, w, dy = (v.detach().to(device, dtype) for v in (x, w, dy))
    calls = (sparse_conv, x, w), (sparse_conv_input_grad, dy, w), (sparse_conv_weight_grad, x, dy)
    for (function, a, b), exact in zip(calls, expected, strict=True):
        result = function(a, b, plan, **options)
        assert result.dtype == dtype
        assert (result.cpu() - exact).abs().max() <= tolerance * exact.abs().max()
        assert torch.equal(result, function(a, b, plan, **options))


def test_gradcheck_where_targets_share_a_source(device):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    plan = ConvPlan(torch.tensor([[0, 0, 0, 2], [1, -1, 1, 0]], device=device), 3)

    class Convolve(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(x, w)
            return sparse_conv(x, w, plan)

        @staticmethod
        def backward(ctx, dy):
            x, w = ctx.saved_tensors
            return sparse_conv_input_grad(dy, w, plan), sparse_conv_weight_grad(x, dy, plan)

    options = {"dtype": torch.float64, "device": device, "requires_grad": True}
    inputs = torch.randn(3, 2, **options), torch.randn(2, 2, 3, **options)
    assert torch.autograd.gradcheck(Convolve.apply, inputs)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(("channels", "groups"), [(3, 1), (40, 1), (128, 1), (24, 2), (8, 8)])
def test_nan_reaches_only_neighbours(on, dtype, channels, groups):
    table = np.array([[-1, 0, 1, 2, 3], [0, 1, 2, 3, 4], [1, 2, 3, 4, -1]])
    x = np.ones((5, channels), dtype)
    x[0, -1] = np.nan
    w = np.ones((3, channels // groups, channels), dtype)
    expected = reference(table, x, w, x, groups)
    for result, exact in zip(products(on, table, x, w, x, groups=groups), expected, strict=True):
        np.testing.assert_array_equal(result, exact)
    assert np.isnan(expected[0]).any(axis=1).tolist() == [True, True, False, False, False]


def test_strided_and_unaligned_arguments(on):
    rng = np.random.default_rng(0)
    x, w = rng.integers(-2, 3, 3 * 32 + 1).astype(np.float16), rng.integers(-2, 3, (32, 32, 3))
    w = w.astype(np.float16)
    expected = reference(np.array(LINE), *[x[1:].reshape(3, 32), w.T, x[1:].reshape(3, 32)], 1)
    plan = ConvPlan(on(np.transpose(LINE).copy()).T, 3)
    x, w = on(x)[1:].reshape(3, 32), on(w).swapaxes(0, 2)
    np.testing.assert_array_equal(on.host(sparse_conv(x, w, plan)), expected[0])
    np.testing.assert_array_equal(on.host(sparse_conv_input_grad(x, w, plan)), expected[1])
    np.testing.assert_array_equal(on.host(sparse_conv_weight_grad(x, x, plan)), expected[2])


def test_no_buffer_has_the_size_of_hits_times_channels():
    cells = np.argwhere(np.ones((20, 20, 20)))
    table = plait.query_sorted_index_with_offsets(cells, cells, plait.kernel_offsets(3, 3))
    x, w = np.ones((len(cells), 64), np.float32), np.ones((27, 64, 64), np.float32)
    tracemalloc.start()  # it sees NumPy's allocator, which scratch comes from
    try:
        plan = ConvPlan(table, len(cells))
        sparse_conv(x, w, plan)
        sparse_conv_input_grad(x, w, plan)
        sparse_conv_weight_grad(x, x, plan)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert x.nbytes < peak < (table >= 0).sum() * x[0].nbytes / 3


def test_a_plan_owns_its_map(on):
    table = on(LINE)
    plan = copy.deepcopy(ConvPlan(table, 4))
    table[:] = 0
    gradient = sparse_conv_input_grad(on(np.ones((3, 1))), on(np.ones((3, 1, 1))), plan)
    assert on.host(gradient).ravel().tolist() == [2, 3, 2, 0]
    assert repr(plan) == "ConvPlan(kernel_volume=3, num_sources=4, num_targets=3)"
    with pytest.raises(TypeError, match="store its kernel map"):
        pickle.dumps(plan)


@pytest.mark.parametrize("entry", [3, -2, 2**32])
def test_an_entry_out_of_range(on, entry):
    table = on([[0, 1], [entry, 2]])
    with pytest.raises(ValueError, match=rf"below num_sources, 3, got {entry} at \[1, 0\]"):
        ConvPlan(table, 3)
    plan = ConvPlan(table, 3, validate=False)
    result = sparse_conv(on(np.ones((3, 1))), on(np.ones((2, 1, 1))), plan)
    assert on.host(result).ravel().tolist() == [1, 2]


def test_arguments_that_do_not_fit(on):
    plan = ConvPlan(on(LINE), 3)

    def ones(*shape, dtype=np.float32):
        return on(np.ones(shape, dtype))

    x, w = ones(3, 4), ones(3, 4, 6)
    for error, words, call in [
        (TypeError, "int32 or int64", lambda: ConvPlan(x, 3)),
        (ValueError, r"\[K, targets\]", lambda: ConvPlan(on([0]), 3)),
        (ValueError, "num_sources must be from 0", lambda: ConvPlan(on(LINE), -1)),
        (ValueError, "num_sources must be from 0", lambda: ConvPlan(on(LINE), 2**31)),
        (TypeError, "must be a ConvPlan", lambda: sparse_conv(x, w, on(LINE))),
        (TypeError, "features must be float16", lambda: sparse_conv(on(LINE), w, plan)),
        (TypeError, "type of features", lambda: sparse_conv(x, ones(3, 4, 6, dtype=float), plan)),
        (ValueError, "plan's 3 sources", lambda: sparse_conv(ones(2, 4), w, plan)),
        (ValueError, "plan's 3 offsets", lambda: sparse_conv(x, ones(2, 4, 6), plan)),
        (ValueError, r"\[K, 2, C_out\]", lambda: sparse_conv(x, w, plan, groups=2)),
        (ValueError, "divide the 4 input", lambda: sparse_conv(x, w, plan, groups=3)),
        (ValueError, "divide the 6 output", lambda: sparse_conv(x, w, plan, groups=4)),
        (ValueError, "groups must be from 1", lambda: sparse_conv(x, w, plan, groups=0)),
        (ValueError, r"bias must have shape \[6\]", lambda: sparse_conv(x, w, plan, bias=ones(4))),
        (ValueError, "match output_grad", lambda: sparse_conv_input_grad(x, w, plan)),
        (ValueError, "plan's 3 targets", lambda: sparse_conv_weight_grad(x, ones(4, 6), plan)),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_a_graph_captures_a_plan_and_prepared_gradients(cuda):
    torch = pytest.importorskip("torch")
    table = torch.tensor(LINE, device="cuda")
    x, w = torch.zeros(3, 32, device="cuda").half(), torch.ones(3, 32, 32, device="cuda").half()
    plan = ConvPlan(table, 3)
    plan.prepare_gradients()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = sparse_conv(x, w, ConvPlan(table, 3, validate=False))
        dw = sparse_conv_weight_grad(x, y, plan)
    x.fill_(1)
    graph.replay()
    assert y[:, 0].tolist() == [64, 96, 64]
    assert dw[:, 0, 0].tolist() == [160, 224, 160]


@pytest.mark.large
def test_more_than_two_to_the_31_elements(cuda):
    torch = pytest.importorskip("torch")
    rows = 2**24 + 1000
    line = torch.arange(rows, dtype=torch.int32, device="cuda")[:, None]
    plan = ConvPlan(plait.query_sorted_index_with_offsets(line, line, [[-1], [0], [1]]), rows)
    for dtype in torch.float16, torch.float32:
        x = torch.zeros(rows, 128, dtype=dtype, device="cuda")
        x[-100:] = 1
        w = torch.eye(128, dtype=dtype, device="cuda").expand(3, -1, -1)
        for function in sparse_conv, sparse_conv_input_grad:
            y = function(x, w, plan)
            assert y[-102:, -1].tolist() == [0, 1, 2, *[3] * 98, 2]
            assert not y[:-101].any()
        assert sparse_conv_weight_grad(x, x, plan)[:, 5, 7].tolist() == [99, 100, 99]
