"""sparse_conv and its gradients, for autograd, autocast and torch.compile.

sum(output * conv(features, weights)) is linear in each of its three arrays, and the convolution and
its two gradients are its derivatives by one of them. So one operator, told which array is missing,
is also its own derivative, to any order.

An operator takes only tensors, so it takes the kernel map, whose storage carries the plan.
"""

from typing import Any

import torch
from torch.autograd import forward_ad

from plait import _core
from plait._tracing import is_eager
from plait.nn._arguments import expect_untraced
from plait.nn._map_state import plans_of

FEATURES, WEIGHTS, OUTPUT = range(3)


def allows_tf32() -> bool:
    """Returns whether PyTorch lets float32 matrix products use TF32.

    From PyTorch 2.9 on, reading the setting by its old name may raise.
    """
    matmul = torch.backends.cuda.matmul
    precision = getattr(matmul, "fp32_precision", None)
    return bool(matmul.allow_tf32 if precision is None else precision == "tf32")


def uses_tf32(operand: torch.Tensor) -> bool:
    return bool(operand.dtype == torch.float32 and operand.is_cuda and allows_tf32())


def _detached(tensor: torch.Tensor) -> torch.Tensor:
    """`tensor` without its derivatives. Most have none, and `detach` costs a microsecond."""
    return tensor.detach() if tensor.requires_grad or forward_ad._current_level >= 0 else tensor


def _product(
    first: torch.Tensor,
    second: torch.Tensor,
    bias: torch.Tensor | None,
    kernel_map: torch.Tensor,
    missing: int,
    num_sources: int,
    groups: int,
) -> torch.Tensor:
    """Computes the convolution or one of its gradients, whichever gives the missing array.

    `first` and `second` are the other two arrays, in the order features, weights, output.
    """
    plan, _ = plans_of(kernel_map, num_sources, check=missing == OUTPUT)
    tf32 = uses_tf32(first)
    first, second = _detached(first), _detached(second)
    if missing == FEATURES:
        return _core.sparse_conv_input_grad(second, first, plan, groups=groups, tf32=tf32)
    if missing == WEIGHTS:
        return _core.sparse_conv_weight_grad(first, second, plan, groups=groups, tf32=tf32)
    bias = None if bias is None else _detached(bias)
    return _core.sparse_conv(first, second, plan, bias=bias, groups=groups, tf32=tf32)


def _empty_product(
    first: torch.Tensor,
    second: torch.Tensor,
    bias: torch.Tensor | None,
    kernel_map: torch.Tensor,
    missing: int,
    num_sources: int,
    groups: int,
) -> torch.Tensor:
    if missing == FEATURES:
        return first.new_empty(num_sources, first.shape[1] * groups)
    if missing == WEIGHTS:
        return first.new_empty(kernel_map.shape[0], first.shape[1] // groups, second.shape[1])
    return first.new_empty(kernel_map.shape[1], second.shape[2])


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    first, second, _, kernel_map, *ctx.settings = inputs
    needs_first, needs_second = ctx.needs_input_grad[:2]
    ctx.save_for_backward(
        first if needs_second else None, second if needs_first else None, kernel_map
    )


def _differentiate(product: Any, ctx: Any, grad: torch.Tensor) -> tuple[Any, ...]:
    *given, kernel_map = ctx.saved_tensors
    missing, *sizes = ctx.settings
    arrays = [*given[:missing], grad, *given[missing:]]
    slots = [slot for slot in range(3) if slot != missing]
    grads = [
        product(*arrays[:slot], *arrays[slot + 1 :], None, kernel_map, slot, *sizes)
        if needed
        else None
        for slot, needed in zip(slots, ctx.needs_input_grad, strict=False)
    ]
    bias_grad = grad.sum(dim=0) if any(ctx.needs_input_grad[2:3]) else None
    return *grads, bias_grad, None, None, None, None


_traced = torch.library.custom_op("plait::sparse_conv_product", _product, mutates_args=())
_traced.register_fake(_empty_product)
_traced.register_autograd(lambda ctx, grad: _differentiate(_traced, ctx, grad), setup_context=_save)


class _SparseConv(torch.autograd.Function):
    """The same operator without the dispatcher, whose host time would exceed a small layer's."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> torch.Tensor:
        _save(ctx, inputs, None)
        return _product(*inputs)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[Any, ...]:
        return _differentiate(operator(), ctx, grad)


class _DualSparseConv(_SparseConv):
    """The operator with a forward-mode derivative too, which is the product rule."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> torch.Tensor:
        ctx.save_for_forward(inputs[0], inputs[1], inputs[3])
        return _SparseConv.forward(ctx, *inputs)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> torch.Tensor:
        first, second, kernel_map = (
            forward_ad.unpack_dual(saved).primal for saved in ctx.saved_tensors
        )
        first_tangent, second_tangent, bias_tangent = tangents[:3]
        by_first = _SparseConv.apply(first_tangent, second, bias_tangent, kernel_map, *ctx.settings)
        return by_first + _SparseConv.apply(first, second_tangent, None, kernel_map, *ctx.settings)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _checked_product(*inputs: Any) -> torch.Tensor:
    """The operator outside plain eager mode, where it must be right or refuse."""
    expect_untraced("SparseTensor: a convolution or a pool")
    return _DualSparseConv.apply(*inputs)


def operator() -> Any:
    """The form of `_product` that suits the modes that PyTorch is now in."""
    if torch.compiler.is_compiling():  # a custom operator would drop a forward-mode tangent
        return _traced if forward_ad._current_level < 0 else _checked_product
    if not torch.is_grad_enabled() and forward_ad._current_level < 0:
        return _product  # there is no derivative to keep, and the native call refuses a tracer
    return _SparseConv.apply if is_eager(torch) else _checked_product
