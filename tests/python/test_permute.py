import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plait
from bench.workloads.permutations import suites

TYPES = ["bool", "uint8", "int16", "float16", "float32", "int64", "complex64", "complex128"]


def noise(shape, dtype, seed=0):
    dtype = np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    values = np.random.default_rng(seed).integers(2 if dtype == "bool" else 256, size=size)
    return values.astype(np.uint8).view(dtype).reshape(shape)


def same_bits(a, b):
    return (a.shape, a.dtype, a.tobytes()) == (b.shape, b.dtype, b.tobytes())


@st.composite
def sliced_cases(draw):
    extents = st.sampled_from([1, 2, 3, 4, 7, 16, 33, 64, 130])
    shape = draw(st.lists(extents, max_size=5).filter(lambda shape: math.prod(shape) < 2e5))
    window = [slice(draw(st.integers(0, 1)), None, draw(st.integers(1, 2))) for _ in shape]
    return shape, (*window, ...), draw(st.permutations(range(len(shape))))


@given(sliced_cases(), st.sampled_from(TYPES), st.booleans())
def test_any_view_equals_numpys_transpose(on, case, dtype, whole):
    shape, window, axes = case
    host, window = noise(shape, dtype), ... if whole else window
    expected = host[window].transpose(axes)
    assert same_bits(on.host(plait.permute(on(host)[window], axes)), expected)

    wide = np.zeros((*expected.shape, 2), dtype)
    out = on(wide)
    plait.permute(on(host)[window], axes, out=out[..., 1])
    wide[..., 1] = expected
    assert same_bits(on.host(out), wide)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_smaller_versions_of_the_practical_suite(on, dtype):
    for case in suites["practical"][:-2]:
        shape = list(case.shape)
        while math.prod(shape) > 1e5:
            shape[np.argmax(shape)] //= 2
        host = noise(shape, dtype)
        assert same_bits(on.host(plait.permute(on(host), case.axes)), host.transpose(case.axes))


def test_a_result_too_large_for_the_cache(on):
    host = np.arange(1531 * 1409, dtype=np.float32).reshape(1531, 1409)
    assert same_bits(on.host(plait.permute(on(host), (1, 0))), host.T)
    assert same_bits(on.host(plait.permute(on(host), (1, 0), alpha=2, op="neg")), -2 * host.T)


def test_every_library_gets_its_own_kind_back(kind):
    host = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4)
    for axes in ("nchw->nhwc", "n c h w -> n h w c", (0, -2, -1, 1), np.array([0, 2, 3, 1])):
        assert same_bits(kind.host(plait.permute(kind(host), axes)), host.transpose(0, 2, 3, 1))


def test_reversed_broadcast_and_rank_64():
    host = np.broadcast_to(noise((40, 1, 50), "int16")[::-1, :, ::-1], (40, 9, 50))
    out = np.zeros((50, 40, 9), np.int16)[::-1]
    assert same_bits(plait.permute(host, (2, 0, 1), out=out), host.transpose(2, 0, 1))
    rank = 32 if np.__version__.startswith("1.") else 64  # NumPy's own limit
    deep = noise((2, 1, 1, 1) * (rank // 4), "uint8")
    assert same_bits(plait.permute(deep, range(rank - 1, -1, -1)), deep.T)


def test_empty_and_scalar(on):
    assert plait.permute(on(np.zeros((0, 3), np.float32)), (1, 0)).shape == (3, 0)
    assert on.host(plait.permute(on(-3.0), (), op="abs", alpha=2)) == 6


def test_a_plain_move_keeps_every_bit(on):
    bits = np.array([[0x3F800001, 0x80000000], [1, 0x7FC12345]], np.uint32)
    assert same_bits(on.host(plait.permute(on(bits.view(np.float32)), (1, 0))).view("u4"), bits.T)


@pytest.mark.parametrize("dtype", ["datetime64[s]", "S2", "U4", "u1,u1,i2", np.longdouble])
def test_numpys_other_elements_move_too(dtype):
    host = noise((5, 7), dtype)
    assert same_bits(plait.permute(host, (1, 0)), host.T)
    out = np.zeros((7, 5), dtype)
    plait.TensorPermutation((5, 7), "ij", "ji", dtype).execute(host, out)
    assert same_bits(out, host.T)
    with pytest.raises(ValueError, match="takes only identity"):
        plait.permute(host, (1, 0), op="neg")


def test_pytorchs_float8_and_lazy_conjugates(device):
    torch = pytest.importorskip("torch")
    values = torch.arange(6.0, device=device).reshape(2, 3)
    assert plait.permute(values.to(torch.float8_e4m3fn), (1, 0)).float().equal(values.T)
    assert plait.permute((values * 1j).conj(), (1, 0)).equal(values.T * -1j)


def test_jax_neither_narrows_a_result_nor_pairs_up_small_elements():
    jax = pytest.importorskip("jax")
    with jax.default_device(jax.devices("cpu")[0]):
        ones = jax.numpy.ones((2, 4))
        with pytest.raises(ValueError, match="float64 only with jax_enable_x64"):
            plait.permute(ones, (1, 0), dtype="float64")
        assert plait.permute(ones, (1, 0), dtype="float16").dtype == np.float16
        for columns in (3, 4):
            with pytest.raises(TypeError, match="whole-byte elements"):
                plait.permute(jax.numpy.ones((2, columns), jax.numpy.int4), (1, 0))


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"axes": (0, 0)}, ValueError, "repeats axis 0"),
        ({"axes": (0, 2)}, ValueError, "from -2 to 1"),
        ({"axes": (0,)}, ValueError, "each of the 2 axes"),
        ({"axes": (0, 1.0)}, TypeError, "axes must be an integer"),
        ({"axes": [0] * 65}, ValueError, "at most 64"),
        ({"axes": "ijk->kji"}, ValueError, "each of the 2 axes"),
        ({"axes": "ii->ii"}, ValueError, "'i' is repeated"),
        ({"axes": "ij->jk"}, ValueError, "'k' is not among"),
        ({"axes": "ij->j"}, ValueError, "'i' is missing"),
        ({"axes": "ij"}, ValueError, "nchw->nhwc"),
        ({"axes": "ij->ji\0"}, ValueError, "nchw->nhwc"),
        ({"op": "add"}, ValueError, "op must be one of identity, sqrt"),
        ({"op": "\ud800"}, ValueError, "op must be one of"),
        ({"alpha": 1j}, ValueError, "alpha must be real"),
        ({"alpha": "2"}, TypeError, "alpha must be a number"),
        ({"alpha": 10**400}, ValueError, "alpha must fit"),
        ({"dtype": "float64"}, TypeError, "out must be float64"),
        ({"a": np.ones((3, 2), np.float32)}, ValueError, "out must have shape"),
        ({"a": np.ones((2, 3), np.int32)}, TypeError, "cannot convert int32 to float32"),
    ],
)
def test_bad_arguments_leave_out_alone(on, change, error, words):
    out = on(np.full((3, 2), 7, np.float32))
    arguments = {"a": np.ones((2, 3), np.float32), "axes": (1, 0), "out": out, **change}
    with pytest.raises(error, match=f"permute: .*{words}"):
        plait.permute(on(arguments.pop("a")), **arguments)
    assert (on.host(out) == 7).all()


def test_an_output_that_overlaps_is_refused():
    memory = np.arange(10.0)
    with pytest.raises(ValueError, match="must not overlap a"):
        plait.permute(memory[:9].reshape(3, 3), (1, 0), out=memory[1:].reshape(3, 3))
    windows = np.lib.stride_tricks.sliding_window_view(memory[:5], 3, writeable=True)
    with pytest.raises(ValueError, match="must not overlap itself"):
        plait.permute(np.ones((3, 3)), (1, 0), out=windows)
    assert memory.tolist() == list(range(10))


@pytest.mark.large
@pytest.mark.parametrize("side", [46341, 65537])
def test_more_than_2_to_31_and_2_to_32_elements(on, side):
    period, times = on(np.arange(251), np.uint8), side * side // 251 + 1
    flat = np.tile(period, times) if on.library == "numpy" else period.repeat(times)
    result = plait.permute(flat[: side * side].reshape(side, side), (1, 0))
    for line in (0, 1, side // 2, side - 1):
        assert (on.host(result[line]) == (np.arange(side) * side + line) % 251).all()
        assert (on.host(result[:, line]) == (np.arange(side) + line * side) % 251).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
@pytest.mark.parametrize("length", [16, 17, 19, 33, 1000])
def test_a_short_axis_is_woven_in_and_out(on, dtype, length):
    for width in range(2, 18):
        values = np.random.default_rng(width).integers(256, size=(3, length, width)).astype(dtype)
        planes = plait.permute(on(values), (0, 2, 1))
        assert np.array_equal(on.host(planes), values.transpose(0, 2, 1))
        assert np.array_equal(on.host(plait.permute(planes, (0, 2, 1))), values)
