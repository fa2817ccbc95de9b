import numpy as np
import pytest

import plait

OPERATORS = {
    "identity": np.positive,
    "conj": np.positive,
    "neg": np.negative,
    "relu": lambda x: np.maximum(x, 0),
    "rcp": np.reciprocal,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "swish": lambda x: x / (1 + np.exp(-x)),
    "softsign": lambda x: x / (1 + abs(x)),
    **{name: getattr(np, name) for name in ("sqrt", "exp", "log", "abs", "ceil", "floor")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{f}": getattr(np, f"arc{f}") for f in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}
assert len(OPERATORS) == 28
PAIRS = ["ee", "ef", "fe", "ff", "fd", "df", "dd", *(f"B{result}" for result in "efd")]
PAIRS += [source + result for source in "BefdFD" for result in "FD"]


def samples(dtype):
    random = np.random.default_rng(0)
    special = [0, -0.0, 1, -1, 100, -100, -89, 88.7, np.inf, -np.inf, np.nan, 1e-40]
    anything = random.choice([-1, 1], 8000) * 10 ** random.uniform(-38, 38, 8000)
    values = [special, anything, random.uniform(-110, 110, 8000), random.normal(size=16756)]
    with np.errstate(over="ignore"):
        return np.concatenate(values).astype(dtype).reshape(128, 256)


@pytest.mark.parametrize(("dtype", "ulps"), [("float16", 0.51), ("float32", 4), ("float64", 8)])
@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_is_close_to_a_wider_reference(on, name, dtype, ulps):
    values = samples(dtype)
    result = on.host(plait.permute(on(values), (1, 0), op=name.upper()))
    with np.errstate(all="ignore"):
        exact = OPERATORS[name](values.T.astype(np.longdouble))
        rounded = exact.astype(dtype)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(result[~finite], rounded[~finite])
        assert (abs(result - exact) / np.spacing(abs(rounded)))[finite].max() <= ulps


@pytest.mark.parametrize("shape", [(5, 3), (67, 131), (64, 128)])
@pytest.mark.parametrize("types", PAIRS)
def test_each_pair_of_types_rounds_once(on, types, shape):
    source, target = map(np.dtype, types)
    random = np.random.default_rng(1)
    values = random.normal(size=shape) + (1j * random.normal(size=shape) if types.isupper() else 0)
    values = (abs(values) * 50 if source == np.uint8 else values).astype(source)
    wide = np.result_type(source, target, np.float32)
    expected = (-values.T.astype(wide) * 0.3).astype(target)
    result = on.host(plait.permute(on(values), (1, 0), op="neg", alpha=0.3, dtype=target))
    np.testing.assert_array_equal(result, expected, strict=True)


def test_bfloat16_is_computed_in_float32(device):
    torch = pytest.importorskip("torch")
    values = torch.linspace(-9, 9, 64 * 48, device=device).reshape(64, 48).bfloat16()
    expected = (values.T.float().relu() * 0.3).bfloat16()
    assert plait.permute(values, (1, 0), op="relu", alpha=0.3, dtype="bfloat16").equal(expected)


def test_complex_alpha_and_conj(on):
    values = on([[1 + 2j, 3 - 4j]], np.complex64)
    result = plait.permute(values, (1, 0), op="Conj", alpha=2j)
    assert on.host(result).tolist() == [[4 + 2j], [-8 + 6j]]


@pytest.mark.parametrize("shape", [(3, 2), (70, 90)])
def test_an_alpha_of_zero_ignores_the_input(on, shape):
    wide = on(np.ones((*shape[::-1], 2)))
    plait.permute(on(np.full(shape, np.nan, np.float32)), (1, 0), alpha=0, out=wide[..., 0])
    assert (on.host(wide) == [0, 1]).all()
    assert not on.host(plait.permute(on(np.zeros(shape)), (1, 0), op="log", alpha=0)).any()


def test_an_alpha_of_zero_clears_a_packed_output_and_nothing_around_it(on):
    line = on(np.ones(5003, np.float16))
    plait.permute(on(np.ones(5001, np.float16)), (0,), alpha=0, out=line[1:-1])
    assert on.host(line).tolist() == [1, *[0] * 5001, 1]


@pytest.mark.parametrize(
    ("dtype", "options", "error", "words"),
    [
        ("int32", {"op": "abs"}, ValueError, "op must be identity for int32"),
        ("bool", {"alpha": 0}, ValueError, "alpha must be 1 for bool"),
        ("complex64", {"op": "exp"}, ValueError, "identity, conj or neg"),
        ("float16", {"dtype": "float64"}, TypeError, "cannot convert"),
        ("complex64", {"dtype": "float32"}, TypeError, "cannot convert"),
        ("float32", {"dtype": "uint8"}, TypeError, "cannot convert"),
        ("int8", {"dtype": "complex64"}, TypeError, "cannot convert"),
        ("object", {}, TypeError, "numeric type"),
        ("S3", {}, TypeError, "numeric type"),
    ],
)
def test_what_a_type_lacks(dtype, options, error, words):
    with pytest.raises(error, match=words):
        plait.permute(np.ones((2, 2), dtype), (1, 0), **options)
