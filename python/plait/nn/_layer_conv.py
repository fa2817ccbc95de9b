"""A convolution layer's arithmetic, as one native call forward and one backward.

The call reads the parameters in their own type and layout, so no cast or view of them is kept, or
passes through autograd. The operator of `_products` serves wherever PyTorch must see the work:
under its tracers, for forward-mode and higher derivatives, and for subclasses of its tensor.
"""

from typing import Any

import torch
from torch.autograd import forward_ad

from plait import _core
from plait.nn._arguments import expect_channels
from plait.nn._coordinate_set import CoordinateSet
from plait.nn._eager import PLAIN, eager_apply, is_seen_by_pytorch
from plait.nn._geometry import identity_map
from plait.nn._map_state import plans_of
from plait.nn._products import FEATURES, OUTPUT, WEIGHTS, operator, uses_tf32
from plait.nn._side_stream import GPU_BOUND_ROWS
from plait.nn._symbol import Symbol


def _tap_matrices(weights: torch.Tensor, out_first: bool) -> torch.Tensor:
    """The weights as [K, C_in / groups, C_out]."""
    return weights.flatten(1, -2).permute(1, 2, 0) if out_first else weights


def _forward(
    features: torch.Tensor,
    weights: torch.Tensor,
    bias: torch.Tensor | None,
    kernel_map: torch.Tensor,
    groups: int,
    out_first: bool,
) -> torch.Tensor:
    plan, _ = plans_of(kernel_map, features.shape[0], False)  # finding the map checked its guard
    return _core.conv_layer(features, weights, bias, plan, groups, out_first, uses_tf32(features))


def _gradients_by_operator(ctx: Any, grad: torch.Tensor, *saved: Any) -> tuple[Any, ...]:
    """The gradients of the features, weights and bias, which can be differentiated in turn."""
    (features, weights, kernel_map), (sources, groups, out_first) = saved, ctx.settings
    wanted, product, grads = ctx.needs_input_grad, operator(), [None] * 3
    if wanted[0]:
        matrices = _tap_matrices(weights, out_first).to(grad.dtype)
        grads[0] = product(matrices, grad, None, kernel_map, FEATURES, sources, groups)
    if wanted[1]:
        sums = product(features, grad, None, kernel_map, WEIGHTS, sources, groups)
        grads[1] = sums.permute(2, 0, 1).reshape(weights.shape) if out_first else sums
    if wanted[2]:
        grads[2] = grad.sum(dim=0)
    return tuple(grads)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> torch.Tensor:
        features, weights, _, kernel_map, groups, out_first = inputs
        ctx.settings = features.shape[0], groups, out_first
        ctx.save_for_backward(features if ctx.needs_input_grad[1] else None, weights, kernel_map)
        return _forward(*inputs)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[Any, ...]:
        features, weights, kernel_map = saved = ctx.saved_tensors
        if torch.is_grad_enabled() or is_seen_by_pytorch():
            return *_gradients_by_operator(ctx, grad, *saved), None, None, None
        sources, groups, out_first = ctx.settings
        plans, wanted = plans_of(kernel_map, sources, False), ctx.needs_input_grad
        grads = _core.conv_layer_grad(
            grad, features, weights, *plans, groups, out_first, uses_tf32(grad), wanted
        )
        return *grads, None, None, None


_convolve = eager_apply(_Convolve)


def _computed_type(owner: str, features: torch.Tensor, weights: torch.Tensor) -> torch.dtype:
    """The type of the arithmetic, which autocast may lower."""
    device, dtype, own = features.device, features.dtype, weights.dtype
    if device != weights.device:
        raise ValueError(f"{owner}: the input is on {device}, but the weights on {weights.device}")
    kind = "cuda" if features.is_cuda else device.type  # which is slow to read
    lowered = dtype.is_floating_point and torch.float64 not in (dtype, own)
    if lowered and torch.is_autocast_enabled(kind):
        return torch.get_autocast_dtype(kind)
    if dtype != own:
        raise TypeError(
            f"{owner}: the input is {dtype}, but the weights are {own}; "
            "convert one of them, or use torch.autocast"
        )
    return dtype


def _is_slow_to_launch(features: torch.Tensor) -> bool:
    """Whether cuBLAS would take the host longer than a convolution of one tap and its plan do."""
    is_small = features.is_cuda and features.shape[0] < GPU_BOUND_ROWS
    return is_small and features.dtype.itemsize == 2 and not is_seen_by_pytorch()


def convolve(
    owner: str,
    features: torch.Tensor,
    weights: torch.Tensor,
    kernel_map: Any,
    bias: torch.Tensor | None,
    groups: int,
    out_first: bool = False,
) -> torch.Tensor:
    """A layer's arithmetic.

    The weights are [K, C_in / groups, C_out], or with `out_first` [C_out, ..., C_in / groups].
    With the features' `CoordinateSet` or None in place of a map, each row is its own only
    neighbour, and `groups` is 1.
    """
    expect_channels(owner, weights.shape[-1 if out_first else 1] * groups, features)
    dtype = _computed_type(owner, features, weights)
    cells = None
    if isinstance(kernel_map, CoordinateSet):
        cells, kernel_map = kernel_map, None
    if isinstance(features, Symbol):
        matrices = _tap_matrices(weights, out_first)
        return features.recorder.convolve(features, matrices, kernel_map, bias, groups, dtype)
    if features.dtype != dtype:
        features = features.to(dtype)
    if type(features) in PLAIN and type(weights) in PLAIN:
        if cells is not None and _is_slow_to_launch(features):
            kernel_map = identity_map(cells)
        if kernel_map is not None and torch.is_grad_enabled():
            if not is_seen_by_pytorch():
                return _convolve(features, weights, bias, kernel_map, groups, out_first)
        elif (
            kernel_map is not None
            and not torch.compiler.is_compiling()
            and forward_ad._current_level < 0
        ):
            # The native call refuses a tracer.
            return _forward(features, weights, bias, kernel_map, groups, out_first)
    matrices = _tap_matrices(weights, out_first).to(dtype)
    bias = None if bias is None else bias.to(dtype)
    if kernel_map is not None:
        return operator()(features, matrices, bias, kernel_map, OUTPUT, features.shape[0], groups)
    matrix = matrices.squeeze(0)
    return features.mm(matrix) if bias is None else bias.addmm(features, matrix)
