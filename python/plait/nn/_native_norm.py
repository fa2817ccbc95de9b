"""A batch norm as one native call forward and one backward, on the engine's kernels.

PyTorch's own operations serve wherever it must see the work: under its tracers and transforms, for
forward-mode and higher derivatives, and for subclasses of its tensor.
"""

from typing import Any

import torch

from plait import _core
from plait.nn._eager import PLAIN, eager_apply, is_seen_by_pytorch

_PLAIN_AVERAGE = -1.0
_is_batched = torch._C._functorch.is_legacy_batchedtensor  # as by `is_grads_batched`


def _call(
    features: torch.Tensor, weight: Any, bias: Any, state: tuple[Any, ...], keep: bool
) -> tuple[Any, Any]:
    mean, variance, batches, uses_batch, epsilon, momentum, relu = state
    return _core.batch_norm(
        features.detach() if features.requires_grad else features,
        weight,
        bias,
        mean,
        variance,
        batches,
        batch_statistics=uses_batch,
        epsilon=epsilon,
        momentum=momentum,
        keep=keep,
        relu=relu,
    )


def _gradients_in_pytorch(
    ctx: Any, grad: torch.Tensor, features: torch.Tensor, weight: Any, coefficients: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """The gradients of the features, weight and bias, which can be differentiated in turn."""
    values, grad = features.to(coefficients.dtype), grad.to(coefficients.dtype)
    scale, shift, mean, inverse = coefficients
    if ctx.relu:
        grad = grad.masked_fill(values * scale + shift <= 0, 0)
    if ctx.uses_batch:
        variance, mean = torch.var_mean(values, dim=0, correction=0)
        inverse = (variance + ctx.epsilon).rsqrt()
    standardized = (values - mean) * inverse
    weight_grad, bias_grad = (grad * standardized).sum(dim=0), grad.sum(dim=0)
    if ctx.uses_batch:
        grad = grad - (bias_grad + standardized * weight_grad) / values.shape[0]
    return grad * (inverse if weight is None else inverse * weight), weight_grad, bias_grad


class _Normalize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: torch.Tensor, weight: Any, bias: Any, state: Any) -> Any:
        result, coefficients = _call(features, weight, bias, state, True)
        ctx.uses_batch, ctx.epsilon, _, ctx.relu = state[3:]
        ctx.save_for_backward(features, weight, coefficients)
        return result

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[Any, ...]:
        features, weight, coefficients = ctx.saved_tensors
        wanted = ctx.needs_input_grad
        if torch.is_grad_enabled() or is_seen_by_pytorch() or _is_batched(grad):
            grads = _gradients_in_pytorch(ctx, grad, features, weight, coefficients)
            return *(g if wants else None for g, wants in zip(grads, wanted, strict=False)), None
        return *_core.batch_norm_grad(
            grad,
            features,
            coefficients,
            batch_statistics=ctx.uses_batch,
            wanted=wanted,
            relu=ctx.relu,
        ), None


_normalize = eager_apply(_Normalize)


def normalized(
    norm: torch.nn.BatchNorm1d, features: torch.Tensor, relu: bool = False
) -> torch.Tensor | None:
    """What PyTorch's layer gives for [N, C], with the same change to its running statistics.

    `relu` adds a ReLU in the same pass. It gives None, and changes nothing, where PyTorch's own
    layer is needed.
    """
    if is_seen_by_pytorch() or type(features) not in PLAIN:
        return None
    shape = features.shape
    if len(shape) != 2 or shape[0] < 2 or not shape[1] or not (features.is_cuda or features.is_cpu):
        return None
    parameters, buffers = norm._parameters, norm._buffers  # a module's attributes are slow to read
    try:
        weight, bias = parameters["weight"], parameters["bias"]
        mean, variance = buffers["running_mean"], buffers["running_var"]
    except KeyError:  # it is computed, as by a parametrization
        return None
    for vector in weight, bias, mean, variance:
        if vector is not None and not (type(vector) in PLAIN and vector.is_contiguous()):
            return None
    epsilon, momentum, batches = norm.eps, norm.momentum, None
    if epsilon <= 0 or (momentum is not None and momentum < 0):
        return None
    if norm.training and norm.track_running_stats:
        batches = buffers.get("num_batches_tracked")
    elif norm.training:
        mean = variance = None
    if momentum is None:
        momentum = 0.0 if batches is None else _PLAIN_AVERAGE
    state = mean, variance, batches, norm.training or mean is None, epsilon, momentum, relu
    if torch.is_grad_enabled():
        return _normalize(features, weight, bias, state)
    return _call(features, weight, bias, state, False)[0]
