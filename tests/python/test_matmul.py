import itertools
import random as randoms

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sparse_reference import random_format

from plait.sparse import Matmul, Tensor, TensorFormat, matmul
from plait.sparse import NamedFormats as F

SEMIRINGS = ["plus_times", "min_plus", "max_plus", "or_and"]
VALUE_TYPES = ["float16", "float32", "float64", "complex64", "complex128", "int32", "int64"]
OTHER_TYPES = ["bool", "int8", "int16", "uint8", "uint16", "uint32", "uint64"]
FORMATS = {
    1: [F.DenseVector, F.SparseVector, F.BlockVector(3)],
    2: [
        *(F.DenseMatrixRight, F.DenseMatrixLeft, F.COO, F.CSR, F.CSC, F.DCSR, F.DCSC, F.CROW),
        *(F.CCOL, F.DIAI, F.DIAJ, F.SkewDIAI, F.SkewDIAJ, F.DELTA(1), F.BSRRight((2, 4))),
        *(F.BSRLeft((3, 2)), F.BSCRight((2, 3)), F.BSCLeft((4, 2))),
        TensorFormat.parse("[i, j] -> (i - j: compressed, i: range)"),
        TensorFormat.parse("[i, j] -> (j: compressed(nonunique), i: singleton)"),
        TensorFormat.parse("[i, j] -> (i: dense, j: compressed(nonunique))"),
        TensorFormat.parse("[i, j] -> (j // 2: compressed, i: compressed, j % 2: compressed)"),
    ],
    3: [
        *(F.BatchedCSR, F.BatchedDIAIUniform, F.BatchedDIAINonUniform, F.CSFd(3), F.COOd(3)),
        *(F.COOd(2, 1), F.CSRd(0, 1), F.BSR3((2, 1, 2)), F.DensedLeft(3)),
    ],
    4: [F.COOd(4), F.CSFd(4), F.CSCd(0, 2)],
}
EXAMPLE = np.array([[1.0, 0, 2], [0, 0, 0], [0, 3, 4]])


def tensor_of(on, dense, tensor_format=F.CSR):
    return Tensor.from_package(on(dense)).convert(tensor_format)


def numbers(shape, seed=0, density=1.0):
    random = np.random.default_rng(seed)
    return np.where(random.random(shape) < density, random.integers(-4, 5, shape), 0) * 1.0


def slow_product(a, b, semiring):
    """Zeros of `a` are absent."""
    left = (a if a.ndim > 1 else a[None])[..., None]
    right = (b if b.ndim > 1 else b[:, None])[..., None, :, :]
    terms, reduce, identity = {
        "plus_times": (left * right, np.sum, 0),
        "min_plus": (left + right, np.min, np.inf),
        "max_plus": (left + right, np.max, -np.inf),
        "or_and": (left * right != 0, np.max, 0),
    }[semiring]
    product = reduce(np.where(left != 0, terms, identity), axis=-2, initial=identity)
    return product.reshape((a @ b).shape).astype(float)


@pytest.mark.parametrize(
    "tensor_format", [*itertools.chain(*FORMATS.values())], ids=lambda f: f.name
)
def test_every_format_gives_one_answer(on, tensor_format):
    dense = numbers((2, 3, 7, 5)[-tensor_format.num_dimensions :], density=0.4)
    a = tensor_of(on, dense, tensor_format)
    for semiring, transpose, columns in itertools.product(SEMIRINGS, [False, True], [(), (12,)]):
        left = dense.swapaxes(-1, -2) if transpose and dense.ndim > 1 else dense
        b = numbers((left.shape[-1], *columns), 1)
        product = matmul(a, on(b), transpose_a=transpose, semiring=semiring)
        np.testing.assert_array_equal(
            on.host(product), slow_product(left, b, semiring), strict=True
        )


def test_random_formats_give_one_answer(on):
    random = randoms.Random(0)
    for seed in range(200 if on.device == "cpu" else 50):
        shape = [random.randrange(1, 7) for _ in range(random.choice([1, 2, 2, 3]))]
        tensor_format = random_format(random, len(shape))
        batch = str(tensor_format).count("BATCH")  # whose counts must be equal
        dense = numbers(shape[batch:], seed, density=0.5) * np.ones(shape)
        transpose, semiring = random.random() < 0.5, random.choice(SEMIRINGS)
        left = dense.swapaxes(-1, -2) if transpose and dense.ndim > 1 else dense
        b = numbers((left.shape[-1], *random.choice([(), (3,)])), seed)
        a = tensor_of(on, dense, tensor_format)
        product = matmul(a, on(b), transpose_a=transpose, semiring=semiring)
        assert np.array_equal(on.host(product), slow_product(left, b, semiring)), a


@pytest.mark.parametrize("tensor_format", FORMATS[2], ids=lambda f: f.name)
def test_conjugation_is_independent_of_transposition(on, tensor_format):
    real = numbers((4, 4), density=0.6)
    b = numbers((4, 9), 1) + 1j
    for dense in (real, real * (1 + 2j), (real * 1j).astype(np.complex64)):
        a = tensor_of(on, dense, tensor_format)
        for transpose in (False, True):
            expected = (dense.T if transpose else dense).conj() @ b
            options = {"transpose_a": transpose, "conjugate_a": True}
            np.testing.assert_array_equal(on.host(matmul(a, on(b), **options)), expected)
            np.testing.assert_array_equal(on.host(Matmul(a, on(b), **options).execute()), expected)
        np.testing.assert_array_equal(on.host(a.to_dense()), dense)


def test_a_run_takes_another_b_of_the_planned_shape(on):
    plan = Matmul(tensor_of(on, EXAMPLE), on([1.0, 1, 1]))
    assert on.host(plan.execute(on([0.0, 0, 1]))).tolist() == [2, 0, 4]
    assert on.host(plan.execute()).tolist() == [3, 0, 7]
    with pytest.raises(ValueError, match="b must have shape .* as planned"):
        plan.execute(on(np.ones((3, 1))))
    with pytest.raises(TypeError, match="b must be float64 as planned"):
        plan.execute(on([1, 1, 1]))
    with pytest.raises(TypeError, match="b must be dense as planned"):
        plan.execute(tensor_of(on, EXAMPLE))


@pytest.mark.parametrize(
    "lengths",
    [
        [0],
        [1, 0, 0, 15, 16, 17, 0],
        [0, 30, 0, 0, 1] * 2000,
        [0, 1, 2, 300, 0, 0, 1, 299, 3, 64, 0],
        [*range(99)] * 90,
    ],
)
def test_coo_finds_rows_of_any_length(on, lengths):
    ones = np.ones(max(lengths) + 1)
    dense = (np.arange(len(ones)) < np.array(lengths)[:, None]) * 1.0
    for tensor_format in (F.COO, F.DCSR):
        assert on.host(tensor_of(on, dense, tensor_format) @ on(ones)).tolist() == lengths


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.csc_matrix])
def test_scipys_arrays_are_checked_at_each_call(kind, index_type):
    random = np.random.default_rng(0)
    pos = np.sort(np.append(random.integers(0, 140000, 49), [0, 140000])).astype(index_type)
    crd = random.integers(0, 50, 140000).astype(index_type)  # unsorted, with repeats
    a, b = kind((numbers(140000), crd, pos), (50, 50)), numbers(50)
    a.indptr, a.indices = pos, crd
    np.testing.assert_array_equal(matmul(a, b), a @ b)
    np.testing.assert_array_equal(matmul(a, b, transpose_a=True), b @ a)
    np.testing.assert_array_equal(matmul(a, np.eye(50)), a.toarray())
    ends = np.iinfo(index_type)
    faults = [(crd, at, value) for at in (0, 131072, -1) for value in (-1, 50, ends.min, ends.max)]
    faults += [(pos, 0, -1), (pos, -1, 1131072), (pos, 7, pos[8] + 1), (pos, 7, ends.min)]
    for array, at, value in faults:
        right, array[at] = array[at], value
        with pytest.raises(ValueError, match="matmul: a: (pos|crd) of level 1 must"):
            matmul(a, b)
        array[at] = right


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.astype(">f8"),
        lambda data: data.astype(np.int8),
        lambda data: data.repeat(2)[::2],
        lambda data: np.frombuffer(b"x" + data.tobytes(), offset=1),
        lambda data: np.frombuffer(data.tobytes()),
    ],
)
def test_scipys_values_may_lie_in_memory_in_any_way(change):
    a = scipy.sparse.csr_array(EXAMPLE)
    a.data = change(a.data)
    assert matmul(a, np.ones(3)).tolist() == [3, 0, 7]


ROW_LENGTHS = {
    "one entry": [0, 1, 0],
    "whole tiles": [256, 0, 128, 128, 512, 255, 1],
    "single entries": [1] * 1500,
    "long gaps": [0] * 40000 + [3] + [0] * 1100 + [1, 1] + [0] * 31 + [300] + [0] * 33000,
    "gaps past 16 bits": [2] + [0] * 65531 + [1] * 5 + [0] * 70000 + [3, 600],
    "mixed": np.random.default_rng(0).choice([0, 0, 0, 1, 1, 2, 5, 27, 260], 9000),
    "long rows": [5, 20000, 1400, 0, 1300, 7],
    "thousands of tiles": np.random.default_rng(0).choice([0, 0, 1, 3, 40, 900], 60000),
}


@pytest.mark.parametrize("rows", ROW_LENGTHS)
@pytest.mark.parametrize(
    ("dtype", "index_type", "skipped"),
    [("f4", "i4", 0), ("f8", "i4", 1), ("f4", "i8", 1), ("f8", "i8", 0)],
)
def test_a_vector_gets_the_same_bits_without_a_plan(on, rows, dtype, index_type, skipped):
    """`skipped` elements before the values leave them unaligned."""
    lengths, random = np.array(ROW_LENGTHS[rows]), np.random.default_rng(0)
    if rows == "thousands of tiles" and (on.device == "cpu" or skipped):
        lengths = lengths[:500]
    pos = np.append(0, np.cumsum(lengths))
    crd = np.arange(pos[-1]) - np.repeat(pos[:-1] - np.arange(len(lengths)) % 7, lengths)
    val, x, old = (random.random(n, dtype) for n in (pos[-1] + skipped, 20007, len(lengths)))
    shape, levels = (len(lengths), len(x)), ({1: on(pos, index_type)}, {1: on(crd, index_type)})
    a = Tensor.from_levels(F.CSR, shape, *levels, on(val)[skipped:])
    expected = scipy.sparse.csr_array((val[skipped:], crd, pos), shape) @ x.astype(float)
    found = on.host(a @ on(x))
    np.testing.assert_array_equal(on.host(a @ on(x)), found)  # which takes the rows the other way
    np.testing.assert_allclose(found, expected, 1e-4 if dtype == "f4" else 1e-12)
    np.testing.assert_array_equal(found, on.host(Matmul(a, on(x)).execute()))
    factors = {"alpha": 3, "beta": 2}
    found = on.host(matmul(a, on(x), on(old), **factors))
    np.testing.assert_array_equal(found, on.host(Matmul(a, on(x), on(old), **factors).execute()))


def test_repeats_in_scipys_arrays_are_summed_before_any_other_semiring():
    a = scipy.sparse.csr_array(([2.0, 3], [0, 0], [0, 2]), (1, 1))
    assert matmul(a, np.ones(1), semiring="min_plus").tolist() == [6]


def test_shapes_broadcast_as_in_numpy(on):
    @settings(max_examples=60 if on.device == "cpu" else 20)
    @given(st.data())
    def check(data):
        check_broadcast(on, data)

    check()


def check_broadcast(on, data):
    extent = st.sampled_from([1, 2, 3, 3, 0])
    batch = data.draw(st.lists(extent, max_size=3))

    def operand(matrix, most_batches):
        own = batch[len(batch) - data.draw(st.integers(0, min(most_batches, len(batch)))) :]
        return (*(data.draw(st.sampled_from([n, n, 1])) for n in own), *matrix)

    rows, inner, columns = (data.draw(extent) for _ in range(3))
    dense = numbers(operand((rows, inner), 2), density=0.6)
    b = numbers(operand((inner, columns), 3), 1)
    transpose = data.draw(st.booleans())
    stored = dense.swapaxes(-1, -2).copy() if transpose else dense
    a = tensor_of(on, stored, data.draw(st.sampled_from(FORMATS[dense.ndim])))
    old = numbers((dense @ b).shape, 2)
    c = on(old)
    assert matmul(a, on(b), c, alpha=2, beta=-1, transpose_a=transpose) is c
    np.testing.assert_array_equal(on.host(c), 2 * dense @ b - old)


@pytest.mark.filterwarnings("ignore:Sparse.*beta state")
@pytest.mark.parametrize("layout", ["sparse_csr", "sparse_csc", "sparse_bsr"])
def test_pytorchs_batches_multiply(device, layout):
    torch = pytest.importorskip("torch")
    dense = torch.tensor(numbers((2, 3, 4, 6)).clip(1) * np.tri(4, 6))
    blocksize = (2, 3) if layout == "sparse_bsr" else None
    a = dense.to_sparse(layout=getattr(torch, layout), blocksize=blocksize).to(device)
    for batch in [(), (3,), (2, 1), (2, 3)]:
        b = torch.tensor(numbers((*batch, 6, 6), 1))
        assert torch.equal(matmul(a, b.to(device)).cpu(), dense @ b)
        transposed = matmul(a, b.to(device)[..., :4, :], transpose_a=True)
        assert torch.equal(transposed.cpu(), dense.mT @ b[..., :4, :])


@pytest.mark.parametrize("left", VALUE_TYPES)
def test_types_promote_as_in_numpy(on, left):
    dense = (EXAMPLE * (1 + 2j if "complex" in left else 1)).astype(left)
    for right in VALUE_TYPES + OTHER_TYPES:
        b = (np.array([2, 0, 3]) * (1 - 1j if "complex" in right else 1)).astype(right)
        np.testing.assert_array_equal(on.host(tensor_of(on, dense) @ on(b)), dense @ b, strict=True)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_short_floats_are_summed_in_float32(device, dtype):
    torch = pytest.importorskip("torch")
    ones = torch.ones(2, 8192, dtype=getattr(torch, dtype), device=device)
    product = Tensor.from_package(ones).convert(F.CSR) @ ones[0]
    assert (product.dtype, product.tolist()) == (ones.dtype, [8192, 8192])


def test_the_operator_works_in_every_library_and_from_either_side(kind):
    a = tensor_of(kind, EXAMPLE.astype(np.float32), F.CSC)
    b = numbers((3, 3)).astype(np.float32)
    np.testing.assert_array_equal(kind.host(a @ kind(b)), EXAMPLE @ b)
    np.testing.assert_array_equal(kind.host(kind(b) @ a), b @ EXAMPLE)


def test_unsorted_coo_is_multiplied_as_a_whole():  # cupy#3620
    a = scipy.sparse.coo_array(([2.0, 3, 4], ([1, 0, 1], [0, 1, 1])))
    assert matmul(a, np.array([1.0, 10])).tolist() == [30, 42]


@pytest.mark.parametrize("tensor_format", FORMATS[2], ids=lambda f: f.name)
def test_padding_meets_no_infinity_and_c_is_not_read(on, tensor_format):
    c = on([np.nan] * 3)
    matmul(tensor_of(on, EXAMPLE, tensor_format), on([np.inf, 1, 1]), c)
    assert on.host(c).tolist() == [np.inf, 0, 7]


def test_slots_outside_the_matrix_are_not_read(on):
    val = on([[np.nan, 1, 2], [3, 4, np.nan]])
    a = Tensor.from_levels(F.DIAJ, (3, 3), [on([0, 2]), None], [on([1, -1]), None], val)
    assert on.host(a @ on([1.0, 10, 100])).tolist() == [10, 203, 40]
    assert on.host(matmul(a, on([1.0, 10, 100]), transpose_a=True)).tolist() == [30, 401, 20]


def test_explicit_zeros_are_edges_and_nan_spreads(on):
    a = Tensor.from_coo(on([[0, 0], [0, 1], [1, 1], [1, 2]]), on([0.0, 5, 0, 1]), (2, 3))
    product = matmul(a, on([3, 1, np.nan]), semiring="min_plus")
    np.testing.assert_array_equal(on.host(product), [3, np.nan])


@pytest.mark.parametrize("dtype", ["float64", "int32", "int64"])
def test_shortest_paths_relax_in_place(on, dtype):
    far = np.inf if dtype == "float64" else np.iinfo(dtype).max
    edges = np.array([[0, 0, 0, 0], [5, 0, 0, -1], [9, -2, 0, 0], [0, 0, 0, 0]], dtype)
    distances = on([0, far, far, far], dtype)
    with Matmul(tensor_of(on, edges), distances, distances, beta=1, semiring="min_plus") as step:
        assert on.host(step.execute()).tolist() == [0, 5, 9, far]
        assert on.host(step.execute()).tolist() == [0, 5, 3, far]


def test_integer_sums_of_min_plus_stop_at_the_ends_of_the_type(on):
    a = tensor_of(on, np.diag(np.int32([2**30, -(2**31) + 1])))
    product = matmul(a, on([2**30 + 5, -9], np.int32), semiring="min_plus")
    assert on.host(product).tolist() == [2**31 - 1, -(2**31)]


def test_strided_operands_and_complex_factors(on):
    b, old = numbers((4, 6)) * 1j, numbers((6, 4), 1) + 1j
    c = on(old)
    matmul(tensor_of(on, EXAMPLE), on(b).T[::2], c[1::2], alpha=1j, beta=2 - 1j)
    old[1::2] = 1j * EXAMPLE @ b.T[::2] + (2 - 1j) * old[1::2]
    np.testing.assert_array_equal(on.host(c), old)


@pytest.mark.parametrize("tensor_format", FORMATS[2], ids=lambda f: f.name)
def test_a_plan_sees_values_that_change_in_place(on, tensor_format):
    a, b = tensor_of(on, EXAMPLE, tensor_format), on(numbers((3, 9)))
    plan = Matmul(a, b)
    plan.plan()
    first = plan.execute()
    a.val[:] *= 3
    b *= 2
    np.testing.assert_array_equal(on.host(plan.execute()), 6 * on.host(first))
    np.testing.assert_array_equal(on.host(first), EXAMPLE @ numbers((3, 9)))


@pytest.mark.parametrize("tensor_format", [F.CSR, F.COO, F.CSC, F.DELTA(4)], ids=lambda f: f.name)
def test_a_plan_sees_a_pattern_that_copy_changes(on, tensor_format):
    a, b = tensor_of(on, EXAMPLE, tensor_format), numbers((3, 9))
    plan = Matmul(a, on(b))
    plan.plan()
    a.copy_(tensor_of(on, EXAMPLE.T, tensor_format))
    np.testing.assert_array_equal(on.host(plan.execute()), EXAMPLE.T @ b)


def test_reset_operands_replaces_them_or_changes_nothing(on):
    with Matmul(tensor_of(on, EXAMPLE), on([1.0, 1, 1])) as plan:
        assert on.host(plan.execute()).tolist() == [3, 0, 7]
        plan.reset_operands(b=on([0.0, 0, 1]))
        assert on.host(plan.execute()).tolist() == [2, 0, 4]
        with pytest.raises(ValueError, match="3 columns meet 2 rows"):
            plan.reset_operands(b=on([1.0, 1]))
        c = on([0.0, 0, 0])
        plan.reset_operands(a=tensor_of(on, EXAMPLE.T, F.DIAI), c=c)
        assert plan.execute() is c
        assert on.host(c).tolist() == [0, 3, 4]
    with pytest.raises(ValueError, match="closed"):
        plan.execute()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"b": np.ones(4)}, ValueError, "3 columns meet 4 rows"),
        ({"b": np.array(1.0)}, ValueError, "at least one axis"),
        ({"a": np.ones((2, 3, 3)), "b": np.ones((3, 3, 1))}, ValueError, "do not broadcast"),
        ({"b": [1.0, 2, 3]}, TypeError, "b must be a NumPy"),
        ({"mask": scipy.sparse.eye_array(3)}, TypeError, "a mask needs a sparse b"),
        ({"a": "text"}, TypeError, "atmul: a: .*got str"),
        ({"beta": 1}, ValueError, "needs c"),
        ({"c": np.ones(4)}, ValueError, "c must have shape"),
        ({"c": np.ones(3, np.float32)}, TypeError, "c must be float64"),
        ({"c": np.broadcast_to(1.0, 3)}, ValueError, "writable"),
        ({"c": np.lib.stride_tricks.as_strided(np.ones(1), [3], [0])}, ValueError, "overlap"),
        ({"alpha": 1j}, TypeError, "alpha must be real"),
        ({"alpha": "2"}, TypeError, "alpha must be a number"),
        ({"a": np.eye(3, dtype=int), "b": np.ones(3, int), "alpha": 0.5}, ValueError, "whole"),
        ({"semiring": "max_times"}, ValueError, "semiring must be one of"),
        ({"semiring": "min_plus", "alpha": 2}, ValueError, "alpha must be 1"),
        ({"semiring": "min_plus", "b": np.ones(3, complex)}, TypeError, "complex"),
    ],
)
@pytest.mark.parametrize("call", [matmul, Matmul])
def test_bad_arguments_are_named(call, changes, error, message):
    with pytest.raises(error, match=message):
        call(**{"a": scipy.sparse.csr_array(EXAMPLE), "b": np.ones(3), **changes})


@pytest.mark.filterwarnings("ignore:Sparse.*beta state")
@pytest.mark.parametrize(
    "tensor_format", [F.CSR, F.COO, F.DIAJ, F.BSRRight((4, 4)), F.CSC], ids=lambda f: f.name
)
def test_a_cuda_graph_captures_a_product(cuda, tensor_format):
    torch = pytest.importorskip("torch")
    dense = torch.tensor(numbers((200, 200), density=0.5), device="cuda")
    a = Tensor.from_package(dense).convert(tensor_format)
    b = torch.zeros_like(dense[0])
    plan = Matmul(a, b)
    plan.plan()
    theirs = [a.to_package()] if tensor_format in (F.CSR, F.COO) else []
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        products = [plan.execute()] + ([] if tensor_format == F.CSC else [a @ b])
        products += [matmul(matrix, b, validate=False) for matrix in theirs]
    b += 2
    graph.replay()
    assert all(torch.equal(product.cpu(), dense.cpu() @ b.cpu()) for product in products)


@pytest.mark.filterwarnings("ignore:Sparse.*beta state")
@pytest.mark.parametrize("operand", ["a", "val", "b", "c", "alpha", "beta"])
def test_a_derivative_is_refused_and_never_dropped(operand):
    torch = pytest.importorskip("torch")
    forward = torch.autograd.forward_ad

    def product(x):
        a = Tensor.from_package(torch.eye(2)).convert(F.CSR)
        given = {"a": a, "b": torch.ones(2), "c": torch.ones(2), "beta": 1}
        if operand == "val":
            a.val = x
        else:
            given[operand] = {"a": x.diag(), "b": x, "c": x}.get(operand, x[0])
        return matmul(**given)

    if operand not in ("b", "c"):  # whose gradients test_sparse_gradients.py checks
        with pytest.raises(ValueError, match="gradient"):
            product(torch.ones(2, requires_grad=True))
    with forward.dual_level(), pytest.raises(ValueError, match="tangent"):
        product(forward.make_dual(torch.ones(2), torch.ones(2)))


@pytest.mark.filterwarnings("ignore:Sparse.*beta state")
def test_a_traced_product_is_refused():
    torch = pytest.importorskip("torch")
    from torch.fx.experimental.proxy_tensor import make_fx

    matrix = torch.eye(2).to_sparse_csr()
    view = Tensor.from_package(matrix)
    for a in (matrix, view, view.clone()):
        with pytest.raises(TypeError, match="make_fx"):
            make_fx(lambda b: matmul(a, b))(torch.ones(2))  # noqa: B023
