"""The derivatives of sparse products and softmax in PyTorch, to second order."""

import itertools
import random as randoms

import pytest
from sparse_reference import random_format

from plait.sparse import Matmul, Tensor, TensorFormat, matmul, sddmm, softmax
from plait.sparse import NamedFormats as F

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse.*(beta state|invariant)")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def leaf(device, *shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype).to(device).requires_grad_()


def pattern(device, shape, tensor_format=F.CSR):
    batch = str(tensor_format).count("BATCH")  # whose counts must be equal
    dense = (torch.rand(shape[batch:]) < 0.6) * torch.ones(shape, dtype=torch.float64)
    dense[..., -1] = 1
    return Tensor.from_package(dense.to(device)).convert(tensor_format)


def random_patterns(device, ranks, count):
    random = randoms.Random(0)
    for _ in range(count):
        shape = [random.randrange(1, 5) for _ in range(random.choice(ranks))]
        yield random, pattern(device, shape, random_format(random, len(shape)))


def check_to_second_order(function, *inputs):
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


def test_products_in_random_formats(device):
    for random, a in random_patterns(device, [1, 2, 2, 3], 20):
        types = [random.choice([torch.float64, torch.complex128]) for _ in range(2)]
        transpose, conjugate = random.random() < 0.5, random.random() < 0.5
        batch = [random.choice([n, 1]) if n > 1 else 2 for n in a.shape[:-2]]
        inner = a.shape[-2 if transpose and a.ndim > 1 else -1]
        shape = random.choice([[inner], [inner, 2], [*batch, inner, 2], [2, *batch, inner, 1]])
        factor = 1 - 2j if torch.complex128 in types else 3
        options = {"alpha": factor, "transpose_a": transpose, "conjugate_a": conjugate}
        val, b = leaf(device, a.nse, dtype=types[0]), leaf(device, *shape, dtype=types[1])
        with torch.no_grad():
            plain = matmul(a.with_values(val), b, **options)
        assert torch.equal(matmul(a.with_values(val), b, **options), plain)

        def product(val, b, c, a=a, options=options, beta=factor + 1):
            return matmul(a.with_values(val), b, c.clone(), beta=beta, **options)

        check_to_second_order(product, val, b, leaf(device, *plain.shape, dtype=plain.dtype))


def test_sampled_products_in_random_formats(device):
    for random, a in random_patterns(device, [2, 2, 3], 12):
        x, y = (
            leaf(device, *random.choice([(), a.shape[:-2]]), rows, 2, dtype=dtype)
            for rows in a.shape[-2:]
            for dtype in [random.choice([torch.float64, torch.complex128])]
        )
        check_to_second_order(lambda x, y, a=a: sddmm(a, x, y), x, y)


def test_softmax_in_random_formats(device):
    for random, a in random_patterns(device, [1, 2, 2, 3], 12):
        axis = random.randrange(a.ndim)
        check_to_second_order(
            lambda val, a=a, axis=axis: softmax(a.with_values(val), axis).val, leaf(device, a.nse)
        )


def test_deltas_fillers_have_no_gradient(device):
    dense = torch.tensor([[0.0, 0, 0, 0, 0, 2, 0, 3]], dtype=torch.float64, device=device)
    a = Tensor.from_package(dense).convert(F.DELTA(1))
    val = a.val.clone().requires_grad_()
    (a.with_values(val) @ torch.arange(8.0, device=device)).sum().backward()
    assert (val.tolist(), val.grad.tolist()) == ([0, 0, 2, 3], [0, 0, 5, 7])
    check_to_second_order(lambda x, y: sddmm(a, x, y), leaf(device, 1, 2), leaf(device, 8, 2))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_every_spelling_of_a_product_agrees_with_the_dense_one(device, dtype):
    dense = torch.tensor([[1.0, 0, 2], [0, 3, 0], [4, 0, 0]], device=device, dtype=dtype)
    named = TensorFormat.parse("[i, j] -> (j: dense, i: compressed)")
    a = Tensor.from_package(dense).convert(named)
    calls = [
        (lambda b: a @ b, dense),
        (a.matmat, dense),
        (a.rmatmat, dense.T),
        (lambda b: (b.T @ a).T, dense.T),
        (lambda b: matmul(dense.to_sparse(), b), dense),
        (lambda b: matmul(a.convert(None, None, torch.int32), b), dense),
        (lambda b: matmul(a, own := b.clone(), own, beta=1), dense + torch.eye(3, device=device)),
    ]
    for call, matrix in calls:
        b = torch.ones_like(dense, requires_grad=True)
        (call(b) * dense).sum().backward()
        assert torch.equal(b.grad, matrix.to(dtype).T @ dense)


def test_what_has_no_derivative_refuses(device):
    a, b = pattern(device, (3, 3)), leaf(device, 3)
    learnt = a.with_values(leaf(device, a.nse))
    with pytest.raises(ValueError, match="only plus_times has a gradient"):
        matmul(a, b, semiring="min_plus")
    for call in (lambda: Matmul(a, b), learnt.to_dense, learnt.convert, learnt.clone):
        with pytest.raises(ValueError, match="requires a gradient"):
            call()
    with pytest.raises(ValueError, match="matmul: cannot multiply"):
        learnt @ b[:2]
    with pytest.raises(TypeError, match="b must be a PyTorch array"):
        learnt @ [1, 2, 3]
    forward = torch.autograd.forward_ad
    with forward.dual_level():
        dual = forward.make_dual(b, b.detach())[:, None]
        for call in (lambda: learnt @ dual, lambda: sddmm(a, dual, dual)):
            with pytest.raises(ValueError, match="forward-mode tangent"):
                call()
    with pytest.raises(TypeError, match="torch.func"):
        torch.func.grad(lambda v: softmax(a.with_values(v)).val.sum())(a.val)


def test_a_change_between_the_passes_is_noticed(device):
    a = pattern(device, (3, 3))
    product = a @ leaf(device, 3)
    a.copy_(a.clone())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


def test_the_shape_rule_has_the_type_of_the_product():
    from plait.sparse._torch_operators import promoted

    types = [
        "float16",
        "bfloat16",
        "float32",
        "float64",
        "complex64",
        "complex128",
        "int32",
        "int64",
    ]
    others = ["bool", "int8", "int16", "uint8", "uint16", "uint32", "uint64"]
    for names in itertools.product(types, types + others):
        left, right = (torch.ones(1, 1, dtype=getattr(torch, name)) for name in names)
        assert promoted(left.dtype, right.dtype) == matmul(left, right).dtype, names


def test_attention_compiles_to_one_graph_for_each_format(device, fullgraph):
    def attend(graph, x):
        return matmul(softmax(graph.with_values(sddmm(graph, x, x))), x)

    torch.compiler.reset()
    compiled = torch.compile(attend, backend="aot_eager", fullgraph=True)
    graph, x = pattern(device, (5, 5)), leaf(device, 5, 3)
    for a in (graph, graph.convert(F.CSC)):
        results = [function(a, x) for function in (attend, compiled)]
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in results))
