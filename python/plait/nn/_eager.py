"""Tells when a layer may make its native call without PyTorch's seeing the work."""

from collections.abc import Callable
from typing import Any

import torch

from plait._tracing import is_eager

PLAIN = (torch.Tensor, torch.nn.Parameter)
"""The types of tensor that no operation treats specially."""


def is_seen_by_pytorch() -> bool:
    """Whether a compiler, a tracer, a transform or forward-mode autograd is active."""
    return torch.compiler.is_compiling() or not is_eager(torch)


def eager_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`function.apply`, without its pass over the tensors, which only torch.func needs."""
    return super(torch.autograd.Function, function).apply  # type: ignore[no-any-return]
