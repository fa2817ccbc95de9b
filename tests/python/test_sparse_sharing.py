"""Changes that a program makes to arrays that a tensor or a plan shares."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp

from plait.sparse import Matmul, Tensor, matmul
from plait.sparse import NamedFormats as F

pytestmark = pytest.mark.filterwarnings(
    "ignore:Sparse.*(beta state|invariant)", "ignore::scipy.sparse.SparseEfficiencyWarning"
)

DENSE = np.array([[1.0, 0, 2, 0], [0, 3, 0, 4], [5, 0, 0, 6], [0, 7, 8, 0]])
EYE = np.eye(4)


def through_file(tensor, path):
    tensor.to_file(path)
    return Tensor.from_file(path).to_dense()


# Each gives the dense matrix that the tensor stands for.
USES = {
    "to_dense": lambda a, folder: a.to_dense(),
    "convert": lambda a, folder: a.convert(F.CSC).to_dense(),
    "clone": lambda a, folder: a.clone().to_dense(),
    "get_value": lambda a, folder: [[a.get_value([i, j]) or 0 for j in range(4)] for i in range(4)],
    "product": lambda a, folder: a @ EYE,
    "left product": lambda a, folder: EYE @ a,
    "plan": lambda a, folder: Matmul(a, EYE).execute(),
    "to_package": lambda a, folder: a.to_package().toarray(),
    "pickle": lambda a, folder: pickle.loads(pickle.dumps(a)).to_dense(),
    "copy": lambda a, folder: copy.copy(a).to_dense(),
    "mtx": lambda a, folder: through_file(a, folder / "a.mtx"),
    "npz": lambda a, folder: through_file(a, folder / "a.npz"),
}


def prune(matrix):
    matrix.data[:2] = 0
    matrix.eliminate_zeros()


def insert(matrix):
    matrix[[0, 0], [0, 1]] = 9


def reorder(matrix):
    matrix.indices[:2] = 3, 1


def replace_values(matrix):
    matrix.data = matrix.data * 2


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("change", [prune, insert, reorder, replace_values])
def test_a_view_follows_its_scipy_matrix(change, use, tmp_path):
    matrix = sp.csr_array(DENSE)
    tensor = Tensor.from_package(matrix)
    for _ in range(2):
        change(matrix)
        np.testing.assert_array_equal(USES[use](tensor, tmp_path), matrix.toarray())
        matrix.data *= 2


@pytest.mark.parametrize("name", ["coo", "csr", "csc", "bsr"])
@pytest.mark.parametrize("validate", [True, False])
def test_pruning_is_followed_in_every_format(name, validate):
    matrix = sp.bsr_array(DENSE, blocksize=(1, 1)).asformat(name)
    tensor = Tensor.from_package(matrix, validate=validate)
    plans = [Matmul(a, EYE, validate=validate) for a in (tensor, matrix)]
    assert all(np.array_equal(plan.execute(), DENSE) for plan in plans)
    prune(matrix)
    assert (tensor.nse, len(tensor.val)) == (6, 6)
    assert all(np.array_equal(plan.execute(), matrix.toarray()) for plan in plans)


@pytest.mark.parametrize("use", USES)
def test_indices_that_became_wrong_are_refused_until_they_are_mended(use, tmp_path):
    matrix = sp.csr_array(DENSE)
    tensor = Tensor.from_package(matrix)
    matrix.indices[1] = 10**9
    with pytest.raises(ValueError, match="were changed.*out of range"):
        USES[use](tensor, tmp_path)
    assert not list(tmp_path.iterdir())
    matrix.indices[1] = 2
    np.testing.assert_array_equal(USES[use](tensor, tmp_path), DENSE)


@pytest.mark.parametrize("use", USES)
def test_a_pruned_export_is_refused(use, tmp_path):
    tensor = Tensor.from_package(DENSE).convert(F.CSR)
    matrix = tensor.to_package()
    matrix.data *= 2
    np.testing.assert_array_equal(USES[use](tensor, tmp_path), 2 * DENSE)
    prune(matrix)
    with pytest.raises(ValueError, match="to_package.*changed in place"):
        USES[use](tensor, tmp_path)
    np.testing.assert_array_equal(Tensor.from_package(matrix).to_dense()[1:], 2 * DENSE[1:])


@pytest.mark.parametrize("index_type", ["int32", "int64"])
@pytest.mark.parametrize("tensor_format", [F.CSR, F.COO], ids=lambda f: f.name)
def test_a_changed_export_to_pytorch_is_refused(torch, on, tensor_format, index_type):
    tensor = Tensor.from_package(on(DENSE)).convert(tensor_format, index_type)
    plan = Matmul(tensor, on(EYE))
    tensor.to_package(torch)
    matrix = tensor.to_package(torch)
    matrix.values().mul_(2)
    assert on.host(plan.execute()).tolist() == (2 * DENSE).tolist()
    (matrix.indices()[1] if matrix.is_sparse else matrix.col_indices())[0] = 10**9
    for use in (plan.execute, tensor.to_dense, lambda: tensor.crd(1)):
        with pytest.raises(ValueError, match="changed in place"):
            use()


@pytest.mark.parametrize("index_type", ["int32", "int64"])
def test_cupys_matrices_are_watched_both_ways(cuda, index_type):
    cupy = pytest.importorskip("cupy")
    tensor = Tensor.from_package(cupy.asarray(DENSE)).convert(F.CSR, index_type)
    matrix = tensor.to_package()
    view = Tensor.from_package(matrix)
    assert tensor.to_dense().tolist() == DENSE.tolist()
    matrix.indices[0] = 1
    assert view.to_dense()[0].tolist() == [0, 1, 2, 0]
    with pytest.raises(ValueError, match="changed in place"):
        tensor.to_dense()


@pytest.mark.parametrize("layout", ["sparse_coo", "sparse_csr"])
def test_a_view_follows_its_pytorch_tensor(torch, device, layout):
    dense, eye = torch.tensor(DENSE, device=device), torch.tensor(EYE, device=device)
    matrix = dense.to_sparse(layout=getattr(torch, layout))
    tensor = Tensor.from_package(matrix)
    plans = [Matmul(a, eye) for a in (tensor, matrix)]
    assert all(torch.equal(plan.execute(), dense) for plan in plans)
    matrix.add_(eye.to_sparse(layout=matrix.layout))
    assert not torch.equal(matrix.to_dense(), dense)
    assert all(torch.equal(plan.execute(), matrix.to_dense()) for plan in plans)
    matrix.zero_()
    assert not any(plan.execute().any() for plan in plans)


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize(("start", "count"), [(0, 2), (1, 37), (0, 70001)])
def test_a_change_to_any_level_array_is_seen(on, step, start, count):
    crd = on(np.arange(step * count + start) * 2, np.int32)[start::step]
    pos, val, size = on([0, count], np.int32), on(np.ones(count)), 5 * count
    tensor = Tensor.from_levels(F.SparseVector, [size], [pos], [crd], val)
    plan = Matmul(tensor, on(np.arange(size) * 1.0))
    total = float(plan.execute())
    for changes, place in enumerate([-1, 0], 1):
        crd[place] += 1
        assert float(plan.execute()) == total + changes
    crd[count // 2] = -(10**9)
    with pytest.raises(ValueError, match="out of range"):
        plan.execute()


def test_an_unchecked_plan_keeps_the_indices_that_it_was_made_with(on):
    pos, crd = on([0, 1, 2]), on([1, 0])
    tensor = Tensor.from_levels(F.CSR, (2, 2), {1: pos}, {1: crd}, on([2.0, 3]))
    plan = Matmul(tensor, on([1.0, 10]), validate=False)
    crd[0] = 10**12
    assert plan.execute().tolist() == [20, 3]
    crd[0] = 0
    plan.reset_operands(a=tensor)
    assert plan.execute().tolist() == [2, 3]


def test_a_tensors_own_indices_cannot_be_written(on):
    tensor = Tensor.from_package(on(DENSE)).convert(F.CSR)
    for array in (tensor.pos(1), tensor.crd(1)):
        if on.library == "numpy":
            with pytest.raises(ValueError, match="read-only"):
                array[1] = 10**9
        else:
            array[1] = 10**9
    assert on.host(tensor.to_dense()).tolist() == DENSE.tolist()


def test_a_copy_shares_no_indices():
    matrix = sp.csr_array(DENSE > 0)
    tensor = Tensor.from_package(matrix)
    prune(matrix)
    assert tensor.to_dense().tolist() == (DENSE > 0).tolist()


def copied_operands():
    """Matrices that a plan cannot read as sorted levels, each with an array of its values."""
    data, places = np.array([1.0, 2, 3]), ([1, 0, 0], [0, 3, 1])
    sparse = {
        "unsorted COO": sp.coo_array((data.copy(), places), (4, 4)),
        "repeated COO": sp.coo_array((data.copy(), ([1, 0, 1], [0, 3, 0])), (4, 4)),
        "unsorted CSR": sp.csr_array((data.copy(), [3, 0, 1], [0, 3, 3, 3, 3]), (4, 4)),
        "unsorted CSC": sp.csc_array((data.copy(), [3, 0, 1], [0, 3, 3, 3, 3]), (4, 4)),
        "unsorted BSR": sp.bsr_array((np.arange(8.0).reshape(2, 2, 2), [1, 0], [0, 2, 2])),
        "square": sp.csr_array(DENSE) @ sp.csr_array(DENSE),
        "short stripes": sp.dia_array((data[None].copy(), [0]), (4, 4)),
        "int8": sp.csr_array(DENSE.astype(np.int8)),
    }
    dense = {"strided": np.tile(DENSE, 2)[:, ::2], "big-endian": DENSE.astype(">f8")}
    return {n: (a, a.data) for n, a in sparse.items()} | {n: (a, a) for n, a in dense.items()}


@pytest.mark.parametrize(
    ("name", "validate"),
    [*((name, True) for name in copied_operands()), ("strided", False), ("int8", False)],
)
def test_a_plan_sees_new_values_of_any_operand(name, validate):
    a, values = copied_operands()[name]
    plan = Matmul(a, DENSE[0], validate=validate)
    for _ in range(3):
        assert plan.execute().tolist() == matmul(a, DENSE[0]).tolist() == (a @ DENSE[0]).tolist()
        values *= 3


@pytest.mark.parametrize("kind", [sp.lil_array, sp.dok_array])
def test_a_plan_sees_new_entries_of_a_matrix_without_arrays(kind):
    a = kind(DENSE)
    plan = Matmul(a, EYE)
    plan.execute()
    a[0, 1] = 9
    assert plan.execute().tolist() == a.toarray().tolist()


def test_a_plan_follows_a_matrix_that_is_sorted_later():
    a, _ = copied_operands()["unsorted CSR"]
    plan = Matmul(a, EYE)
    before = plan.execute()
    a.sort_indices()
    assert plan.execute().tolist() == before.tolist() == a.toarray().tolist()


@pytest.mark.parametrize("columns", [(), (40,)])
@pytest.mark.parametrize("layout", ["coo", "repeated coo", "csr", "strided"])
def test_a_plan_sees_new_values_of_pytorchs_tensors(torch, device, layout, columns):
    options = {"device": device, "dtype": torch.float64}
    values = torch.tensor([1.0, 2, 3, 4], **options)
    if layout == "strided":
        a = values[None, ::2].expand(2, 2)
    elif layout == "csr":
        a = torch.sparse_csr_tensor([0, 2, 4], [1, 0, 1, 0], values, (2, 2), **options)
    else:
        last = 0 if layout == "coo" else 1
        a = torch.sparse_coo_tensor([[1, 0, 1, 0], [0, 1, 1, last]], values, (2, 2), **options)
    b = torch.arange(2 * np.prod(columns), **options).reshape(2, *columns) + 1
    plan = Matmul(a, b)
    first = plan.execute()
    assert torch.equal(first.cpu(), a.cpu().to_dense() @ b.cpu())
    values *= 10
    assert torch.equal(plan.execute(), 10 * first)


def test_a_plan_finds_values_that_pytorch_moved(torch, device):
    tensor = Tensor.from_package(torch.tensor(DENSE, device=device)).convert(F.CSR)
    plan = Matmul(tensor, torch.tensor(EYE, device=device))
    plan.execute()
    tensor.val.set_(tensor.val * 2)
    assert plan.execute().tolist() == (2 * DENSE).tolist()
    tensor.val.resize_(3)
    with pytest.raises(ValueError, match="resized"):
        plan.execute()


def test_a_graph_captures_a_view_but_not_a_copy(cuda, torch):
    dense = torch.tensor(DENSE, device="cuda")
    matrix, b = dense.to_sparse_csr(), torch.ones_like(dense[0])
    view, copied = Matmul(matrix, b), Matmul(matrix.to(torch.int8), b)
    view.plan()
    copied.plan()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        product = view.execute()
        with pytest.raises(ValueError, match="had to be copied"):
            copied.execute()
    matrix.values().mul_(2)
    matrix.col_indices().fill_(10**9)
    graph.replay()
    assert product.tolist() == (2 * DENSE.sum(1)).tolist()


def test_copy_reaches_the_matrices_that_share_the_tensor(torch):
    source = sp.coo_array(DENSE)
    tensor = Tensor.from_package(source)
    twin, exported = copy.copy(tensor), tensor.to_package(torch)
    plans = [Matmul(a, EYE) for a in (source, twin, Tensor.from_package(source))]
    assert all(np.array_equal(plan.execute(), DENSE) for plan in plans)
    tensor.copy_(Tensor.from_package(sp.coo_array(DENSE.T)))
    results = [tensor.to_dense(), source.toarray(), exported.to_dense()]
    assert all(np.array_equal(r, DENSE.T) for r in results + [plan.execute() for plan in plans])


def test_copy_refuses_to_give_a_matrix_values_without_their_indices():
    rows = np.arange(4)
    source = sp.coo_array((np.ones(4), (rows, rows)))
    tensor = Tensor.from_package(source)
    with pytest.raises(ValueError, match="same indices"):
        tensor.copy_(Tensor.from_package(sp.coo_array(2 * EYE[::-1])).convert(None, "int64"))
    tensor.copy_(Tensor.from_package(sp.coo_array(3 * EYE)).convert(None, "int64"))
    assert source.toarray().tolist() == (3 * EYE).tolist()


@pytest.mark.parametrize("forwards", [True, False])
def test_overlapping_values_are_copied_as_they_were(on, forwards):
    values = on(np.arange(10**5 + 1.0))
    to, source = (values[1:], values[:-1]) if forwards else (values[:-1], values[1:])
    expected = on.host(source).copy()
    Tensor.from_package(to).copy_(Tensor.from_package(source))
    np.testing.assert_array_equal(on.host(to), expected)


def test_a_product_may_overwrite_its_values_but_not_its_indices(on):
    pos, crd, val = on([0, 1, 2]), on([1, 0]), on([2, 3])
    a = Tensor.from_levels(F.CSR, (2, 2), {1: pos}, {1: crd}, val, validate=False)
    with pytest.raises(ValueError, match="c must not overlap the indices"):
        matmul(a, on([1, 10]), crd)
    assert matmul(a, val, val).tolist() == [6, 6]
