"""Makes an operator for autograd and torch.compile from a linear map and its transpose.

A pool, a gather and a scatter are linear in the features, and so is a maximum once its argmax is
known. The gradient of such a map is its transpose, whose gradient is the map again, and its
forward-mode derivative is the map itself. So one function gives derivatives of every order.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from plait._tracing import is_eager
from plait.nn._arguments import expect_untraced

Kernel = Callable[..., list[torch.Tensor]]


def is_differentiated(tensor: torch.Tensor) -> bool:
    """Whether a derivative may be taken through `tensor`, backward or forward."""
    return bool(tensor.requires_grad and torch.is_grad_enabled()) or bool(
        forward_ad._current_level >= 0
    )


def _differentiate(apply: Any, ctx: Any, grad: torch.Tensor | None) -> tuple[Any, ...]:
    rest = not ctx.transposed, *ctx.saved_tensors, *ctx.settings
    return None if grad is None else apply(grad, *rest), *[None] * len(rest)


def _function(kernel: Kernel, save: Any, apply: Any) -> Any:
    """The operator without the dispatcher, whose host time would exceed a small layer's."""

    class Linear(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, values: torch.Tensor, *rest: Any) -> tuple[torch.Tensor, ...]:
            outputs = kernel(values.detach(), *rest)
            ctx.save_for_forward(*save(ctx, (values, *rest), outputs))
            ctx.set_materialize_grads(False)
            ctx.has_argmax = len(outputs) > 1
            return tuple(outputs)

        @staticmethod
        def backward(ctx: Any, *grads: torch.Tensor | None) -> Any:
            return _differentiate(apply, ctx, grads[0])

        @staticmethod
        def jvp(ctx: Any, tangent: torch.Tensor, *_: None) -> Any:
            (result,) = Linear.apply(tangent, ctx.transposed, *ctx.saved_tensors, *ctx.settings)
            return (result, None) if ctx.has_argmax else (result,)

    return Linear


def linear_operator(
    name: str, kernel: Kernel, empty: Kernel, tables: str, settings: str
) -> Callable[..., torch.Tensor]:
    """Returns the differentiable form of `kernel`, which is the custom operator `plait::name`.

    `kernel(values, transposed, *tables, *settings)` returns a list that holds its result. The
    strings `tables`, which are constant tensors, and `settings` declare those arguments as a schema
    does, since PyTorch 2.4 cannot infer one from these types. If the kernel finds an argmax, that
    follows the result, and becomes the first table of the derivatives. `empty` takes the same
    arguments, and returns tensors of the same shapes.
    """
    schema = f"(Tensor values, bool transposed, {tables}, {settings}) -> Tensor[]"
    count = tables.count("Tensor")

    def save(ctx: Any, inputs: tuple[Any, ...], output: list[torch.Tensor]) -> list[Any]:
        _, ctx.transposed, *rest = inputs
        ctx.settings = rest[count:]
        saved = [*output[1:], *rest[len(output) - 1 : count]]
        ctx.save_for_backward(*saved)
        return saved

    traced = torch.library.custom_op(f"plait::{name}", kernel, mutates_args=(), schema=schema)
    traced.register_fake(empty)
    traced.register_autograd(
        lambda ctx, grads: _differentiate(lambda *inputs: traced(*inputs)[0], ctx, grads[0]),
        setup_context=save,
    )

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def checked(*inputs: Any) -> Any:
        """The operator outside plain eager mode, where it must be right or refuse."""
        expect_untraced(f"SparseTensor: {name}")
        return linear.apply(*inputs)

    def apply(values: torch.Tensor, *rest: Any) -> torch.Tensor:
        operator: Any
        if torch.compiler.is_compiling():  # a custom operator would drop a forward-mode tangent
            operator = traced if forward_ad._current_level < 0 else checked
        elif not is_differentiated(values):
            operator = kernel  # the native call refuses a tracer
        else:
            operator = linear.apply if is_eager(torch) else checked
        return operator(values, *rest)[0]

    linear: Any = _function(kernel, save, apply)
    return apply
