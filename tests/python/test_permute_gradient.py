"""The derivatives of `permute` in PyTorch, to second order."""

import pytest

import plait

torch = pytest.importorskip("torch")

POSITIVE = ["sqrt", "log", "acosh"]
OPERATORS = """
    identity relu conj rcp sigmoid tanh exp abs neg sin cos tan sinh cosh asin acos atan asinh atanh
    ceil floor mish swish SoftPlus softsign
"""


def leaf(device, dtype=torch.float64, shift=0):
    values = torch.linspace(-0.9, 0.8, 24).reshape(2, 3, 4) + shift
    return (values * (1 + 1j if dtype.is_complex else 1)).to(device, dtype).requires_grad_()


def check_to_second_order(a, axes, **options):
    def function(a):
        return plait.permute(a, axes, **options)

    assert torch.equal(function(a), function(a.detach()))
    assert torch.autograd.gradcheck(function, a, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, a, fast_mode=True)


@pytest.mark.parametrize("op", OPERATORS.split() + POSITIVE)
def test_real_operators(device, op):
    check_to_second_order(leaf(device, shift=2 * (op in POSITIVE)), (1, -1, 0), alpha=-2, op=op)


@pytest.mark.parametrize("op", ["identity", "conj", "neg"])
def test_complex_operators(device, op):
    check_to_second_order(leaf(device, torch.complex128), "abc -> cab", alpha=1 - 2j, op=op)


@pytest.mark.parametrize("op", ["conj", "neg", "sin"])
@pytest.mark.parametrize("alpha", [1 - 2j, 3j, 0])
def test_real_to_complex(device, op, alpha):
    check_to_second_order(leaf(device), (2, 0, 1), alpha=alpha, op=op, dtype="complex128")


@pytest.mark.parametrize(
    ("source", "target"),
    [("float16", "float32"), ("float64", "float32"), ("float16", "complex128")],
)
@pytest.mark.parametrize("op", ["neg", "exp"])
def test_a_gradient_has_its_inputs_type(device, source, target, op):
    a = leaf(device, getattr(torch, source))
    result = plait.permute(a, (2, 0, 1), op=op, dtype=target)
    expected = getattr(torch, op)(a.to(result.dtype)).permute(2, 0, 1)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.sum().real, a) for y in (result, expected)), rtol=1e-3, atol=0
    )


def test_bad_arguments_and_lost_gradients_are_refused(device):
    a = leaf(device)
    with pytest.raises(ValueError, match="permute: axes"):
        plait.permute(a, "ab->ba")
    with pytest.raises(ValueError, match="op must be one of"):
        plait.permute(a, (0, 1, 2), op="gelu")
    with pytest.raises(ValueError, match="a requires a gradient"):
        plait.permute(a, (0, 1, 2), out=torch.empty_like(a))
    with pytest.raises(ValueError, match="beta"):
        plait.permute(a.detach(), (0, 1, 2), beta=1)
    with pytest.raises(ValueError, match="beta|requires a gradient"):
        plait.permute(a, (0, 1, 2), beta=1)
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(ValueError, match="forward-mode tangent"):
        plait.permute(forward.make_dual(a, a.detach()), (0, 1, 2))


def test_it_compiles_to_one_graph(device, fullgraph):
    def function(a):
        return plait.permute(a * 2, "abc->bca", alpha=3, op="sin")

    torch.compiler.reset()
    a = leaf(device)
    results = function(a), torch.compile(function, backend="aot_eager", fullgraph=True)(a)
    assert torch.equal(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), a) for y in results))
