"""The hooks that a call of a module runs."""

import torch

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
GLOBAL_HOOKS = [getattr(torch.nn.modules.module, "_global" + name) for name in _HOOKS]


def has_hook(module: torch.nn.Module) -> bool:
    """Whether a call of the module runs one of its own, or one that every module has."""
    own = module._forward_hooks or module._forward_pre_hooks
    return bool(own or module._backward_hooks or module._backward_pre_hooks) or any(GLOBAL_HOOKS)
