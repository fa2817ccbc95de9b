"""Tells when a layer may make its native call without PyTorch's seeing the work."""

import torch

from plait._tracing import is_eager

PLAIN = (torch.Tensor, torch.nn.Parameter)
"""The types of tensor that no operation treats specially."""


def is_seen_by_pytorch() -> bool:
    """Whether a compiler, a tracer, a transform or forward-mode autograd is active."""
    return torch.compiler.is_compiling() or not is_eager(torch)
