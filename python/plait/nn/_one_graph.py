"""Tells when PyTorch is capturing a function as one graph, which no eager call may interrupt."""

from enum import Enum
from typing import Any

import torch
from torch._dynamo.comptime import comptime
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import AttrSource
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.variables import base
from torch.fx.experimental import symbolic_shapes

from plait._tracing import is_eager

ONE_GRAPH = "torch.export or torch.compile(fullgraph=True)"

_is_exporting = getattr(torch.compiler, "is_exporting", lambda: False)  # which PyTorch 2.4 lacks


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def is_exporting() -> bool:
    """Whether torch.export is tracing. Older dynamo traces PyTorch's own function as True."""
    return bool(_is_exporting())


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _forbids_graph_breaks() -> bool:
    return bool(InstructionTranslator.current_tx().one_graph)


def in_one_graph() -> bool:
    """Whether this code is being traced by torch.export or torch.compile(fullgraph=True)."""
    if torch.compiler.is_dynamo_compiling():
        return bool(_forbids_graph_breaks())
    return bool(_is_exporting()) and not is_eager(torch)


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


_noted_names: list[str] = []  # dynamo traces on one thread at a time


def _note_names(context: Any) -> None:
    variable = context.get_local("owner")._i_will_not_complain_if_bc_breaks_VariableTracker()
    variable, effects = variable.realize(), InstructionTranslator.current_tx().output.side_effects
    _noted_names[:] = {**vars(variable.value), **effects.store_attr_mutations.get(variable, {})}
    if not isinstance(variable.mutation_type, base.AttributeMutationNew):
        members = AttrSource(variable.source, "__dict__")
        install_guard(members.make_guard(GuardBuilder.SEQUENCE_LENGTH))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _latest_names() -> str:
    return " ".join(_noted_names)


def attributes_of(owner: Any) -> dict[str, Any]:
    """`vars(owner)`, which PyTorch 2.11 cannot trace."""
    if not torch.compiler.is_dynamo_compiling():
        return vars(owner)  # type: ignore[no-any-return]
    comptime(_note_names)
    return {name: getattr(owner, name) for name in _latest_names().split()}


def _expect_equal(first: torch.Tensor, second: torch.Tensor, message: str) -> torch.Tensor:
    if first.device != second.device or not torch.equal(first.long(), second.long()):
        raise ValueError(message)
    return torch.tensor(True, device="cpu")


_equal = torch.library.custom_op("plait::expect_equal", _expect_equal, mutates_args=())
_equal.register_fake(lambda *_: torch.empty((), dtype=torch.bool, device="cpu"))


def expect_equal_when_run(first: torch.Tensor, second: torch.Tensor, message: str) -> None:
    """Makes the graph raise ValueError whenever it finds that two integer tensors differ."""
    torch._assert_async(_equal(first, second, message), message)  # which keeps it in the graph
