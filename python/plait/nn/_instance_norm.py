"""Normalization over the rows of each cloud."""

from typing import Any

import torch

from plait._pickled import Versioned
from plait.nn._arguments import expect_channels, expect_floating, positive
from plait.nn._coordinate_set import CoordinateSet
from plait.nn._reductions import broadcast, pool_clouds
from plait.nn._tensor import SparseTensor, expect_sparse


def normalize_clouds(
    owner: str,
    features: torch.Tensor,
    cells: CoordinateSet,
    weight: torch.Tensor | None,
    bias: torch.Tensor | None,
    eps: float,
) -> torch.Tensor:
    """Gives each channel of each cloud a mean of 0 and a variance of 1, then scales and shifts it.

    16-bit features are normalized in float32, where their squares cannot overflow.
    """
    expect_floating(owner, "features", features.dtype)
    wide = features.to(torch.promote_types(features.dtype, torch.float32))
    centred = wide - broadcast(pool_clouds(wide, cells, "mean"), cells)
    scale = torch.rsqrt(pool_clouds(centred * centred, cells, "mean") + eps)
    result = centred * broadcast(scale if weight is None else scale * weight, cells)
    return (result if bias is None else result + bias).to(features.dtype)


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
