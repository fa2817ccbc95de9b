"""with_values, the sampled product and softmax, against dense NumPy."""

import gc
import random as randoms

import numpy as np
import pytest
import scipy.sparse as sp
from sparse_reference import random_format

from plait.sparse import NamedFormats as F
from plait.sparse import Tensor, TensorFormat, sddmm, softmax

EXAMPLE = np.array([[1.0, 0, 2], [0, 0, 0], [0, 3, 4]])
TYPES = ["float16", "float32", "float64", "complex64", "complex128", "int32", "int64"]


def numbers(shape, seed=0, density=1.0):
    random = np.random.default_rng(seed)
    return np.where(random.random(shape) < density, random.integers(-4, 5, shape), 0) * 1.0


def tensor_of(on, dense, tensor_format=F.CSR):
    return Tensor.from_package(on(dense)).convert(tensor_format)


def random_tensors(on, ranks):
    random = randoms.Random(0)
    for seed in range(150 if on.device == "cpu" else 50):
        shape = [random.randrange(1, 7) for _ in range(random.choice(ranks))]
        tensor_format = random_format(random, len(shape))
        batch = str(tensor_format).count("BATCH")  # whose counts must be equal
        dense = numbers(shape[batch:], seed, density=0.5) * np.ones(shape)
        yield random, dense, tensor_of(on, dense, tensor_format)


def test_random_formats_sample_the_dense_product(on):
    for seed, (random, dense, a) in enumerate(random_tensors(on, [2, 2, 3, 4])):
        depth = random.choice([0, 1, 3, 8, 21])
        x, y = (
            numbers(
                (
                    *[random.choice([n, 1]) for n in dense.shape[random.randrange(3) : -2]],
                    rows,
                    depth,
                ),
                seed,
            )
            for rows in dense.shape[-2:]
        )
        found = on.host(sddmm(a, on(x), on(y)))
        # Random weights tell a wrong slot, and count each slot of a coordinate that repeats.
        weights = np.random.default_rng(seed).integers(1, 10**9, a.nse)
        is_filler = (on.host(a.val) == 0) & ("DELTA" in str(a.tensor_format))
        weighted = on.host(a.with_values(on(weights * ~is_filler)).to_dense())
        assert found @ weights == (weighted * (x @ y.swapaxes(-1, -2))).sum(), a


@pytest.mark.parametrize("left", TYPES)
def test_the_type_is_that_of_x_times_y(on, left):
    a = tensor_of(on, EXAMPLE, F.CSC)
    x = (numbers((3, 37)) * (1 + 1j if "complex" in left else 1)).astype(left)
    for right in TYPES:
        y = (numbers((37, 3), 1) * (2j if "complex" in right else 1)).astype(right)
        expected = (x @ y).T[EXAMPLE.T != 0]
        np.testing.assert_array_equal(on.host(sddmm(a, on(x), on(y).T)), expected, strict=True)


@pytest.mark.parametrize("depth", [4, 20, 32, 64, 100, 256, 300, 1029])
def test_the_bits_do_not_depend_on_alignment_or_format(on, depth):
    values = np.random.default_rng(0).random(40 * depth, np.float32)
    x, shifted = on(values).reshape(40, depth), on(np.roll(np.append(values, values[:1]), 1))[1:]
    dense = numbers((40, 40), density=0.5)
    first = on.host(sddmm(tensor_of(on, dense), x, x))
    second = sddmm(tensor_of(on, dense, F.DCSR), shifted.reshape(40, depth), x)
    np.testing.assert_array_equal(on.host(second), first)
    wide = values.reshape(40, depth).astype(float)
    np.testing.assert_allclose(first, (wide @ wide.T)[dense != 0], 1e-5)


def slow_softmax(dense, axis):
    with np.errstate(invalid="ignore"):
        scores = np.where(dense != 0, dense, -np.inf)
        weights = np.exp(scores - scores.max(axis, keepdims=True))
        return np.where(dense != 0, weights / weights.sum(axis, keepdims=True), 0)


def test_random_formats_give_one_softmax(on):
    for random, dense, a in random_tensors(on, [1, 2, 2, 3]):
        axis = random.randrange(-dense.ndim, dense.ndim)
        result = softmax(a, axis)
        assert (type(result), result.tensor_format, result.nse) == (Tensor, a.tensor_format, a.nse)
        np.testing.assert_allclose(on.host(result.to_dense()), slow_softmax(dense, axis), 1e-14)
        assert np.count_nonzero(on.host(result.val)) == np.count_nonzero(dense)


@pytest.mark.parametrize("tensor_format", [F.CSR, F.COO, F.CSC], ids=lambda f: f.name)
def test_long_rows_and_large_scores(on, tensor_format):
    lengths = np.array([0, 1, 255, 256, 0, 0, 257, 3000, 512, 2, 0])
    dense = (numbers((11, 3000)) + 1000 * (-1) ** np.arange(11)[:, None]) * (
        np.arange(3000) < lengths[:, None]
    )
    for dtype, tolerance in (("float32", 1e-5), ("float16", 1e-3), ("int32", 1e-13)):
        result = softmax(tensor_of(on, dense.astype(dtype), tensor_format))
        assert result.dtype == dtype.replace("int32", "float64")
        np.testing.assert_allclose(
            on.host(result.to_dense()), slow_softmax(dense, 1), tolerance, 1e-7
        )


def test_an_explicit_zero_is_a_score_and_a_nan_spreads_over_its_row(on):
    places = on([[0, 0], [0, 1], [0, 2], [1, 0], [1, 1]])
    a = Tensor.from_coo(places, on([0, 0, -np.inf, 1, np.nan]), (2, 2**40))
    np.testing.assert_array_equal(on.host(softmax(a).val), [0.5, 0.5, 0, np.nan, np.nan])


def test_every_library_gets_its_own_arrays(kind):
    a, x = tensor_of(kind, EXAMPLE.astype(np.float32)), kind(np.ones((3, 2), np.float32))
    shares = softmax(a.with_values(sddmm(a, x, x)))
    assert kind.host(shares @ x)[:, 0].tolist() == [1, 0, 1]


def test_scipys_matrix_gives_its_own_order_and_no_shared_indices():
    a = sp.csr_array(EXAMPLE)
    assert sddmm(a, EXAMPLE, np.eye(3)).tolist() == [1, 2, 3, 4]
    shares = softmax(a)
    a.indices[:] = 10**9
    np.testing.assert_allclose(shares.to_dense(), slow_softmax(EXAMPLE, 1))


def test_with_values_shares_them_and_keeps_its_pattern():
    matrix, values = sp.csr_array(EXAMPLE), np.arange(4, dtype=np.float32)
    a = Tensor.from_package(matrix).with_values(values)
    values += 1
    matrix.data[0] = 0
    matrix.eliminate_zeros()
    assert (a.dtype, a.val is values, a.to_dense().tolist()) == ("float32", True, EXAMPLE.tolist())
    for given in ([1, 2, 3, 4], np.arange(1, 5).repeat(2)[::2], np.uint8([1, 2, 3, 4])):
        assert a.with_values(given).to_dense().tolist() == EXAMPLE.tolist()


def test_copy_never_moves_indices_under_another_tensors_values(on):
    a, other = tensor_of(on, EXAMPLE), tensor_of(on, EXAMPLE.T)
    twin = a.with_values(2 * a.val)
    for tensor in (a, twin):
        with pytest.raises(ValueError, match="must have the same indices"):
            tensor.copy_(other)
    assert on.host(twin.copy_(a).to_dense()).tolist() == EXAMPLE.tolist()
    del twin, tensor
    gc.collect(0)
    assert on.host(a.copy_(other).to_dense()).tolist() == EXAMPLE.T.tolist()


def repeating():
    tensor_format = TensorFormat.parse("[i, j] -> (i: dense, j: compressed(nonunique, unordered))")
    return Tensor.from_levels(tensor_format, (1, 2), {1: [0, 3]}, {1: [0, 1, 0]}, [1.0, 2, 3])


def test_each_slot_of_a_repeated_coordinate_is_sampled():
    assert sddmm(repeating(), np.ones((1, 1)), np.array([[5.0], [7]])).tolist() == [5, 7, 5]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: a.with_values(np.ones(5)), ValueError, r"must have shape \(4,\)"),
        (lambda a: a.with_values("1234"), TypeError, "must be a numpy array"),
        (lambda a: sddmm(a, np.ones((2, 2)), np.ones((3, 2))), ValueError, r"x must .*\[3, d\]"),
        (lambda a: sddmm(a, np.ones((3, 2)), np.ones(3)), ValueError, r"y must .*\[3, d\]"),
        (lambda a: sddmm(a, np.ones((2, 3, 2)), np.ones((3, 2))), ValueError, "x must have shape"),
        (lambda a: sddmm(a, np.ones((3, 2)), np.ones((3, 1))), ValueError, "rows of one length"),
        (lambda a: sddmm(a, EXAMPLE > 0, EXAMPLE), TypeError, "x must be int32"),
        (lambda a: sddmm(np.ones(3), EXAMPLE, EXAMPLE), ValueError, "at least two axes"),
        (lambda a: sddmm("a", EXAMPLE, EXAMPLE), TypeError, "sddmm: a: expected an array"),
        (lambda a: softmax(a, 2), ValueError, "one of the 2 axes"),
        (lambda a: softmax(a, 0.5), TypeError, "axis must be an integer"),
        (lambda a: softmax(a.with_values(a.val * 1j)), TypeError, "real values"),
        (lambda a: softmax(repeating()), ValueError, "must not repeat a coordinate"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(Tensor.from_package(EXAMPLE).convert(F.CSR))
