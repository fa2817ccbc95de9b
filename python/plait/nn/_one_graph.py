"""Tells when PyTorch is capturing a function as one graph, which no eager call may interrupt."""

from enum import Enum
from typing import Any

import torch
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch.fx.experimental import symbolic_shapes

from plait._tracing import is_eager

ONE_GRAPH = "torch.export or torch.compile(fullgraph=True)"

is_exporting = getattr(torch.compiler, "is_exporting", lambda: False)  # which PyTorch 2.4 lacks


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _forbids_graph_breaks() -> bool:
    return bool(InstructionTranslator.current_tx().one_graph)


def in_one_graph() -> bool:
    """Whether this code is being traced by torch.export or torch.compile(fullgraph=True)."""
    if torch.compiler.is_dynamo_compiling():
        return bool(_forbids_graph_breaks())
    return bool(is_exporting()) and not is_eager(torch)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def refuse(subject: str, advice: str) -> None:
    """Raises TypeError. torch.compile runs it instead of tracing it, and so shows its message."""
    raise TypeError(f"{subject} cannot be used under {ONE_GRAPH}; {advice}")


def constant(value: Any) -> Any:
    """A copy of nested plain values. The graph is specialised to each number among them."""
    if isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        return symbolic_shapes.guard_scalar(value)
    if isinstance(value, (tuple, list)):
        members = [constant(member) for member in value]
        return tuple(members) if isinstance(value, tuple) else members
    if isinstance(value, dict):
        return {key: constant(member) for key, member in value.items()}
    if not (value is None or isinstance(value, (str, Enum))):
        refuse(
            f"compiled model: a sparse tensor with an attribute of type {type(value).__name__}",
            "keep that value apart from the tensor",
        )
    return value


def _expect_equal(first: torch.Tensor, second: torch.Tensor, message: str) -> torch.Tensor:
    if first.device != second.device or not torch.equal(first.long(), second.long()):
        raise ValueError(message)
    return torch.tensor(True, device="cpu")


_equal = torch.library.custom_op("plait::expect_equal", _expect_equal, mutates_args=())
_equal.register_fake(lambda *_: torch.empty((), dtype=torch.bool, device="cpu"))


def expect_equal_when_run(first: torch.Tensor, second: torch.Tensor, message: str) -> None:
    """Makes the graph raise ValueError whenever it finds that two integer tensors differ."""
    torch._assert_async(_equal(first, second, message), message)  # which keeps it in the graph
