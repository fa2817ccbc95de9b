"""Saves a compiled model as a file that runs without PyTorch."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

import torch

from plait._files import AnyPath
from plait._network import Network
from plait._network_file import Operand, network_file
from plait._outputs import Output, replacing
from plait.nn._compiled.point_rule import names_of, point_lists
from plait.nn._compiled.symbolic_sets import Indices, form_of
from plait.nn._compiled.trace import Input, Result, Trace


class _Saved(NamedTuple):
    """What a file holds of a trace."""

    graph: str
    operands: list[Operand]
    returns: list[int]


@contextmanager
def _evaluating(model: torch.nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        yield
    finally:
        model.train(modes[0][1])  # a model's own `train` may set more than the modes
        for module, mode in modes:
            module.training = mode


def _in_weights_type(model: torch.nn.Module, given: Input) -> Input:
    """The type and device are those of a layer's weights, since a norm's may be wider."""
    tensors = [t for t in chain(model.parameters(), model.buffers()) if t.is_floating_point()]
    if not tensors:
        return given
    first = max(tensors, key=lambda tensor: tensor.ndim > 1)
    return given._replace(dtype=first.dtype, device=first.device)


def _as_batch(given: Input, size: int) -> Input:
    """The same symbolic input, as a batch of `size` clouds."""
    if form_of(given.sets[0]).is_batch:
        tensor = given.tensor._unflatten(*given.tensor._flatten())
        if "batch_size" in vars(tensor):  # as spconv's tensor has
            tensor.batch_size = size
        return given._replace(tensor=tensor, batch_size=size)
    sets: dict[int, Any] = {id(known): copy.copy(known) for known in given.sets}
    for twin in sets.values():
        twin.form = twin.form._replace(is_batch=True)
    tensor = given.tensor._replaced(None, lambda known: sets[id(known)])
    return given._replace(tensor=tensor, sets=list(sets.values()), batch_size=size)


def _saved(model: torch.nn.Module, trace: Trace) -> _Saved:
    def identity(tensor: torch.Tensor) -> Any:
        return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()

    state = model.state_dict().items()
    keys = {identity(value): key for key, value in state if isinstance(value, torch.Tensor)}
    with torch.no_grad():
        operands = [
            Operand(
                keys.get(identity(tensor)),
                str(tensor.dtype).removeprefix("torch."),
                tuple(tensor.shape),
                _content(tensor),
            )
            for tensor in trace.recipe.operands()
        ]
    returns = [leaf.number for leaf in trace.leaves if isinstance(leaf, Result)]
    return _Saved(trace.text, operands, returns)


def _content(tensor: torch.Tensor) -> bytes:
    packed = torch.empty(tensor.numel(), dtype=tensor.dtype, device="cpu")
    packed.view(tensor.shape).copy_(tensor)
    return bytes(packed.view(torch.uint8).numpy())


def _check(trace: Trace) -> None:
    if len(trace.given) > 1:
        raise ValueError(
            "save: the model uses coordinates that came with its input from an earlier layer, as a "
            "decoder does, but a saved network has one input; compile the whole model"
        )
    for line in trace.text.splitlines():
        if line.startswith("batch_norm") and " training=1" in line and " running_mean=" in line:
            raise ValueError(
                "save: a batch norm changes its running statistics even after eval(), "
                "but a saved network never changes"
            )
    if trace.has_dropout:
        raise ValueError(
            "save: the model uses dropout even after eval(), but a saved network is not random"
        )


def _suits_any_batch(model: torch.nn.Module, trace: Trace, saved: _Saved) -> bool:
    """Whether the model does the same for other numbers of clouds, if it can see their number."""
    is_batch = form_of(trace.input.sets[0]).is_batch
    if is_batch and trace.batch_size is None:
        return True
    size = trace.input.batch_size
    for other in (1, size + 1) if size > 1 else (2,):
        batch = _as_batch(trace.input, other)
        try:
            again = Trace(model, batch)
        except Exception:  # the model's own refusal of such a batch
            return False
        if _saved(model, again) != saved:
            return False
        if again.batch_size is None:
            break
    return True


def _check_results(trace: Trace, network: Network) -> None:
    levels = {level for level, _, _ in network._results}
    for leaf in trace.leaves:
        if isinstance(leaf, Indices) and leaf.coordinate_set.number not in levels:
            raise ValueError(
                "save: the model returns coordinates on which it returns no features, but a saved "
                "network gives only the coordinates of its results' rows"
            )
    widths = sorted({channels for _, channels, _ in network._results})
    if network.classes and len(network.classes) not in widths:
        raise ValueError(
            "save: classes must have a name for each of a result's "
            f"{' or '.join(map(str, widths))} channels, got {len(network.classes)}"
        )


def save(
    model: torch.nn.Module, given: Input, path: AnyPath, classes: Any, points: Mapping[str, Any]
) -> None:
    """Writes the file of a model, for inputs of the form of `given`."""
    try:
        output = Output(path, ".plait")
    except ValueError as error:
        raise ValueError(f"save: it {error}") from None
    form = form_of(given.sets[0])
    lists = {"stride": form.stride, **point_lists(given, **points)}
    if classes is not None:
        lists["classes"] = names_of("classes", classes)

    given = _in_weights_type(model, given)._replace(is_grad_enabled=False)
    with _evaluating(model), torch.autocast(given.device.type, enabled=False):
        trace = Trace(model, given)
        _check(trace)
        saved = _saved(model, trace)
        if _saved(model, trace) != saved:
            raise ValueError("save: the model draws random numbers even after eval()")
        is_general = _suits_any_batch(model, trace, saved)
    first, _, rest = saved.graph.partition("\n")
    first += "" if is_general else f" clouds={given.batch_size}"
    lists["returns"] = saved.returns
    results = [leaf for leaf in trace.leaves if isinstance(leaf, Result)]
    if vectors := sorted({result.number for result in results if result.is_vector}):
        lists["vectors"] = vectors

    content = network_file(f"{first}\n{rest}", saved.operands, lists)
    _check_results(trace, Network(content))
    with replacing(output) as file:
        file.write(content)
