"""Refuses the modes of PyTorch in which a call of Plait would give a wrong result in silence.

Plait's kernels read and write memory directly, where PyTorch does not see them. A tracer would
record only the allocation of the result, and forward-mode autograd would lose the tangent. The
messages continue a sentence that the caller begins with an operation and an argument.
"""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

Probe = tuple[Callable[[], Any], Any]


@cache
def eager_probes(torch: Any) -> tuple[Probe, ...]:
    """Pairs of a built-in function and the object that it returns in plain eager mode.

    While all of them hold, the checks below cannot fail, so bindings/call.cpp skips them.
    """
    pre_dispatch = torch._C.DispatchKey.PreDispatch  # torch.export's tracer is on no other stack
    return (
        (torch._C._len_torch_dispatch_stack, 0),
        (partial(torch._C._dispatch_tls_is_dispatch_key_included, pre_dispatch), False),
        (torch._C._is_tracing, False),
        (torch._C._are_functorch_transforms_active, False),
        (partial(getattr, torch.autograd.forward_ad, "_current_level"), -1),
    )


def is_eager(torch: Any) -> bool:
    """Whether no tracer, transform or forward-mode autograd is active."""
    for probe, usual in eager_probes(torch):  # noqa: SIM110  # a generator would double the time
        if probe() is not usual:
            return False
    return True


def _active_tracer(torch: Any) -> str | None:
    """The name of what is recording or transforming this thread's operations, if anything is."""
    if torch._C._is_tracing():
        return "torch.jit.trace or torch.onnx.export"
    keys = torch._C._TorchDispatchModeKey
    if torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.PreDispatch) or any(
        torch._C._get_dispatch_mode(key) is not None
        for key in (keys.PROXY, keys.FAKE, keys.FUNCTIONAL)
    ):
        return "torch.export, make_fx or fake tensors"
    functorch = torch._C._functorch
    # vmap leaves alone a call whose tensors it does not map over.
    if any(
        t.key() != functorch.TransformType.Vmap for t in functorch.get_interpreter_stack() or ()
    ):
        return "a transform of torch.func"
    return None


def expect_eager(torch: Any) -> None:
    """Raises TypeError under a tracer or a transform."""
    if not is_eager(torch) and (tracer := _active_tracer(torch)) is not None:
        raise TypeError(
            f"cannot be used under {tracer}, which would not see Plait's work; "
            "call Plait outside it, and pass the result in"
        )


def expect_plain_values(tensor: Any) -> None:
    """Refuses a tensor with a derivative or with no real memory, and any tensor under a tracer."""
    torch = sys.modules["torch"]
    if not is_eager(torch):
        expect_eager(torch)
        if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            raise TypeError("must not be batched by vmap")
        if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
            raise ValueError(
                "has a forward-mode tangent, which this call would lose; detach() it first"
            )
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"must be a tensor that holds its own values, got {type(tensor).__name__}")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError("requires a gradient, which this call would lose; detach() it first")


def expect_constant(value: Any) -> None:
    """As `expect_plain_values`, for a setting that is read as a number, and may be any object."""
    if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
        expect_plain_values(value)
