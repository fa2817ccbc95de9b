"""Normalization over the rows of each cloud."""

from itertools import compress
from typing import Any

import torch

from plait import _core
from plait._pickled import Versioned
from plait.nn._arguments import expect_channels, expect_floating, positive
from plait.nn._coordinate_set import CoordinateSet
from plait.nn._eager import PLAIN, eager_apply, is_seen_by_pytorch
from plait.nn._reductions import Segments, clouds_of, pool_segments, spread
from plait.nn._symbol import Symbol
from plait.nn._tensor import SparseTensor, expect_sparse


def _in_pytorch(
    features: torch.Tensor, weight: Any, bias: Any, clouds: Segments, eps: float
) -> torch.Tensor:
    """The norm in operations that PyTorch can trace, and differentiate to any order."""
    wide = features.to(torch.promote_types(features.dtype, torch.float32))
    centred = wide - spread(pool_segments(wide, clouds, "mean"), clouds)
    scale = torch.rsqrt(pool_segments(centred * centred, clouds, "mean") + eps)
    result = centred * spread(scale if weight is None else scale * weight, clouds)
    return (result if bias is None else result + bias).to(features.dtype)


class _Normalize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> torch.Tensor:
        *tensors, (boundaries, order, _), ctx.eps = inputs
        result, moments = _core.instance_norm(
            *tensors, boundaries=boundaries, order=order, epsilon=ctx.eps
        )
        ctx.save_for_backward(*tensors, moments, boundaries, order)
        return result

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[Any, ...]:
        features, weight, bias, moments, boundaries, order = ctx.saved_tensors
        wanted = ctx.needs_input_grad
        if not (torch.is_grad_enabled() or is_seen_by_pytorch()):
            return (
                *_core.instance_norm_grad(
                    grad,
                    features,
                    weight,
                    moments,
                    boundaries=boundaries,
                    order=order,
                    wanted=wanted,
                ),
                None,
                None,
            )
        tensors, is_recorded = (features, weight, bias), torch.is_grad_enabled()
        with torch.enable_grad():
            result = _in_pytorch(*tensors, Segments(boundaries, order, len(features)), ctx.eps)
        inputs = list(compress(tensors, wanted))
        grads = iter(torch.autograd.grad(result, inputs, grad, create_graph=is_recorded))
        return tuple(next(grads) if wants else None for wants in wanted)


_normalize = eager_apply(_Normalize)


def normalize_clouds(
    owner: str, features: torch.Tensor, cells: CoordinateSet, weight: Any, bias: Any, eps: float
) -> torch.Tensor:
    """Gives each channel of each cloud a mean of 0 and a variance of 1, then scales and shifts it.

    16-bit features are normalized in float32, where their squares cannot overflow.
    """
    expect_floating(owner, "features", features.dtype)
    weight, bias = (None if v is None else v.flatten().contiguous() for v in (weight, bias))
    if isinstance(features, Symbol):
        return features.recorder.instance_norm(features, cells, weight, bias, eps)
    tensors = features, weight, bias
    is_native = not is_seen_by_pytorch() and all(t is None or type(t) in PLAIN for t in tensors)
    return (_normalize if is_native else _in_pytorch)(*tensors, clouds_of(cells), eps)


class InstanceNorm(Versioned, torch.nn.Module):
    """Normalizes each channel over the rows of each cloud, by their mean and biased variance.

    It keeps no running statistics, and so does the same in training and in evaluation.

    Args:
        num_features: The number of channels.
        eps: What is added to the variance.
        affine: Whether each channel has a learnt `weight` and `bias`.
        dtype: The parameters' type.
        device: The parameters' device.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        affine: bool = True,
        dtype: torch.dtype | None = None,
        device: Any = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        self.num_features = positive(name, "num_features", num_features)
        if not eps > 0:
            raise ValueError(f"{name}: eps must be positive, got {eps}")
        self.eps = float(eps)
        for key, fill in (("weight", torch.ones), ("bias", torch.zeros)):
            values = fill(self.num_features, dtype=dtype, device=device)
            self.register_parameter(key, torch.nn.Parameter(values) if affine else None)

    def forward(self, x: SparseTensor) -> SparseTensor:
        """Normalizes each cloud.

        Args:
            x: A `SparseTensor` with `num_features` channels.

        Returns:
            The normalized features, on the same coordinates.
        """
        name = type(self).__name__
        expect_sparse(name, x)
        expect_channels(name, self.num_features, x.F)
        features = normalize_clouds(name, x.F, x._levels[-1], self.weight, self.bias, self.eps)
        return x._of(features, x._levels)

    def extra_repr(self) -> str:
        """Returns the settings that a printed model shows for this layer."""
        return f"{self.num_features}, eps={self.eps}, affine={self.weight is not None}"
