"""Everyday algebra against dense NumPy over random formats, and against SciPy at larger sizes."""

import operator
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from algebra_reference import DTYPES, Cases, expect
from sparse_reference import layout

from plait.sparse import NamedFormats as N
from plait.sparse import Tensor, TensorFormat

pytestmark = pytest.mark.filterwarnings("ignore:Sparse.*(beta state|invariant)")

SEEDS = pytest.mark.parametrize("seed", range(2))
DENSE = np.array([[1, 0, 2, 0], [0, -3, 0, 4], [5, 0, 0, 6]], np.float32)
REPEATING = TensorFormat.parse("[i, j] -> (i: dense, j: compressed(nonunique, unordered))")


def matrix(on, tensor_format=N.CSR, dense=DENSE):
    return Tensor.from_package(on(dense)).convert(tensor_format)


def dense_of(on, tensor):
    return on.host(tensor.to_dense())


def host(on, result):
    """The values of a dense result, which in NumPy may be a scalar."""
    return np.asarray(result) if isinstance(result, np.generic) else on.host(result)


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


@SEEDS
def test_unions_and_intersections(on, seed):
    cases = Cases(on, seed)
    for shape in cases.shapes(90):
        dtype = cases.random.choice([None, *DTYPES])
        (a, x, in_a), (b, y, in_b) = cases.case(shape, dtype), cases.case(shape, dtype)
        expect(on, lambda a=a, b=b: a + b, a.tensor_format, x + y, in_a | in_b)
        expect(on, lambda a=a, b=b: a - b, a.tensor_format, x - y, in_a | in_b)
        expect(on, lambda a=a, b=b: a * b, a.tensor_format, x * y, in_a & in_b)


@pytest.fixture
def promotion_of_numpy_2():
    """Makes NumPy 1 promote by type, as Plait does, and not by a scalar's value."""
    old = np.__version__.startswith("1.")
    if old:
        np._set_promotion_state("weak")
    yield
    if old:
        np._set_promotion_state("legacy")


@SEEDS
@pytest.mark.usefixtures("promotion_of_numpy_2")
def test_operations_that_keep_the_pattern(on, seed):
    cases = Cases(on, seed)
    functions = [operator.neg, operator.abs, lambda a: a.conj()]
    for number in (2, True, -0.1, 1 + 2j, np.float64(0.1), np.int8(3), np.complex64(2j)):
        functions += [lambda a, s=number: s * a, lambda a, s=number: a / s]
    for shape in cases.shapes(90):
        a, x, _ = cases.case(shape)
        own = [extent if cases.random.random() < 0.7 else 1 for extent in shape]
        kind = cases.random.choice([*DTYPES, "bool", "int8", "uint8", "int16", "uint32", "uint64"])
        d = cases.values(own[cases.random.randint(0, len(own)) :][::-1], kind)
        d[d == 0] = 1
        calls = [(f(a), f(x)) for f in cases.random.sample(functions, 4)]
        calls += [(a * on(d).T if d.ndim == 2 else a * on(d.T), x * d.T), (a / on(d.T), x / d.T)]
        for result, expected in calls:
            assert result.tensor_format == a.tensor_format
            assert layout(on, result)[:2] == layout(on, a)[:2]
            found = dense_of(on, result)
            assert found.dtype == expected.dtype
            rounds = "complex" in x.dtype.name + expected.dtype.name
            tolerance = 4 * np.finfo(expected.dtype).eps if rounds else 0
            np.testing.assert_allclose(found, expected, rtol=tolerance)


@SEEDS
def test_transposes_and_coordinates(on, seed):
    cases = Cases(on, seed)
    for shape in cases.shapes(90):
        a, x, _ = cases.case(shape)
        axes = cases.random.sample(range(len(shape)), len(shape))
        view = a.transpose([axis - len(shape) * cases.random.randrange(2) for axis in axes])
        same(dense_of(on, view), x.transpose(axes))
        same(dense_of(on, view.T), x.transpose(axes).T)
        batches = str(a.tensor_format).count("BATCH")
        assert (view.val is a.val) == (axes[:batches] == list(range(batches)))

        coordinates, mask = map(on.host, view.coordinates())
        assert (coordinates.shape, coordinates.dtype) == ((view.nse, len(shape)), view.index_type)
        assert not coordinates[~mask].any()
        rebuilt = np.zeros_like(x.transpose(axes))
        np.add.at(rebuilt, tuple(coordinates[mask].T), on.host(view.val)[mask])
        same(rebuilt, x.transpose(axes))
        if "NONUNIQUE" not in str(a.tensor_format):
            assert len(np.unique(coordinates[mask], axis=0)) == mask.sum()


@SEEDS
def test_sums_diagonals_and_triangles(on, seed):
    cases = Cases(on, seed)
    for shape in cases.shapes(90):
        a, x, present = cases.case(shape)
        some = tuple(cases.random.sample(range(len(shape)), cases.random.randint(0, len(shape))))
        for axis in (None, 0, -1, some):
            same(host(on, a.sum(axis)), np.asarray(x.sum(axis)))
        if len(shape) < 2:
            continue
        k = cases.random.choice([0, 0, 1, -1, 2, -3, 9, -9])
        same(on.host(a.diagonal(k)), x.diagonal(k, -2, -1))
        expect(on, lambda a=a, k=k: a.tril(k), a.tensor_format, np.tril(x, k), np.tril(present, k))
        expect(on, lambda a=a, k=k: a.triu(k), a.tensor_format, np.triu(x, k), np.triu(present, k))


def random_key(random, shape):
    listed = random.randrange(2 * len(shape))
    key = []
    for dimension, extent in enumerate(shape):
        if dimension == listed:
            places = [random.randrange(-extent, extent) for _ in range(random.randint(0, extent))]
            mask = np.array([random.random() < 0.5 for _ in range(extent)], bool)
            key.append(random.choice([places, places * 2, np.array(places, np.int32), mask]))
        elif extent and random.random() < 0.25:
            key.append(random.randrange(-extent, extent))
        else:
            bounds = [random.choice([None, random.randint(-extent - 1, extent + 1)]) for _ in "ab"]
            key.append(slice(*bounds, random.choice([None, None, None, 2, 3, -1, -2])))
    if random.random() < 0.3:
        begin = random.randint(0, len(key))
        key[begin : begin + random.randrange(2)] = [...]
    return tuple(key[: len(key) - (... is not key[-1] and random.random() < 0.2)])


@SEEDS
def test_indexing(on, seed):
    cases = Cases(on, seed)
    for shape in cases.shapes(90):
        a, x, present = cases.case(shape)
        for _ in range(4):
            key = random_key(cases.random, shape)
            try:
                part = x[key]
            except IndexError:  # a subscript was cut off behind an ellipsis
                with pytest.raises(IndexError):
                    a[key]
                continue
            if part.ndim == 0:
                same(host(on, a[key]), np.asarray(part))
                continue
            tensor_format = a.tensor_format if part.ndim == x.ndim else N.COOd(part.ndim)
            expect(on, lambda a=a, key=key: a[key], tensor_format, part, present[key])


def test_a_list_that_a_slice_parts_from_an_integer_comes_first(on):
    x = np.arange(1.0, 25).reshape(2, 3, 4)
    a = matrix(on, N.CSFd(3), x)
    for key in (np.s_[1, :, [3, 0]], np.s_[:, 1, [3, 0, 0]], np.s_[:, 1, ..., [3, 0, 0]]):
        same(dense_of(on, a[key]), x[key])


def large(seed, dtype=np.float32):
    """A matrix of many tasks' worth of entries, with empty rows and one full one."""
    random, n = np.random.default_rng(seed), 20000
    rows = np.append(random.integers(0, n // 2, 60000) * 2, np.full(n, 8))
    columns = np.append((rows[:-n] + random.integers(-9, 10, 60000)) % n, np.arange(n))
    values = random.integers(1, 9, len(rows)).astype(dtype)
    return sp.coo_array((values, (rows, columns)), (n, n)).tocsr()  # which sums duplicates


@pytest.mark.parametrize("tensor_format", [N.CSR, N.CSC, N.COO, N.DCSR], ids=lambda f: f.name)
def test_large_matrices_against_scipy(on, tensor_format):
    x, y = large(0), large(1)
    a, b = (
        Tensor.from_coo(on(np.stack(m.nonzero(), 1)), on(m.data), m.shape).convert(tensor_format)
        for m in (x, y)
    )
    picks, scales = np.random.default_rng(2).integers(0, 20000, 9000), x.sum(1)[:, None] + 1
    pairs = [(a + a.T, x + x.T), (a + a, x + x), (a - b / 64, x - y * 2**-6), (a * b, x * y)]
    pairs += [(a.tril(-2), sp.tril(x, -2)), (a.triu(), sp.triu(x)), (a * on(scales), x * scales)]
    keys = np.s_[5:-7, 3:], np.s_[::-3, 1::2], picks, np.s_[:, picks], np.s_[:, np.unique(picks)]
    shuffled = np.random.default_rng(3).permutation(20000)[:15000]
    keys += np.s_[9:, shuffled], shuffled, np.s_[:, -9::-1]
    pairs += [(a[key], x[key]) for key in keys] + [(a[on(picks)], x[picks])]
    for found, expected in pairs:
        expected = sp.csr_array(expected).sorted_indices()
        assert (found.tensor_format, found.shape) == (tensor_format, expected.shape)
        assert layout(on, found) == layout(on, found.convert(N.COO).convert(tensor_format))
        found = found.convert(N.CSR)
        assert np.array_equal(on.host(found.pos(1)), expected.indptr)
        assert np.array_equal(on.host(found.crd(1)), expected.indices)
        same(on.host(found.val), expected.data)
    for axis in (None, 0, 1):
        assert np.array_equal(host(on, a.sum(axis)), x.sum(axis))
    same(on.host(a.diagonal(-3)), x.diagonal(-3))


@pytest.mark.parametrize(
    ("index_type", "dtype", "skew"),
    [("int32", "float32", 1), ("int64", "complex64", 1.1), ("int32", "float64", 40)],
)
def test_a_large_scattered_matrix_plus_its_transpose(on, index_type, dtype, skew):
    """The CPU transposes it in buckets of columns, unless one bucket has most of the entries."""
    random, n, count = np.random.default_rng(0), 70001, 1_400_000
    rows = random.integers(5, n - 5, count)
    columns = np.where(random.random(count) < 1 / skew, n, 128) * random.random(count)
    places, values = (rows, columns.astype(int)), random.integers(1, 99, count).astype(dtype)
    x = sp.coo_array((values, places), (n, n)).tocsr()
    a = Tensor.from_levels(N.CSR, x.shape, {1: on(x.indptr)}, {1: on(x.indices)}, on(x.data))
    a = a.convert(index_type=index_type)
    found, expected = a + a.T, x + x.T
    assert np.array_equal(on.host(found.pos(1)), expected.indptr)
    assert np.array_equal(on.host(found.crd(1)), expected.indices)
    same(on.host(found.val), expected.data)


@pytest.mark.parametrize("moved", [0, 1])
@pytest.mark.parametrize(("index_type", "dtype"), [("int32", "float32"), ("int64", "complex64")])
def test_rows_and_columns_with_one_pattern_or_nearly(on, index_type, dtype, moved):
    """The CPU pairs their entries without a transposition, until it meets one that has moved."""
    random = np.random.default_rng(0)
    pattern = random.random((700, 300)) < 0.3
    pattern[:, 7] = pattern[5] = False
    x, y = (pattern * random.integers(1, 99, pattern.shape).astype(dtype) for _ in range(2))
    if moved:
        column = np.flatnonzero(pattern[600])[0]
        y[600, [7, column]] = y[600, [column, 7]]
    for first, second in ((N.CSR, N.CSC), (N.CSC, N.CSR)):
        a = matrix(on, first, x).convert(index_type=index_type)
        b = matrix(on, second, y).convert(index_type=index_type)
        for combine, sign in ((operator.add, 1), (operator.sub, 1), (operator.mul, -1)):
            found = combine(a, b)
            assert (found.tensor_format, found.nse) == (first, a.nse + sign * moved)
            same(dense_of(on, found), combine(x, y))


def test_a_long_merge_of_entries(on):
    random = np.random.default_rng(0)
    x, other = (random.integers(0, 3, (40, 30, 50)) for _ in range(2))
    for y in (other, x):
        a, b = matrix(on, N.CSFd(3), x), matrix(on, N.COOd(3), y.T).T
        same(dense_of(on, a - 3 * b), x - 3 * y)
        same(dense_of(on, a * b), x * y)
        assert ((a + b).nse, (a * b).nse) == (np.count_nonzero(x + y), np.count_nonzero(x * y))


def test_results_have_the_same_bits_at_any_thread_count():
    program = """if True:
        import hashlib, numpy as np
        from plait.sparse import NamedFormats as N, Tensor
        random = np.random.default_rng(0)
        places, values = random.integers(0, 900, (10**5, 2)), random.normal(size=10**5)
        coo = Tensor.from_coo(places, values, (900, 900))
        for a in (coo, coo.convert(N.CSR), coo * 1j):
            arrays = a.sum(), a.sum(0), a.sum(1), (a + a.T).val, (a * a.T).val
            print(hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest())
    """
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", program], env={**os.environ, "OMP_NUM_THREADS": threads}
        )
        for threads in ("1", "3")
    }
    assert len(printed) == 1


@pytest.mark.parametrize("tensor_format", [N.DIAJ, N.BSRRight((2, 3)), N.DELTA(1), N.CSR], ids=str)
@pytest.mark.parametrize("number", [np.inf, np.nan])
def test_padding_stays_zero(on, tensor_format, number):
    a = matrix(on, tensor_format)
    expected = np.where(DENSE != 0, np.sign(DENSE + (DENSE == 0)) * number, 0)
    zero = 0 * 1.0 if number == np.inf else number
    for result in (a * number, a / zero, a * on(np.full(4, number, np.float32))):
        same(dense_of(on, result), expected)
        assert np.count_nonzero(on.host(result.val)) == 6
    assert np.signbit(on.host((-a).val)).sum() == 5


def test_an_intersection_takes_nothing_from_a_missing_entry(on):
    a, b = matrix(on, dense=[[np.inf, 1]]), matrix(on, N.COO, [[0, 2.0]])
    assert dense_of(on, a * b).tolist() == dense_of(on, b * a).tolist() == [[0, 2]]


def test_slots_outside_a_viewed_matrix_take_no_part():
    x = sp.dia_array((np.arange(1.0, 9).reshape(2, 4), [2, -1]), (3, 4))
    a, dense = Tensor.from_package(x), x.toarray()
    assert a.sum() == dense.sum()
    assert a.coordinates().mask.tolist() == [0, 0, 1, 1, 1, 1, 0, 0]
    for f in (lambda m: m * DENSE, lambda m: m + m, abs, lambda m: m[1:]):
        same(f(a).to_dense(), f(dense))


def test_repeated_elements_are_summed_first(on):
    pos, crd = {1: on([0, 3, 4])}, {1: on([1, 0, 1, 1])}
    a = Tensor.from_levels(REPEATING, (2, 2), pos, crd, on([2.0, 7, -5, 1]))
    x = np.array([[7.0, -3], [0, 1]])
    for f in (abs, lambda m: m * m, lambda m: m - m.T, lambda m: m[:, [1, 1]]):
        same(dense_of(on, f(a)), f(x))
    assert dense_of(on, a * np.inf)[0].tolist() == [np.inf, -np.inf]
    assert a.sum(0).tolist() == [7, -2]
    assert a.diagonal(1).tolist() == [-3]
    assert a[0, 1] == -3


def test_integers_wrap_and_sum_in_int64(on):
    x = np.array([[2**31 - 1, -(2**31)], [2**31 - 1, 0]], np.int32)
    for tensor_format in (N.CSR, N.COO):
        a = matrix(on, tensor_format, x)
        for f in (abs, operator.neg, lambda m: m + m, lambda m: m * m, lambda m: 3 * m):
            same(dense_of(on, f(a)), f(x))
        same(on.host(a.sum(0)), x.sum(0))
    assert (matrix(on, dense=[[2**62 + 1]]) * 1).val.tolist() == [2**62 + 1]
    assert (matrix(on, dense=[[2.0]]) * 10**30).val.tolist() == [2e30]


def test_bfloat16():
    torch = pytest.importorskip("torch")
    x = torch.tensor(DENSE / 7).bfloat16()
    a = Tensor.from_package(x).convert(N.CSR)
    for f in (lambda m: m + m * m, lambda m: m / 3, lambda m: -m[[2, 0]], lambda m: m * x):
        assert torch.equal(f(a).to_dense(), f(x))
    assert torch.equal(a.sum(1), x.double().sum(1).bfloat16())


def test_a_tensor_of_no_dimensions(on):
    a = Tensor.from_package(on(3.0))
    assert [float(r.to_dense()) for r in (a + a, a * a, -a.T, a * on(2.0))] == [6, 9, -3, 6]
    assert a.sum() == a[()] == 3
    assert a.coordinates().coordinates.shape == (1, 0)


def test_extents_may_be_huge(on):
    n = 2**62
    a = Tensor.from_coo(on([[0, n - 1], [n - 1, 5]]), on([1.0, 2]), (n, n))
    assert (a + a.T).coordinates()[0].tolist() == [[0, n - 1], [5, n - 1], [n - 1, 0], [n - 1, 5]]
    assert a[::-1, [n - 1, 5, 5]].coordinates()[0].tolist() == [[0, 1], [0, 2], [n - 1, 0]]
    assert a.tril(-(2**63)).nse == a.triu(2**63 - 1).nse == 0
    assert a.triu(-(2**63)).nse == 2
    assert a.sum() == 3
    assert a.diagonal(n - 1).tolist() == [1]
    assert a[: 10**30 : 10**30].nse == 1


def test_every_library_gets_its_own_arrays(kind):
    x = DENSE.astype(np.int32)
    a = matrix(kind, dense=x)
    functions = [lambda m: (m + m) * m, lambda m: m.T[1:] / 2, lambda m: m[kind([2, 0], np.int32)]]
    functions += [lambda m: kind(x) * m, lambda m: m[:, kind(x[0] > 0)], lambda m: m / m.sum()]
    for f in functions:
        np.testing.assert_allclose(dense_of(kind, f(a)), kind.host(f(kind(x))), rtol=1e-6)
    assert kind.host(kind(x) - a * 2).tolist() == (-x).tolist()
    assert kind.host(a.sum(0)).tolist() == x.sum(0).tolist()
    assert a[2, 3] == 6
    a = a.convert(N.DIAJ)
    a.set_kernel(lambda v, i, j: v * (i + j))
    a.run_kernel()
    same(dense_of(kind, a), x * np.add.outer(range(3), range(4)).astype(np.int32))


def test_other_operands():
    torch = pytest.importorskip("torch")
    a, x = Tensor.from_package(DENSE).convert(N.DCSR), sp.csc_array(DENSE[::-1])
    assert ((a - x).tensor_format, (x - a).tensor_format) == (N.DCSR, N.CSC)
    same((x - a).to_dense(), DENSE[::-1] - DENSE)
    same((a * x).to_dense(), DENSE * DENSE[::-1])
    same(sum([a, a, a]).to_dense(), 3 * DENSE)
    same((0 - a).to_dense(), 0 - DENSE)
    same(a + DENSE[0], DENSE + DENSE[0])
    t = torch.tensor(DENSE)
    assert torch.equal((Tensor.from_package(t) + t.to_sparse_csr()).to_dense(), 2 * t)


def test_a_kernel_visits_the_slots_inside_or_all_of_them(on):
    a = matrix(on, N.BSRRight((2, 3)))
    val, calls = a.val, []

    def numbered(v, i, j):
        calls.append(len(v))
        return 100 * v + 10.0 * i + j

    a.set_kernel(numbered)
    a.run_kernel()
    same(dense_of(on, a), (100 * DENSE + np.add.outer([0, 10, 20], range(4))).astype(np.float32))
    assert calls == [12]
    assert a.val is val
    assert np.count_nonzero(on.host(val)) == 12
    a.set_kernel(lambda v: 1, with_indices=False)
    a.run_kernel()
    a.set_kernel(lambda v: v * 3, with_indices=False)
    a.run_kernel()
    a.run_kernel()
    assert val.tolist() == [9] * 24


@pytest.mark.parametrize("tensor_format", [N.CSR, N.DIAJ], ids=lambda f: f.name)
@pytest.mark.parametrize(
    ("kernel", "error", "words"),
    [
        (lambda v, i, j: v[1:], ValueError, "must return shape"),
        (lambda v, i, j: None, TypeError, "must return a"),
        (lambda v, i, j: v * 1j, ValueError, "run_kernel.*imaginary"),
        (lambda v, i, j: 1e300, ValueError, "run_kernel.*overflows"),
    ],
)
def test_a_bad_kernel_changes_nothing(on, tensor_format, kernel, error, words):
    a = matrix(on, tensor_format)
    a.set_kernel(kernel)
    with pytest.raises(error, match=words):
        a.run_kernel()
    same(dense_of(on, a), DENSE)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda a: a + a.T, ValueError, r"add: b must have the shape of a, \[3, 4\], got \[4, 3\]"),
        (lambda a: a * a[:1], ValueError, "multiply: b must have the shape"),
        (lambda a: a * a.sum(1), ValueError, r"must broadcast to the shape of a.*got \[3\]"),
        (lambda a: a * a.to_dense()[None], ValueError, "must broadcast"),
        (lambda a: a - a.sum(1), ValueError, "subtract: the dense operand must broadcast"),
        (lambda a: a + 1, TypeError, "would fill the tensor"),
        (lambda a: a / a, TypeError, "unsupported operand"),
        (lambda a: 1 / a, TypeError, "unsupported operand"),
        (lambda a: a * None, TypeError, "unsupported operand"),
        (lambda a: a * np.ma.array([1, 2, 3, 4]), TypeError, "masked"),
        (lambda a: a.convert(dtype="int32") * 2**31, ValueError, "must fit int32"),
        (lambda a: a.convert(dtype="int64") * 2**63, ValueError, "must fit int64"),
        (lambda a: a.transpose([0]), ValueError, "axes must list all 2 dimensions"),
        (lambda a: a.transpose([0, -2]), ValueError, "must not repeat"),
        (lambda a: a.sum(2), ValueError, "2 is out of range"),
        (lambda a: a.sum(0.5), TypeError, "axis must be an integer"),
        (lambda a: (a.convert(dtype="float16") * 1e4).sum(), ValueError, "must fit dtype float16"),
        (lambda a: a[0].tril(), ValueError, "at least 2 dimensions"),
        (lambda a: a[0].diagonal(), ValueError, "at least 2 dimensions"),
        (lambda a: a.triu(0.5), TypeError, "k must be an integer"),
        (lambda a: a[3], IndexError, "3 is out of range for dimension 0, whose extent is 3"),
        (lambda a: a[:, -5], IndexError, "-5 is out of range for dimension 1"),
        (lambda a: a[:, [0, 4]], IndexError, " 4 is out of range for dimension 1"),
        (lambda a: a[[1, 0, -4]], IndexError, "-4 is out of range for dimension 0"),
        (lambda a: a[2**70], IndexError, "out of range"),
        (lambda a: a[0, 0, 0], IndexError, "at most 2 subscripts, got 3"),
        (lambda a: a[..., ...], IndexError, "only one ellipsis"),
        (lambda a: a[[0], [1]], IndexError, "only one subscript may be an array"),
        (lambda a: a[..., [True, False, True]], IndexError, r"mask must have shape \(4,\)"),
        (lambda a: a[[[0, 1]]], ValueError, r"must have shape \[N\]"),
        (lambda a: a[[0.5]], TypeError, "must be int32 or int64"),
        (lambda a: a[::0], ValueError, "step"),
        (lambda a: a[0.5:], TypeError, "slice indices"),
        (lambda a: a[None], TypeError, "a subscript must be"),
        (lambda a: a[True], TypeError, "a subscript must be"),
        (lambda a: a[a], TypeError, "a subscript must be"),
        (list, TypeError, "not iterable"),
        (lambda a: a.run_kernel(), ValueError, "call set_kernel first"),
        (lambda a: a.set_kernel(b"code"), TypeError, "must be a function"),
    ],
)
def test_bad_input(on, call, error, words):
    a = matrix(on)
    with pytest.raises(error, match=words):
        call(a)
    same(dense_of(on, a), DENSE)


MIXTURES = [
    operator.add,
    operator.mul,
    lambda a, b: a * b.to_dense(),
    lambda a, b: a - b.to_dense(),
]


@pytest.mark.parametrize("call", MIXTURES)
def test_mixed_libraries_are_refused(call):
    torch = pytest.importorskip("torch")
    with pytest.raises(TypeError, match="(?i)must be a numpy array"):
        call(Tensor.from_package(DENSE), Tensor.from_package(torch.tensor(DENSE)))


@pytest.mark.parametrize("call", MIXTURES)
def test_mixed_devices_are_refused(cuda, call):
    a = Tensor.from_package(pytest.importorskip("torch").tensor(DENSE)).convert(N.CSR)
    for pair in ((a, a.to(0)), (a.to(0), a)):
        with pytest.raises(ValueError, match="same device"):
            call(*pair)


@pytest.mark.parametrize("tensor_format", [N.CSR, N.COO], ids=lambda f: f.name)
def test_a_result_too_large_for_memory_gives_its_size(on, tensor_format):
    n = 2**19
    row = matrix(on, tensor_format, np.ones((1, n), np.float32))
    assert row.index_type == "int32"
    wide = "int64 " if tensor_format == N.CSR else ""  # COO's entries come before its indices
    with pytest.raises(MemoryError, match=rf"{wide}\[{n * n}\], needs [\d.]+ [GT]B"):
        row[np.zeros(n, np.int64)]
    huge = Tensor.from_coo(on([[0, 0]]), on([1.0]), (2**50, 2**50))
    for call in (huge.diagonal, lambda: huge.sum(0)):
        with pytest.raises(MemoryError, match="needs"):
            call()


def test_a_graph_captures_what_keeps_the_pattern(cuda):
    torch = pytest.importorskip("torch")
    x = torch.tensor(DENSE, device="cuda")
    a = Tensor.from_package(x).convert(N.CSR)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = (abs(-a) * x[0] / 2).T.diagonal()
    a.val *= 4
    graph.replay()
    assert result.tolist() == [2, 0, 0]
