"""Algebra on arrays that a program goes on changing, and under PyTorch's autograd and tracers."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from test_sparse_sharing import DENSE, EYE, USES, insert, prune, reorder, replace_values
from test_torch_modes import REFUSAL, TRACERS, TRANSFORMS
from torch.autograd import forward_ad

from plait.sparse import Matmul, Tensor
from plait.sparse import NamedFormats as F

pytestmark = pytest.mark.filterwarnings("ignore")  # of SciPy's insertions and PyTorch's old tracers


def rebuilt(a):
    (coordinates, _), shape = a.coordinates(), a.shape
    return Tensor.from_coo(coordinates, a.val, shape).to_dense()


def through_kernel(a):
    a.set_kernel(lambda v, i, j: v * 1)
    a.run_kernel()
    return a.to_dense()


# Each gives the dense matrix that the tensor stands for.
ALGEBRA = {
    "negative": lambda a: -(-a).to_dense(),
    "abs": lambda a: abs(a).to_dense(),
    "conj": lambda a: a.conj().to_dense(),
    "scale": lambda a: (a * 2).to_dense() / 2,
    "add": lambda a: (a + a).to_dense() / 2,
    "subtract": lambda a: (a * 2 - a).to_dense(),
    "multiply": lambda a: (a * a).to_dense() ** 0.5,
    "add dense": lambda a: (a + a.val[:4]) - a.val[:4],
    "sum": lambda a: a.sum(()),
    "triangles": lambda a: a.tril().to_dense() + a.triu(1).to_dense(),
    "index": lambda a: a[[0, 1, 2, 3]].to_dense(),
    "transpose": lambda a: a.T.to_dense().T,
    "coordinates": rebuilt,
    "kernel": through_kernel,
}


@pytest.mark.parametrize("change", [prune, insert, reorder, replace_values])
def test_a_transpose_follows_the_scipy_matrix_behind_it(change, tmp_path):
    for use in USES.values():
        matrix = sp.csr_array(DENSE)
        view = Tensor.from_package(matrix).T
        for _ in range(2):
            change(matrix)
            np.testing.assert_array_equal(use(view, tmp_path), matrix.toarray().T)
            matrix.data *= 2


@pytest.mark.parametrize("use", ALGEBRA)
def test_each_operation_sees_changed_indices_and_refuses_wrong_ones(use):
    matrix = sp.csr_array(DENSE)
    tensor = Tensor.from_package(matrix)
    view = tensor.T
    matrix.indices[1] = 10**9
    for a in (tensor, view):
        with pytest.raises(ValueError, match="were changed.*out of range"):
            ALGEBRA[use](a)
    matrix.indices[1] = 3
    np.testing.assert_array_equal(ALGEBRA[use](view), matrix.toarray().T)
    np.testing.assert_array_equal(ALGEBRA[use](tensor), matrix.toarray())


@pytest.mark.parametrize("pruned", range(3))
def test_a_pruned_export_of_either_is_refused_by_both(pruned):
    tensor = Tensor.from_package(DENSE).convert(F.CSR)
    view = tensor.T
    exports = [tensor.T.to_package(), tensor.to_package(), view.to_package()]
    assert [matrix.format for matrix in exports] == ["csc", "csr", "csc"]
    np.testing.assert_array_equal(exports[2].toarray(), DENSE.T)
    prune(exports[pruned])
    for a in (tensor, view, tensor.T):
        with pytest.raises(ValueError, match="to_package.*changed in place"):
            a.to_dense()


def test_both_export_to_pytorch(on):
    tensor = Tensor.from_package(on(DENSE)).convert(F.CSR)
    for a, expected in [(tensor, DENSE), (tensor.T, DENSE.T)] * 2:
        assert a.to_package(torch).to_dense().tolist() == expected.tolist()


@pytest.mark.parametrize("into_view", [False, True])
def test_copy_into_either_reaches_both_and_their_plans(into_view):
    source = sp.csr_array(DENSE)
    tensor = Tensor.from_package(source)
    view, twice = tensor.T, tensor * 2
    plans = Matmul(tensor, EYE), Matmul(view, EYE)
    exported = view.to_package()
    assert np.array_equal(plans[0].execute(), plans[1].execute().T)
    new = np.triu(np.ones((4, 4)), 1) + np.diag([2, 3, 0, 0])
    other = Tensor.from_package(new).convert(F.CSR)
    target = view if into_view else tensor
    assert target.copy_(other.T if into_view else other) is target
    results = [source.toarray(), tensor.to_dense(), plans[0].execute()]
    results += [view.to_dense().T, plans[1].execute().T, exported.toarray().T]
    assert all(np.array_equal(result, new) for result in results)
    np.testing.assert_array_equal(twice.to_dense(), 2 * DENSE)
    with pytest.raises(ValueError, match="other must be CSC"):
        view.copy_(other)


def test_a_transpose_shares_values_and_nothing_else_does(on):
    tensor = Tensor.from_package(on(DENSE)).convert(F.CSR)
    view = tensor
    for _ in range(2001):  # views of views make no chain
        view = view.T
    assert (view.tensor_format.name, view.T.tensor_format.name) == ("CSC", "CSR")
    copies = [tensor.conj(), tensor * 1, tensor + 0, tensor[:], tensor.tril(9), tensor[...]]
    copies += [a.T for a in (pickle.loads(pickle.dumps(view)), copy.deepcopy(view), view.clone())]
    view.val = view.val * 3
    assert tensor.to_dense().tolist() == (3 * DENSE).tolist()
    assert all(a.to_dense().tolist() == DENSE.tolist() for a in copies)


@pytest.mark.parametrize("mode", [mode for mode in TRACERS | TRANSFORMS if mode != "vmap"])
def test_tracers_and_transforms_are_refused(mode):
    a = Tensor.from_package(torch.tensor(DENSE)).convert(F.CSR)

    def trace(use):
        (TRACERS | TRANSFORMS)[mode](lambda x: x + use(a), a.val[:4].clone())

    for use in [*ALGEBRA.values(), lambda a: a.diagonal(), lambda a: a[0, 0]]:
        with pytest.raises(TypeError, match=REFUSAL):
            trace(use)


def test_vmap_leaves_alone_what_it_does_not_map_over():
    a, rows = Tensor.from_package(torch.tensor(DENSE)).convert(F.CSR), torch.ones(2, 4)
    assert torch.vmap(lambda x: x * a.sum(0))(rows).tolist() == [DENSE.sum(0).tolist()] * 2
    for call in (lambda x: (a * x).val, lambda x: (a * x[0]).val, lambda x: a[x.long()].val):
        with pytest.raises(TypeError, match="must not be batched"):
            torch.vmap(call)(rows)


def test_no_derivative_is_dropped():
    a = Tensor.from_package(torch.tensor(DENSE)).convert(F.CSR)
    factors = torch.tensor(2.0), torch.ones(4)

    def kernel(factor):
        a.set_kernel(lambda v, i, j: v * factor.sum())
        a.run_kernel()

    for call in (lambda x: a * x, lambda x: x * a, lambda x: a / x, kernel):
        for factor in factors:
            with pytest.raises(ValueError, match="requires a gradient"):
                call(factor.clone().requires_grad_())
            with forward_ad.dual_level(), pytest.raises(ValueError, match="forward-mode tangent"):
                call(forward_ad.make_dual(factor, factor))
    x = torch.ones(4, requires_grad=True)
    (a - x).sum().backward()
    assert x.grad.tolist() == [-4] * 4
    a.val.requires_grad_()
    assert a.T.val is a.val
    for use in ALGEBRA.values():
        with pytest.raises(ValueError, match="requires a gradient"):
            use(a)
        with torch.no_grad():
            assert use(a).tolist() == DENSE.tolist()


@pytest.mark.parametrize("tensor_format", [F.CSR, F.DIAJ], ids=lambda f: f.name)
def test_autograd_notices_a_kernel_that_overwrites_what_it_saved(tensor_format):
    a = Tensor.from_package(torch.tensor(DENSE)).convert(tensor_format)
    loss = (a.val * torch.ones(a.nse, requires_grad=True)).sum()
    through_kernel(a)
    with pytest.raises(RuntimeError, match="inplace operation"):
        loss.backward()
