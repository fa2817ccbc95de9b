"""Decides whether a call goes through its PyTorch custom operator. It never imports PyTorch."""

import sys
from typing import Any

from plait import _tracing
from plait._arguments import checked


def is_compiling() -> bool:
    """Returns whether torch.compile or torch.export is tracing this call."""
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch.compiler.is_compiling())


def wants_operator(*arrays: Any) -> bool:
    """Returns whether PyTorch is compiling a call with these arrays, or needs their gradient."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(arrays[0], torch.Tensor):
        return False
    if torch.compiler.is_compiling():
        # An operator would drop a forward-mode tangent, which the native call refuses.
        return bool(torch.autograd.forward_ad._current_level < 0)
    for array in arrays:
        if getattr(array, "requires_grad", False):
            return bool(torch.is_grad_enabled())
    return False


def expect_reverse_mode(operation: str, **arrays: Any) -> None:
    """Refuses what an operator cannot take: other libraries' arrays, tangents and transforms."""
    torch = sys.modules["torch"]
    for name, array in arrays.items():
        if not isinstance(array, torch.Tensor):
            got = type(array).__name__
            raise TypeError(f"{operation}: {name} must be a PyTorch array like the rest, got {got}")
        if not torch.compiler.is_compiling():
            with torch.no_grad():
                checked(f"{operation}: {name}", _tracing.expect_plain_values, array)
