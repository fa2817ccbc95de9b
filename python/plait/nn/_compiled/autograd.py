"""Runs a trace in the engine, as one node of autograd's graph if a gradient is needed."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import torch
from torch.autograd import forward_ad

from plait import _core
from plait._tracing import is_eager
from plait.nn._arguments import expect_untraced
from plait.nn._compiled.trace import Trace
from plait.nn._coordinate_set import CoordinateSet
from plait.nn._eager import eager_apply
from plait.nn._products import allows_tf32

NAME = "compiled model"

# PyTorch 2.4 cannot tell whether a backward pass is the last, so a tape lives as long as its node.
_retains_graph = getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", lambda: True)


def expect_first_derivative() -> None:
    """Refuses a backward pass that autograd is recording."""
    if torch.is_grad_enabled():
        raise ValueError(f"{NAME}: it has no second derivative; use the model itself for that")


def token_of(tape: _core.Tape | None) -> torch.Tensor:
    """A tensor that autograd can save in place of a tape. Its storage carries the tape."""
    token = torch.zeros(1, dtype=torch.uint8, device="cpu")
    token.untyped_storage()._plait_tape = tape
    return token


def tape_of(token: torch.Tensor) -> Any:
    """A token's tape, or None if it has none or is a copy."""
    return getattr(token.untyped_storage(), "_plait_tape", None)


def _is_checkpointed() -> bool:
    """Whether activation checkpointing drops what is saved now, and makes it again later."""
    innermost = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)
    hooks = innermost and innermost(True)  # older PyTorch cannot tell, and so keeps the tape
    return bool(hooks) and getattr(hooks[0], "__module__", None) == "torch.utils.checkpoint"  # type: ignore[index]


class _Run:
    """One call of the engine."""

    def __init__(
        self,
        trace: Trace,
        features: torch.Tensor,
        sets: Sequence[CoordinateSet],
        slabs: _core.SlabCache,
    ) -> None:
        self.trace, self.slabs = trace, slabs
        self.given = [sets[place].level for place in trace.given]
        self.features, self.operands = features, trace.direct_operands()
        self.wanted: list[bool] = []
        """Whether the features and each operand need a gradient. It is empty if none does."""
        self.levels: Any = None

    def forward(self) -> tuple[Any, Any]:
        """Gives the results, and any tape."""
        features = self.features.detach() if self.features.requires_grad else self.features
        results, self.levels, tape = self.trace.program.run(
            features,
            levels=self.given,
            operands=self.operands,
            layouts=self.trace.layouts,
            slabs=self.slabs,
            wants_gradient=self.wanted,
            seed=int(torch.randint(2**62, (), device="cpu")) if self.trace.has_dropout else 0,
            tf32=features.is_cuda and allows_tf32(),
        )
        return results, tape


class _Compiled(torch.autograd.Function):
    """Its tensors are only those of the run that need a gradient."""

    @staticmethod
    def forward(ctx: Any, run: _Run, *_: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results, tape = run.forward()
        ctx.wanted, saved = run.wanted, [run.operands[place] for place in tape.places_read]
        ctx.tape, token = (None, token_of(tape)) if _is_checkpointed() else (tape, None)
        ctx.save_for_backward(*saved, token)
        flags = tape.differentiable
        ctx.mark_non_differentiable(
            *(t for t, flag in zip(results, flags, strict=True) if not flag)
        )
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor | None) -> tuple[Any, ...]:
        expect_first_derivative()
        *operands, token = ctx.saved_tensors
        tape = ctx.tape if token is None else tape_of(token)
        keep = _retains_graph()
        if not keep:
            ctx.tape = None
        return None, *compress(tape.backward(grads, operands=operands, keep=keep), ctx.wanted)


_run_with_gradient = eager_apply(_Compiled)


def run_trace(
    trace: Trace, features: torch.Tensor, sets: Sequence[CoordinateSet], slabs: _core.SlabCache
) -> Any:
    """What the model returns for the input with these features and sets."""
    if not is_eager(torch):
        expect_untraced(f"{NAME}: its layers")
        if forward_ad._current_level >= 0:
            raise ValueError(f"{NAME}: it has no forward-mode derivative; use the model itself")
    run = _Run(trace, features, sets, slabs)
    tensors = [features, *run.operands] if torch.is_grad_enabled() else []
    if any(wanted := [tensor.requires_grad for tensor in tensors]):
        run.wanted = wanted
        results = _run_with_gradient(run, *compress(tensors, wanted))
    else:
        results, _ = run.forward()
    return trace.returned(results, run.levels, sets)
