"""Accumulation: out = alpha * op(a) + beta * out."""

import numpy as np
import pytest
from test_permute_operators import PAIRS

import plait


def normal(shape, dtype, seed):
    random = np.random.default_rng(seed)
    if dtype == np.uint8:
        return random.integers(256, size=shape, dtype=dtype)
    values = random.normal(size=shape) + 1j * random.normal(size=shape)
    return (values if dtype.kind == "c" else values.real).astype(dtype)


@pytest.mark.parametrize("shape", [(5, 3), (263, 331)])
@pytest.mark.parametrize("types", PAIRS)
def test_each_pair_of_types_accumulates(on, types, shape):
    source, target = map(np.dtype, types)
    a, b = normal(shape, source, 0), normal(shape[::-1], target, 1)
    alpha, beta = (0.75 - 2j, 1.25 + 0.5j) if target.kind == "c" else (0.75, 1.25)
    out = on(b.copy())
    assert plait.permute(on(a), (1, 0), op="neg", alpha=alpha, beta=beta, out=out) is out
    first, second = -alpha * a.T.astype(np.clongdouble), beta * b.astype(np.clongdouble)
    bound = 2 * np.finfo(target).eps * (abs(first) + abs(second))
    assert (abs(on.host(out) - (first + second)) <= bound).all()


def test_float32_is_rounded_once_although_the_terms_cancel(on):
    alpha, beta = np.float32(0.3), np.float32(-0.7)
    a = normal((200, 301), np.dtype("f"), 2)
    b = (a.T * alpha / -beta).copy()
    out = on(b.copy())
    plait.permute(on(a), (1, 0), alpha=float(alpha), beta=float(beta), out=out)
    exact = float(alpha) * a.T.astype(float) + float(beta) * b.astype(float)
    np.testing.assert_array_equal(on.host(out), exact.astype("f"))
    assert (exact.astype("f") != alpha * a.T + beta * b).mean() > 0.5


@pytest.mark.parametrize("shape", [(1531, 1409), (13, 83, 31, 67)])
def test_overlapping_tiles_add_each_element_once(on, shape):
    a = normal(shape, np.dtype("f"), 3)
    b = normal(shape[::-1], np.dtype("f"), 4)
    out = on(b.copy())
    plait.permute(on(a), range(a.ndim)[::-1], beta=1, out=out)
    np.testing.assert_array_equal(on.host(out), b + a.T)


@pytest.mark.parametrize("shape", [(3, 2), (70, 90)])
@pytest.mark.parametrize("types", ["ff", "fF", "DD"])
def test_a_factor_of_zero_ignores_its_operand(on, types, shape):
    source, target = types
    out = on(np.full(shape[::-1], np.nan, target))
    plait.permute(on(np.ones(shape, source)), (1, 0), alpha=2, beta=0, out=out)
    assert (on.host(out) == 2).all()
    wide = on(np.full((*shape[::-1], 2), [-0.0, 5], target))
    options = {"op": "neg" if source == "D" else "log", "alpha": 0, "beta": 3}
    for part in range(2):
        plait.permute(on(np.full(shape, np.nan, source)), (1, 0), out=wide[..., part], **options)
    assert (on.host(wide) == [0, 15]).all()
    assert np.signbit(on.host(wide).real[..., 0]).all()


def test_a_real_input_meets_its_operator_before_it_is_complex(on):
    result = on.host(
        plait.permute(on([[np.inf, -4, 4]], "f"), (1, 0), op="sqrt", dtype="complex64")
    )
    np.testing.assert_array_equal(result.real.ravel(), [np.inf, np.nan, 2])
    assert not result.imag.any()
    out = on([1 + 1j], "F")
    plait.permute(on([np.inf], "f"), (0,), beta=2, out=out)
    assert on.host(out).tolist() == [complex(np.inf, 2)]


@pytest.mark.parametrize("beta", [0, 0.5])
@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("float32", "bfloat16"),
        ("bfloat16", "float32"),
        ("uint8", "bfloat16"),
        ("bfloat16", "bfloat16"),
        ("bfloat16", "complex64"),
    ],
)
def test_bfloat16_converts_and_accumulates(device, source, target, beta):
    torch = pytest.importorskip("torch")
    a = torch.linspace(0, 200, 64 * 48, device=device).reshape(64, 48).to(getattr(torch, source))
    old = torch.arange(48 * 64, device=device).reshape(48, 64).to(getattr(torch, target))
    expected = (0.25 * a.T.float() + beta * old).to(old.dtype)
    assert plait.permute(a, (1, 0), alpha=0.25, beta=beta, out=old).equal(expected)


def test_a_plan_takes_turns_with_and_without_a_beta(on):
    a = np.arange(67 * 131, dtype=np.uint8).reshape(67, 131)
    source, out = on(a), on(np.zeros((131, 67), "f"))
    with plait.TensorPermutation(a.shape, "ij", "ji", "uint8", out_dtype="float32") as plan:
        for _ in range(2):
            plan.execute(source, out, 2)
            plan.execute(source, out, 1, 3)
            plan.execute_async(source, out, beta=-1).wait()
            assert (on.host(out) == -6.0 * a.T).all()


@pytest.mark.parametrize(
    ("dtype", "beta", "error", "words"),
    [
        ("int32", 1, ValueError, "beta must be 0 for int32"),
        ("uint8", 1, ValueError, "beta must be 0 for uint8"),
        ("M8[s]", 1, ValueError, "beta must be 0 for datetime64"),
        ("float32", 1j, ValueError, "beta must be real"),
        ("float32", "1", TypeError, "beta must be"),
    ],
)
def test_a_bad_beta_leaves_out_alone(dtype, beta, error, words):
    a, out = np.zeros((2, 2), dtype), np.ones((2, 2), dtype)
    with pytest.raises(error, match=words):
        plait.permute(a, (1, 0), beta=beta, out=out)
    with pytest.raises(error, match=words):
        plait.TensorPermutation((2, 2), "ij", "ji", dtype).execute(a, out, beta=beta)
    assert (out == np.ones((2, 2), dtype)).all()


def test_beta_needs_an_out():
    with pytest.raises(ValueError, match="beta must be 0 without an out"):
        plait.permute(np.ones((2, 2)), (1, 0), beta=1)
