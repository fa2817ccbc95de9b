"""`permute` as a PyTorch custom operator. It is imported only when a tensor needs one.

For B = alpha * op(A) permuted, dA is conj(alpha * op'(A)) times the gradient permuted back. That is
made of the same operator and of PyTorch's own, so it has derivatives too.
"""

import numbers
from collections.abc import Callable
from typing import Any, Sequence  # noqa: UP035 (PyTorch 2.4 knows no other)

import torch
from torch import Tensor

from plait import _core
from plait._arguments import checked, integers
from plait._autograd import expect_reverse_mode
from plait._exchange import dtype_name


def _mish_slope(x: Tensor) -> Tensor:
    gate = torch.nn.functional.softplus(x, threshold=40).tanh()
    return gate + x * x.sigmoid() * (1 - gate * gate)


# The derivative of each operator that is not linear. At a kink it is PyTorch's.
_SLOPES: dict[str, Callable[[Tensor], Tensor]] = {
    "sqrt": lambda x: x.rsqrt() / 2,
    "rcp": lambda x: -1 / (x * x),
    "sigmoid": lambda x: x.sigmoid() * (-x).sigmoid(),
    "tanh": lambda x: 4 * (2 * x).sigmoid() * (-2 * x).sigmoid(),
    "exp": torch.exp,
    "log": torch.reciprocal,
    "abs": torch.sign,
    "sin": torch.cos,
    "cos": lambda x: -x.sin(),
    "tan": lambda x: 1 + x.tan().square(),
    "sinh": torch.cosh,
    "cosh": torch.sinh,
    "asin": lambda x: ((1 - x) * (1 + x)).rsqrt(),
    "acos": lambda x: -((1 - x) * (1 + x)).rsqrt(),
    "atan": lambda x: 1 / (1 + x * x),
    "asinh": lambda x: 1 / x.hypot(torch.ones_like(x)),
    "acosh": lambda x: (x - 1).rsqrt() * (x + 1).rsqrt(),
    "atanh": lambda x: 1 / ((1 - x) * (1 + x)),
    "mish": _mish_slope,
    "swish": lambda x: x.sigmoid() * (1 + x * (-x).sigmoid()),
    "softplus": torch.sigmoid,
    "softsign": lambda x: 1 / (1 + x.abs()).square(),
}
_LINEAR = ("identity", "conj", "neg")
_FLAT = ("ceil", "floor")


def _native(a: Tensor, axes: Any, alpha: Any, op: Any, dtype: Any) -> Tensor:
    return _core.permute(a, axes, alpha=alpha, beta=0, op=op, dtype=dtype, out=None)


def _permute(
    a: Tensor, axes: Sequence[int], real: float, imaginary: float, op: str, dtype: torch.dtype
) -> Tensor:
    alpha = complex(real, imaginary) if imaginary else real
    return _native(a.detach(), axes, alpha, op, dtype)


def _empty(
    a: Tensor, axes: Sequence[int], real: float, imaginary: float, op: str, dtype: torch.dtype
) -> Tensor:
    return a.new_empty(a.permute(axes).shape, dtype=dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, axes, real, imaginary, op, _ = inputs
    ctx.back = [[axis % a.ndim for axis in axes].index(axis) for axis in range(a.ndim)]
    ctx.alpha, ctx.op, ctx.dtype = (real, imaginary), op.lower(), a.dtype
    ctx.save_for_backward(None if ctx.op in _LINEAR + _FLAT else a)


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (real, imaginary), op = ctx.alpha, ctx.op
    if grad.is_complex() and not ctx.dtype.is_complex:
        # A real input takes the real part of conj(alpha) times the gradient.
        grad = grad.real * real + grad.imag * imaginary
        grad = grad.to(torch.promote_types(ctx.dtype, torch.float32))
        real, imaginary = float(real != 0 or imaginary != 0), 0.0
    if op in _LINEAR:
        # The adjoint of alpha * conj(A) is alpha * conj(G), with alpha as it is.
        imaginary = imaginary if op == "conj" else -imaginary
        result = _operator(grad, ctx.back, real, imaginary, op, ctx.dtype)
    elif op in _FLAT or real == 0:  # with an alpha of 0, the input was never read
        result = _operator(grad, ctx.back, 0.0, 0.0, "identity", ctx.dtype)
    else:
        (a,) = ctx.saved_tensors
        wide = torch.promote_types(torch.promote_types(a.dtype, grad.dtype), torch.float32)
        back = _operator(grad.to(wide), ctx.back, real, 0.0, "identity", wide)
        result = back.where(a > 0, 0) if op == "relu" else back * _SLOPES[op](a.to(wide))
    return result.to(ctx.dtype), None, None, None, None, None


_operator = torch.library.custom_op("plait::permute", _permute, mutates_args=())
_operator.register_fake(_empty)
_operator.register_autograd(_differentiate, setup_context=_save)


def permuted(a: Tensor, axes: Any, alpha: Any, op: Any, dtype: Any) -> Tensor:
    """Does `permute` through the operator."""
    expect_reverse_mode("permute", a=a)
    if not torch.compiler.is_compiling():
        nothing = a.new_empty([0] * a.ndim)  # so that the native call words every error
        _native(nothing, axes, alpha, op, dtype)
    if isinstance(axes, str):
        source, target = axes.replace(" ", "").split("->")
        axes = [source.index(label) for label in target]
        if len(source) != a.ndim:
            raise ValueError(f"permute: axes must name each of the {a.ndim} axes of a")
    if not isinstance(dtype, torch.dtype):
        dtype = a.dtype if dtype is None else getattr(torch, dtype_name(dtype))
    if not isinstance(alpha, numbers.Real):
        alpha = complex(alpha)
    real, imaginary = (
        (alpha.real, alpha.imag) if isinstance(alpha, complex) else (float(alpha), 0.0)
    )
    return _operator(a, checked("permute: axes", integers, axes), real, imaginary, op, dtype)
