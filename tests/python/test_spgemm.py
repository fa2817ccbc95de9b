"""Products of two sparse matrices, against SciPy and dense NumPy."""

import random as randoms

import numpy as np
import pytest
import scipy.sparse as sp
from sparse_reference import random_format

from plait.sparse import Matmul, Tensor, TensorFormat, matmul
from plait.sparse import NamedFormats as F

pytestmark = pytest.mark.filterwarnings("ignore:Sparse.*(beta state|invariant)")

SEMIRINGS = {
    "plus_times": (np.multiply, np.sum, 0),
    "min_plus": (np.add, np.min, np.inf),
    "max_plus": (np.add, np.max, -np.inf),
    "or_and": (np.logical_and, np.max, 0),
}
TYPES = ["float16", "float32", "float64", "complex64", "complex128", "int32", "int64"]
EXAMPLE = np.array([[1.0, 0, 2], [0, 0, 0], [0, 3, 4]])


def numbers(shape, seed=0, density=0.4):
    random = np.random.default_rng(seed)
    return np.where(random.random(shape) < density, random.integers(-3, 4, shape), 0) * 1.0


def tensor_of(on, dense, tensor_format=F.CSR):
    return Tensor.from_package(on(dense)).convert(tensor_format)


def entries_of(on, csr):
    """The rows, the columns and the values of a result, in their stored order."""
    assert type(csr) is Tensor and csr.tensor_format == F.CSR  # noqa: PT018
    rows = np.repeat(np.arange(csr.shape[0]), np.diff(on.host(csr.pos(1))))
    return rows.tolist(), on.host(csr.crd(1)).tolist(), on.host(csr.val).tolist()


def slow_product(a, b, semiring="plus_times", mask=True):
    """The same for dense matrices whose zeros are absent."""
    times, total, identity = SEMIRINGS[semiring]
    meet = (a[:, :, None] != 0) & (b != 0)
    values = total(np.where(meet, times(a[:, :, None], b), identity), axis=1, initial=identity)
    rows, columns = np.nonzero(meet.any(axis=1) & (mask != 0))
    return rows.tolist(), columns.tolist(), values[rows, columns].tolist()


def test_random_formats_give_one_answer(on):
    random = randoms.Random(0)

    def drawn(shape, seed):
        while "BATCH" in str(tensor_format := random_format(random, 2)):
            pass
        dense = numbers(shape, seed, random.choice([0.15, 0.5, 0.9]))
        return dense, tensor_of(on, dense, tensor_format)

    for seed in range(0, 600 if on.device == "cpu" else 150, 3):
        m, k, n = (random.randrange(1, 9) for _ in range(3))
        transpose, semiring = random.random() < 0.5, random.choice([*SEMIRINGS])
        (left, a), (right, b) = (
            drawn((k, m) if transpose else (m, k), seed),
            drawn((k, n), seed + 1),
        )
        allowed, mask = drawn((m, n), seed + 2) if random.random() < 0.5 else (True, None)
        expected = slow_product(left.T if transpose else left, right, semiring, allowed)
        options = {"transpose_a": transpose, "semiring": semiring, "mask": mask}
        assert entries_of(on, matmul(a, b, **options)) == expected, (a, b, mask)
        assert entries_of(on, Matmul(a, b, **options).execute()) == expected, (a, b, mask)


def uneven(rows, columns, seed):
    """Empty and short rows, and some that are longer than a GPU's tile and its hash table."""
    random = np.random.default_rng(seed)
    lengths = random.choice([0, 0, 1, 3, 9, 40, 700], rows, p=[0.2] * 4 + [0.1, 0.09, 0.01])
    crd = [np.sort(random.choice(columns, min(n, columns), replace=False)) for n in lengths]
    pos = np.cumsum([0, *map(len, crd)])
    return sp.csr_array((random.random(pos[-1]) + 1, np.concatenate(crd), pos), (rows, columns))


def moved(on, matrix, spread=1):
    """A matrix of SciPy on the device, with its columns multiplied by `spread`."""
    shape = matrix.shape[0], matrix.shape[1] * spread
    index_type = np.int32 if shape[1] < 2**31 else np.int64
    pos, crd = on(matrix.indptr, index_type), on(matrix.indices.astype(int) * spread, index_type)
    return Tensor.from_levels(F.CSR, shape, {1: pos}, {1: crd}, on(matrix.data))


@pytest.mark.parametrize("spread", [1, 200, 10**5, 10**12])
def test_uneven_rows_of_any_width_are_summed_in_ascending_order(on, spread):
    a, b, mask = uneven(300, 800, 0), uneven(800, 3000, 1), uneven(300, 3000, 2)
    left, right = moved(on, a), moved(on, b, spread)
    whole = a @ b  # which adds in ascending k too
    for expected, kept in ((whole, None), (whole * (mask != 0), moved(on, mask, spread))):
        expected.sort_indices()
        for result in (matmul(left, right, mask=kept), Matmul(left, right, mask=kept).execute()):
            assert result.index_type == ("int32" if 3000 * spread < 2**31 else "int64")
            np.testing.assert_array_equal(on.host(result.pos(1)), expected.indptr)
            np.testing.assert_array_equal(
                on.host(result.crd(1)), expected.indices.astype(int) * spread
            )
            exact = on.device == "cpu"  # a GPU fuses each multiplication and addition
            np.testing.assert_allclose(on.host(result.val), expected.data, 0 if exact else 1e-13)


def expect_scipys_product(on, a, b, mask=None):
    """The values must be positive and whole, so that sums are exact and none cancels."""
    expected = (a @ b if mask is None else (a @ b) * (mask != 0)).sorted_indices()
    left, right, kept = (None if x is None else moved(on, x) for x in (a, b, mask))
    for result in (matmul(left, right, mask=kept), Matmul(left, right, mask=kept).execute()):
        np.testing.assert_array_equal(on.host(result.pos(1)), expected.indptr)
        np.testing.assert_array_equal(on.host(result.crd(1)), expected.indices)
        np.testing.assert_array_equal(on.host(result.val), expected.data)


def whole_values(pattern, seed=0):
    matrix = sp.csr_array(pattern, dtype=np.float32).sorted_indices()
    matrix.data[:] = np.random.default_rng(seed).integers(1, 9, matrix.nnz)
    return matrix


def test_rows_that_repeat_or_move_by_one_and_their_exceptions(on):
    band = sum(np.eye(300, k=k) for k in (-17, -1, 0, 2, 40))
    flawed = band.copy()
    flawed[100, [100, 101]] = 0, 1
    flawed[200] = 0
    nodes = np.repeat(numbers((100, 300), density=0.03), 3, axis=0)
    for a, b in ((band, band), (band, flawed), (flawed, band), (nodes, flawed), (band, nodes)):
        expect_scipys_product(on, whole_values(a), whole_values(b, 1))
    dense = whole_values(band[:40, :40]).toarray()
    a = tensor_of(on, dense)
    assert entries_of(on, matmul(a, a, semiring="min_plus")) == slow_product(
        dense, dense, "min_plus"
    )


@pytest.mark.parametrize("columns", [20, 512, 513, 4097, 10000])
def test_long_rows_of_both_operands(on, columns):
    """A GPU takes the entries of `a`, the terms and the result's entries in batches."""
    random = np.random.default_rng(0)

    def drawn(densities, width):
        return whole_values(random.random((len(densities), width)) < np.c_[densities])

    a = drawn([1, 0, 0.002, 0.05, 0.06, 0.45, 0.01], 600)
    b = drawn(
        random.choice([0, 0.0003, 0.004, 0.1, 1], 600, p=[0.3, 0.3, 0.3, 0.08, 0.02]), columns
    )
    expect_scipys_product(on, a, b)
    expect_scipys_product(on, a, b, drawn([0.9, 1, 1, 0.01, 0, 0.5, 0.1], columns))


def with_hubs(rows, columns, hubs, seed):
    """Three entries in each row, but for the `hubs`, which have nearly every column."""
    random = np.random.default_rng(seed)
    full = [np.flatnonzero(random.random(columns) < 0.9) for _ in hubs]
    row = np.r_[np.repeat(np.arange(rows), 3), np.repeat(hubs, [*map(len, full)])]
    column = np.concatenate([random.integers(columns, size=3 * rows), *full])
    return whole_values(sp.coo_array((np.ones(len(row)), (row, column)), (rows, columns)), seed)


@pytest.mark.parametrize("spread", [1, 10**9])
def test_hub_rows_are_summed_in_ascending_order(on, spread):
    """A GPU sorts their terms. Nearly all rows of b have one column, which so gets a long sum."""
    a = with_hubs(50, 20_000, [0, 17, 49], 0)
    b = with_hubs(9000, 20_000, [5], 1).T.tocsr().sorted_indices()
    mask = with_hubs(50, 9000, [17, 30], 2)
    a.data = np.random.default_rng(3).choice(np.float32([2**-9, 1, 2**9]), a.nnz)  # exact terms
    left, right = moved(on, a), moved(on, b, spread)
    for expected, kept in ((a @ b, None), ((a @ b) * (mask != 0), moved(on, mask, spread))):
        expected.sort_indices()
        options = {"mask": kept, "alpha": -2}
        for result in (matmul(left, right, **options), Matmul(left, right, **options).execute()):
            np.testing.assert_array_equal(on.host(result.pos(1)), expected.indptr)
            np.testing.assert_array_equal(
                on.host(result.crd(1)), expected.indices.astype(int) * spread
            )
            np.testing.assert_array_equal(on.host(result.val), -2 * expected.data)


@pytest.mark.parametrize(
    ("semiring", "dtype"), [("min_plus", "int64"), ("plus_times", "complex128")]
)
def test_hub_rows_in_other_semirings_and_types(on, semiring, dtype):
    a = (numbers((2, 20_000), 0, 1) + (1j if "complex" in dtype else 4)).astype(dtype)
    b = numbers((20_000, 6), 1, 0.5).astype(dtype) * [1, 1, 0, 1, 1, 1]
    result = matmul(tensor_of(on, a), tensor_of(on, b), semiring=semiring)
    meet = (a[:, :, None] != 0) & (b != 0)
    expected = a @ b if semiring == "plus_times" else np.where(meet, a[:, :, None] + b, 99).min(1)
    np.testing.assert_array_equal(on.host(result.to_dense()), expected * meet.any(1))


def test_hub_rows_of_more_terms_and_columns_than_one_batch(on):
    a = with_hubs(12, 40_000, range(11), 0)
    random = np.random.default_rng(1)
    places = np.repeat(np.arange(40_000), 12), random.integers(2**12, size=480_000) * 2**12
    b = whole_values(sp.coo_array((np.ones(480_000), places), (40_000, 2**24)))
    expect_scipys_product(on, a, b)


def test_long_sums_keep_their_order_across_batches(on):
    """Each batch takes a part of every hub, one of which has no terms at all."""
    random = np.random.default_rng(0)
    a = random.choice(np.float32([2**-9, 1, 2**9]), (24, 90_000))
    a[5, 20_000:] = a[9, 50_001:] = 0
    b = np.float32(random.integers(4, size=(90_000, 4)))
    b[:20_000] = 0
    a, b = sp.csr_array(a), sp.csr_array(b)
    result = matmul(moved(on, a), moved(on, b))
    np.testing.assert_array_equal(on.host(result.to_dense()), (a @ b).toarray())


@pytest.mark.parametrize("mask_entries", [3, 600])
def test_a_mask_is_searched_for_in_the_long_rows_of_b(on, mask_entries):
    b = with_hubs(300, 12_000, [0, 100, 299], 0)
    a = whole_values(np.random.default_rng(1).random((40, 300)) < 0.7)
    mask = whole_values(np.random.default_rng(2).random((40, 12_000)) < mask_entries / 12_000)
    expect_scipys_product(on, a, b, mask)


def test_tiny_rows_among_longer_ones(on):
    """A GPU's thread merges a row of up to 8 entries and 64 terms."""
    random = np.random.default_rng(0)

    def drawn(rows, columns, lengths):
        densities = random.choice(lengths, (rows, 1)) / columns
        return whole_values(random.random((rows, columns)) < densities)

    expect_scipys_product(on, drawn(700, 200, [0, 1, 8, 9]), drawn(200, 90, [0, 1, 2, 8, 20]))


def test_a_band_in_a_very_wide_matrix(on):
    size, shift = 7000, 2**40
    a = sp.diags_array([1.0, 2, 3], offsets=[-1, 0, 1], shape=(size, size), format="csr")
    pos, crd = on(a.indptr, np.int64), on(a.indices.astype(int) + shift)
    b = Tensor.from_levels(F.CSR, (size, 2 * shift), {1: pos}, {1: crd}, on(a.data))
    result, expected = moved(on, a) @ b, (a @ a).sorted_indices()
    np.testing.assert_array_equal(on.host(result.crd(1)) - shift, expected.indices)
    np.testing.assert_array_equal(on.host(result.val), expected.data)


@pytest.mark.parametrize("left", TYPES)
def test_types_promote_as_in_numpy(on, left):
    a = (EXAMPLE * (1 + 2j if "complex" in left else 1)).astype(left)
    for right in TYPES:
        b = (EXAMPLE.T * (1 - 1j if "complex" in right else 1)).astype(right)
        product = matmul(tensor_of(on, a, F.CSC), tensor_of(on, b), alpha=2, conjugate_a=True)
        np.testing.assert_array_equal(on.host(product.to_dense()), 2 * a.conj() @ b, strict=True)


def test_the_operator_works_in_every_library(kind):
    a = tensor_of(kind, EXAMPLE.astype(np.float32), F.COO)
    for product in (a @ a, Matmul(a, a).execute()):
        np.testing.assert_array_equal(kind.host(product.to_dense()), EXAMPLE @ EXAMPLE)


def test_other_libraries_matrices_are_operands():
    torch = pytest.importorskip("torch")
    for convert in (sp.csc_matrix, sp.lil_array, lambda x: torch.tensor(x).to_sparse()):
        product = matmul(convert(EXAMPLE), convert(EXAMPLE), mask=convert(np.eye(3)))
        assert type(product) is Tensor
        assert product.to_dense().tolist() == np.diag([1, 0, 16]).tolist()


def test_explicit_zeros_and_cancelled_sums_are_entries(on):
    a = Tensor.from_coo(on([[0, 0], [0, 1], [1, 1]]), on([1.0, -1, 0]), (2, 2))
    b = Tensor.from_coo(on([[0, 0], [1, 0], [1, 1]]), on([5.0, 5, np.inf]), (2, 2))
    np.testing.assert_equal(
        entries_of(on, a @ b), ([0, 0, 1, 1], [0, 1, 0, 1], [0, -np.inf, 0, np.nan])
    )
    assert entries_of(on, a.convert(F.DIAI) @ b) == ([0, 0], [0, 1], [0, -np.inf])
    mask = Tensor.from_coo(on([[1, 0]]), on([0]), (2, 2))
    assert entries_of(on, matmul(a, b, mask=mask, semiring="min_plus")) == ([1], [0], [5])


def test_repeats_are_summed_first(on):
    repeating = TensorFormat.parse("[i, j] -> (i: dense, j: compressed(nonunique))")
    a = Tensor.from_levels(repeating, (1, 1), {1: on([0, 2])}, {1: on([0, 0])}, on([2.0, 3]))
    assert entries_of(on, matmul(a, a, semiring="min_plus")) == ([0], [0], [10])


@pytest.mark.parametrize("shape", [(0, 3, 2), (3, 0, 2), (3, 2, 0), (3, 3, 3)])
def test_empty_operands_give_an_empty_result(on, shape):
    m, k, n = shape
    a, b = tensor_of(on, np.ones((m, k)), F.COO), tensor_of(on, np.zeros((k, n)))
    for mask in (None, tensor_of(on, np.ones((m, n)))):
        for result in (matmul(a, b, mask=mask), Matmul(a, b, mask=mask).execute()):
            assert (result.shape, entries_of(on, result)) == ((m, n), ([], [], []))


@pytest.mark.parametrize("tensor_format", [F.CSR, F.CSC, F.COO, F.DIAJ], ids=lambda f: f.name)
def test_a_plan_sees_new_values_and_new_patterns(on, tensor_format):
    a, b = tensor_of(on, EXAMPLE, tensor_format), tensor_of(on, EXAMPLE, tensor_format)
    plan = Matmul(a, b)
    plan.plan()
    first = plan.execute()
    a.val[:] *= 2
    assert entries_of(on, plan.execute()) == slow_product(2 * EXAMPLE, EXAMPLE)
    assert entries_of(on, plan.execute(b.with_values(3 * b.val))) == slow_product(
        2 * EXAMPLE, 3 * EXAMPLE
    )
    assert entries_of(on, plan.execute(tensor_of(on, np.eye(3)))) == slow_product(
        2 * EXAMPLE, np.eye(3)
    )
    b.copy_(tensor_of(on, EXAMPLE.T, tensor_format))
    assert entries_of(on, plan.execute(b)) == slow_product(2 * EXAMPLE, EXAMPLE.T)
    plan.reset_operands(b=a)
    assert entries_of(on, plan.execute()) == slow_product(2 * EXAMPLE, 2 * EXAMPLE)
    del plan
    assert entries_of(on, first) == slow_product(EXAMPLE, EXAMPLE)


def test_a_plan_sees_padding_become_an_entry(on):
    a = Tensor.from_package(on(np.eye(2)))
    plan = Matmul(a, a)
    assert plan.execute().nse == 2
    a.val[1] = 5
    assert entries_of(on, plan.execute()) == ([0, 0, 1], [0, 1, 1], [1, 10, 1])


def test_a_plan_follows_scipys_matrices():
    a, mask = sp.csr_array(EXAMPLE), sp.csr_array(np.ones((3, 3)))
    plan = Matmul(a, a, mask=mask)
    plan.execute()
    for matrix in (a, mask):
        matrix.data[1] = 0
        matrix.eliminate_zeros()
        np.testing.assert_array_equal(plan.execute().to_dense(), (a @ a * mask).toarray())


def test_a_result_cannot_overwrite_its_plans_pattern(on):
    a = tensor_of(on, np.eye(2))
    plan = Matmul(a, a)
    with pytest.raises(ValueError, match="must have the same indices"):
        plan.execute().copy_(tensor_of(on, np.eye(2)[::-1]))
    assert entries_of(on, plan.execute().copy_(a)) == ([0, 1], [0, 1], [1, 1])


def test_a_cuda_graph_captures_a_planned_run(cuda):
    torch = pytest.importorskip("torch")
    dense = torch.tensor(numbers((50, 50)), device="cuda")
    a = Tensor.from_package(dense).convert(F.CSC)
    plan = Matmul(a, a)
    plan.plan()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        product = plan.execute()
    a.val.mul_(2)
    graph.replay()
    assert torch.equal(product.to_dense(), 4 * dense @ dense)


def test_a_result_too_large_for_memory_is_refused_with_its_size(on):
    column = tensor_of(on, np.ones((10**6, 1), np.float32), F.CSC)
    row = tensor_of(on, np.ones((1, 10**6), np.float32))
    with pytest.raises(MemoryError, match="at least 1000000000000 entries, needs at least 12 TB"):
        column @ row


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"b": sp.eye_array(4)}, ValueError, "3 columns meet 4 rows"),
        ({"b": Tensor.from_package(np.ones(3))}, ValueError, "must be matrices"),
        ({"a": np.ones((2, 3, 3))}, ValueError, "must be matrices"),
        ({"mask": sp.eye_array(2)}, ValueError, "mask must have shape"),
        ({"mask": "all"}, TypeError, "mask: expected an array"),
        ({"c": np.ones((3, 3))}, TypeError, "c must be None"),
        ({"beta": 1}, ValueError, "beta must be 0"),
        ({"alpha": 1j}, TypeError, "alpha must be real"),
        ({"semiring": "or_and", "alpha": 2}, ValueError, "alpha must be 1"),
        ({"b": sp.csr_array(([1], [7], [0, 1, 1, 1]), (3, 3))}, ValueError, "b: .*out of range"),
    ],
)
@pytest.mark.parametrize("call", [matmul, Matmul])
def test_bad_arguments_are_named(call, changes, error, message):
    with pytest.raises(error, match=message):
        call(**{"a": sp.csr_array(EXAMPLE), "b": sp.csr_array(EXAMPLE), **changes})


def test_operands_of_two_libraries_or_devices_and_gradients_are_refused(device):
    torch = pytest.importorskip("torch")
    a = Tensor.from_package(torch.eye(3, device=device)).convert(F.CSR)
    with pytest.raises(
        (TypeError, ValueError), match="b must be (a PyTorch array|on the same dev)"
    ):
        a @ sp.eye_array(3)
    with pytest.raises(ValueError, match="b requires a gradient"):
        a @ a.with_values(a.val.clone().requires_grad_())
