"""Calls a user's layer on features, by a shorter way if it is PyTorch's own, as it came."""

from typing import Any

import torch

from plait.nn._hooks import has_hook
from plait.nn._native_norm import normalized

_NORM, _RELU = torch.nn.BatchNorm1d, torch.nn.ReLU
_FORWARDS = {kind: kind.forward for kind in (_NORM, _RELU)}


def _is_stock(layer: Any) -> bool:
    kind = type(layer)
    is_unchanged = kind.forward is _FORWARDS.get(kind) and "forward" not in layer.__dict__
    return is_unchanged and not has_hook(layer)


def call_layer(layer: Any, features: torch.Tensor) -> torch.Tensor:
    """`layer(features)`. A batch norm takes the engine's kernels, and a ReLU skips the module."""
    if not torch.compiler.is_dynamo_compiling() and _is_stock(layer):
        if type(layer) is _NORM:
            if (result := normalized(layer, features)) is not None:
                return result
        elif type(features) is torch.Tensor:
            return features.relu_() if layer.inplace else features.relu()
    return layer(features)


def norm_and_relu(first: Any, second: Any, features: torch.Tensor) -> torch.Tensor | None:
    """`second(first(features))` in one pass if those are a batch norm and a ReLU, or else None."""
    if (
        torch.compiler.is_dynamo_compiling()
        or type(first) is not _NORM
        or type(second) is not _RELU
    ):
        return None
    return (
        normalized(first, features, relu=True) if _is_stock(first) and _is_stock(second) else None
    )
