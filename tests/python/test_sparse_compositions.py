"""Products, algebra, transposes and every level kind, used together."""

import pickle

import numpy as np
import pytest
from algebra_reference import Cases

from plait.sparse import NamedFormats as N
from plait.sparse import Tensor, matmul, sddmm, softmax


def matrix(on, coordinates, values, tensor_format=N.CSR):
    return Tensor.from_coo(on(coordinates), on(values, "float64"), (2, 3)).convert(tensor_format)


def unbatched(cases, shape):
    while "BATCH" in str((case := cases.case(shape, "float64")).tensor.tensor_format):
        pass
    return case


def test_products_of_any_formats_and_their_transposes(on):
    cases = Cases(on, 0)
    for m, k, n in cases.shapes(90, ranks=[3]):
        a, b = unbatched(cases, (k, m)), unbatched(cases, (k, n))
        x, y = cases.values((k, 3), "float64"), cases.values((m, 3), "float64")
        story = f"{a.tensor.tensor_format}, {b.tensor.tensor_format}, {m, k, n}"
        transposed = a.tensor.T
        for _ in range(3):  # the later products keep a plan
            assert np.array_equal(on.host(transposed.matmat(on(x))), a.dense.T @ x), story
        product = transposed @ b.tensor
        assert np.array_equal(on.host(product.to_dense()), a.dense.T @ b.dense), story
        assert product.nse == np.count_nonzero(a.present.T @ b.present), story

        sampled = on.host(sddmm(transposed, on(y), on(x))).reshape(-1)
        at, inside = map(on.host, transposed.coordinates())
        if "DELTA" not in story:  # whose fillers are inside, and get 0
            assert np.array_equal(sampled[inside], (y @ x.T)[tuple(at[inside].T)]), story
        assert not sampled[~inside].any(), story


def test_softmax_of_any_format(on):
    cases = Cases(on, 1)
    for shape in cases.shapes(60, ranks=[2]):
        a = unbatched(cases, shape)
        weights = np.exp(a.dense) * a.present
        expected = weights / np.maximum(weights.sum(0), 1e-300)
        result = on.host(softmax(a.tensor.T).to_dense())
        np.testing.assert_allclose(result, expected.T, err_msg=str(a.tensor.tensor_format))


@pytest.mark.parametrize("tensor_format", [N.CSR, N.CSC, N.COO], ids=lambda f: f.name)
@pytest.mark.parametrize("through_the_view", [False, True])
def test_no_kept_plan_outlives_the_indices(on, tensor_format, through_the_view):
    a = matrix(on, [[0, 2], [1, 0]], [5, 6], tensor_format)
    other = matrix(on, [[1, 1], [1, 2]], [7, 8], tensor_format)
    view, x, y = a.T, on([1.0, 10, 100]), on([1.0, 10])
    for _ in range(3):
        assert on.host(a.matvec(x)).tolist() == [500, 6]
        assert on.host(view.matvec(y)).tolist() == [60, 0, 5]
    view.copy_(other.T) if through_the_view else a.copy_(other)
    assert on.host(a.matvec(x)).tolist() == [0, 870]
    assert on.host(view.matvec(y)).tolist() == [0, 70, 80]


def test_new_values_on_a_transpose_keep_their_pattern(on):
    a = matrix(on, [[0, 2], [1, 0]], [5, 6])
    weighted = a.T.with_values(on([1.0, 2]))
    with pytest.raises(ValueError, match="same indices"):
        a.copy_(matrix(on, [[1, 1], [1, 2]], [7, 8]))
    for tensor in (weighted, pickle.loads(pickle.dumps(weighted)), weighted.T.T):
        assert on.host((tensor + a.T).to_dense()).tolist() == [[0, 8], [0, 0], [6, 0]]


def test_gradients_pass_through_a_transpose_and_algebra_drops_none(device):
    torch = pytest.importorskip("torch")
    on_device = {"dtype": torch.float64, "device": device}
    at = torch.tensor([[0, 2], [1, 0], [1, 2]], device=device)
    a = Tensor.from_coo(at, torch.ones(3, **on_device), (2, 3)).convert(N.CSR)
    values = torch.tensor([1, 2, 3], **on_device, requires_grad=True)
    x = torch.tensor([4, 5], **on_device, requires_grad=True)
    assert torch.autograd.gradcheck(lambda v, x: a.with_values(v).T @ x, (values, x))
    assert torch.autograd.gradcheck(lambda v, x: matmul(a.T.with_values(v), x), (values, x))
    weighted = a.with_values(values)
    for step in (lambda t: 2 * t, lambda t: t + a, lambda t: a * t, Tensor.sum, Tensor.tril):
        for tensor in (weighted, weighted.T.T):
            with pytest.raises(ValueError, match="requires a gradient"):
                step(tensor)
