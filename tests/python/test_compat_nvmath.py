"""nvmath's interface of sparse products, whose defaults differ from Plait's."""

import numpy as np
import pytest
import scipy.sparse as sp

import plait
from plait.compat import nvmath
from plait.compat.nvmath.sparse import ComputeType, Matmul, matmul, ust

DENSE = np.array([[1, 0, 2j], [0, 0, 0], [0, 3, 4]])
B = np.arange(9).reshape(3, 3) * (1 - 1j) + 1


def qualifiers(*flags):
    return np.array([*flags, (0, 0)], nvmath.sparse.matmul_matrix_qualifiers_dtype)


def csr(on):
    return ust.Tensor.from_package(on(DENSE)).convert(tensor_format=ust.NamedFormats.CSR)


def test_a_product_is_added_to_c_by_default(on):
    c = on(B)
    assert matmul(csr(on), on(B), c) is c
    np.testing.assert_array_equal(on.host(c), DENSE @ B + B)
    np.testing.assert_array_equal(on.host(matmul(csr(on), on(B), c, beta=0)), DENSE @ B)
    np.testing.assert_array_equal(on.host(matmul(csr(on), on(B), alpha=2)), 2 * DENSE @ B)
    np.testing.assert_array_equal(on.host(plait.sparse.matmul(csr(on), on(B), c)), DENSE @ B)


@pytest.mark.parametrize("of_a", [(0, 0), (1, 0), (0, 1), (1, 1)])
@pytest.mark.parametrize("of_b", [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_qualifiers_apply_to_the_operands_as_they_are_at_each_run(on, of_a, of_b):
    def op(x, transpose, conjugate):
        x = x.T if transpose else x
        return x.conj() if conjugate else x

    b, c = on(B), on(B)
    with Matmul(csr(on), b, c=c, beta=0, qualifiers=qualifiers(of_a, of_b)) as product:
        product.plan()
        b *= 1j
        product.execute()
    np.testing.assert_array_equal(on.host(c), op(DENSE, *of_a) @ op(1j * B, *of_b))


def test_dense_tensors_serve_as_b_and_c(on):
    array = on(B)
    b, c = ust.Tensor.from_package(on(B.T).T), ust.Tensor.from_package(array)
    assert matmul(csr(on), b, c, options={"blocking": True}) is c
    np.testing.assert_array_equal(on.host(array), DENSE @ B + B)


def test_operands_and_factors_are_reset_released_and_freed():
    a, c = sp.csr_array(DENSE), B.copy()
    product = Matmul(a, B, c, beta=0)
    product.reset_operands(alpha=2, beta=-1)
    np.testing.assert_array_equal(product.execute(), 2 * DENSE @ B - B)
    with pytest.raises(ValueError, match="3 columns meet 2 rows"):
        product.reset_operands(b=B[:2], alpha=5)
    product.reset_operands(b=3 * B, c=0 * B)
    np.testing.assert_array_equal(product.execute(), 6 * DENSE @ B)
    product.release_operands()
    with pytest.raises(RuntimeError, match="released"):
        product.execute()
    product.reset_operands(a=a.T, b=B, c=0 * B)
    np.testing.assert_array_equal(product.execute(), 2 * DENSE.T @ B)
    product.free()
    product.free()
    for call in (product.plan, product.execute, lambda: product.reset_operands(a=a, b=B, c=c)):
        with pytest.raises(RuntimeError, match="freed"):
            call()


def test_a_product_runs_on_the_stream_given(cuda):
    torch = pytest.importorskip("torch")
    dense, b = torch.tensor(DENSE, device="cuda"), torch.tensor(B, device="cuda")
    a, c = ust.Tensor.from_package(dense).convert(ust.NamedFormats.CSR), torch.zeros_like(b)
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**8)
        b.mul_(2)
    matmul(a, b, c, stream=stream, options={"blocking": True})
    assert c.tolist() == (2 * DENSE @ B).tolist()


def test_a_format_is_written_as_in_nvmath():
    i, j = ust.Dimension(dimension_name="i"), ust.Dimension(dimension_name="j")
    levels = {i: ust.LevelFormat.DENSE, j: ust.LevelFormat.COMPRESSED}
    assert ust.TensorFormat([i, j], levels) == ust.NamedFormats.CSR


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"c": ust.Tensor.from_package(sp.csr_array(B))}, ValueError, "c must be dense"),
        ({"qualifiers": [(0, 0)] * 3}, ValueError, "qualifiers must be a NumPy array"),
        ({"qualifiers": qualifiers((1, 0), (0, 0))[::-1]}, NotImplementedError, "c cannot be"),
        ({"prologs": {"a": b""}}, NotImplementedError, "no prologs"),
        (
            {"options": {"compute_type": ComputeType.CUDA_C_32F}},
            NotImplementedError,
            "compute_type",
        ),
        ({"options": {"blocking": False}}, ValueError, "blocking must be"),
    ],
)
def test_what_plait_would_ignore_is_refused(changes, error, message):
    with pytest.raises(error, match=message):
        matmul(sp.csr_array(DENSE), B, **{"c": B.copy(), **changes})
