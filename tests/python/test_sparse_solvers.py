"""A tensor as an operator of SciPy's solvers, the plans that it keeps, and the example programs."""

import pickle
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from scipy.sparse import linalg

from plait.sparse import NamedFormats as F
from plait.sparse import Tensor

EXAMPLE = np.array([[1.0, 0, 2], [0, 0, 0], [0, 3, 4]])
FORMATS = [F.COO, F.CSR, F.CSC, F.DIAJ, F.BSRRight((2, 2)), F.DELTA(2), F.COOd(1, 1)]


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def dominant(size=30):
    random = np.random.default_rng(0)
    values = random.random((size, size)) + 1j * random.random((size, size))
    return values * (random.random((size, size)) < 0.1) + np.diag(np.arange(size) + 10.0)


@pytest.mark.parametrize("solver", ["bicg", "bicgstab", "gmres", "qmr", "lsqr", "lsmr"])
def test_scipy_solves_a_complex_system(solver):
    dense, b = dominant(), np.ones(30, complex)
    x = getattr(linalg, solver)(Tensor.from_package(dense).convert(F.COO), b)[0]
    np.testing.assert_allclose(dense @ x, b, atol=1e-3)


def test_scipy_finds_singular_values_and_eigenvalues():
    dense = dominant()[:, :20]
    a, gram = (Tensor.from_package(x).convert(F.CSR) for x in (dense, dense.conj().T @ dense))
    largest = np.linalg.svd(dense, compute_uv=False)[0]
    assert linalg.svds(a, 1, v0=np.ones(20))[1] == pytest.approx([largest])
    assert linalg.eigs(gram, 1, v0=np.ones(20))[0] == pytest.approx([largest**2])


@pytest.mark.parametrize("tensor_format", FORMATS, ids=lambda f: f.name)
def test_repeated_products_see_every_change(on, tensor_format):
    def check(dense):
        for x in (np.array([1, 10, 100j]), np.arange(6.0).reshape(3, 2)):
            forwards, backwards = (a.matvec, a.rmatvec) if x.ndim == 1 else (a.matmat, a.rmatmat)
            for scale in range(1, 4):
                np.testing.assert_array_equal(on.host(forwards(on(scale * x))), scale * dense @ x)
                np.testing.assert_array_equal(on.host(backwards(on(x))), dense.conj().T @ x)
        for _ in range(3):
            np.testing.assert_array_equal(on.host(a @ on(np.ones(3))), dense.sum(1))

    a = Tensor.from_package(on(EXAMPLE * (1 + 1j))).convert(tensor_format)
    assert a.ndim == 2
    check(EXAMPLE * (1 + 1j))
    a.val *= 2
    assert on.host(a @ on(np.ones(3))).tolist() == [6 + 6j, 0, 14 + 14j]
    other = Tensor.from_package(on(EXAMPLE[[1, 0, 2]] * 1j)).convert(tensor_format)
    if other.nse == a.nse:
        a.copy_(other)
        assert on.host(a @ on(np.ones(3))).tolist() == [0, 3j, 7j]
        check(EXAMPLE[[1, 0, 2]] * 1j)


def test_a_repeated_product_keeps_one_plan_which_copy_drops_and_a_pickle_lacks(on):
    a, x = Tensor.from_package(on(EXAMPLE)).convert(F.CSC), on(np.ones(3))
    plans = [(a.matvec(x), a._products[False].plan)[1] for _ in range(3)]
    assert plans[0] is None and plans[1] is plans[2] is not None  # noqa: PT018
    assert "_products" not in vars(pickle.loads(pickle.dumps(a)))
    assert "_products" not in vars(a.copy_(a.clone()))


@pytest.mark.parametrize("validate", [True, False])
def test_no_plan_outlives_indices_that_change_in_place(validate):
    matrix = sp.coo_array(EXAMPLE)
    a = Tensor.from_package(matrix, validate=validate)
    tensors = [a] if validate else [a, a.with_values(matrix.data)]
    for tensor in tensors * 3:
        assert (tensor @ np.ones(3)).tolist() == [3, 0, 7]
    matrix.row[:2] = 1
    for tensor in tensors:
        assert (tensor @ np.ones(3)).tolist() == [0, 3, 7]


def test_threads_share_a_tensor():
    a = Tensor.from_package(EXAMPLE).convert(F.COO)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: a.matvec(np.full(3, n * 1.0)).tolist(), range(300)))
    assert results == [[3 * n, 0, 7 * n] for n in range(300)]


def test_the_solvers_example(data):
    path, program = data / "sparse" / "bcsstk13.mtx", example("solvers")
    a, theirs = Tensor.from_file(path), sp.csr_array(scipy.io.mmread(path))
    b = theirs @ np.ones(2003)
    assert np.linalg.norm(theirs @ program["solve"](a, b) - b) < 1e-9 * np.linalg.norm(b)
    expected = np.sort(linalg.eigsh(theirs, 3, v0=np.ones(2003), return_eigenvectors=False))
    np.testing.assert_allclose(program["largest_eigenvalues"](a), expected, 1e-10)


def test_the_triangles_example(data):
    graph = Tensor.from_file(data / "sparse" / "ca-GrQc.mtx")
    assert example("triangles")["count_triangles"](graph) == 48260  # as SNAP states in the file


def test_the_galerkin_example():
    program = example("galerkin")
    expected, levels = program["laplacian"](15).to_dense(), program["hierarchy"](15)
    for side, level in zip((15, 7, 3), levels[1:], strict=True):
        p = program["prolongation"](side).to_dense()
        expected = p.T @ expected @ p
        np.testing.assert_array_equal(level.to_dense(), expected)


def test_the_graph_attention_example_learns(device):
    pytest.importorskip("torch")
    before, after = example("graph_attention")["train"](device)
    assert before < 0.5
    assert after > 0.9
