"""The rows that every whole network has: inference, folded inference and a training step.

Networks run under float16 autocast on a GPU, and in float32 on the CPU. Every map is built inside
the timed call.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from bench.harness import Bench, Call, Check, Rival, Row

LOSS_SCALE = 1024  # keeps float16 gradients from vanishing
INFERENCE, FOLDED, TRAINING = "inference", "folded", "training step"
# The error that is allowed, as a share of the answer's norm. Rounding flips ReLUs, which moves the
# first layer's float16 gradient by about 0.2.
TOLERANCES = {INFERENCE: 0.05, FOLDED: 0.05, TRAINING: 0.4}


@dataclass
class Network:
    """A model on one library's layers, and the way to run it on the benchmark's input."""

    model: Any
    forward: Callable[[Any], Any]
    """Runs a model of this kind, from the input's coordinates on."""
    loss: Callable[[Any], torch.Tensor]
    """The loss of what `forward` gives."""
    in_order: Callable[[Any], torch.Tensor] = lambda output: output
    """What `forward` gives, as a tensor that is the same for every library. It is not timed."""
    in_layout: Callable[[torch.Tensor], torch.Tensor] = lambda gradient: gradient
    """The first layer's gradient in the layout of Plait's model."""


def calibrate(network: Network) -> None:
    """Gives the batch norms real statistics. Without them, deep layers vanish from the result."""
    for norm in network.model.modules():
        if isinstance(norm, torch.nn.BatchNorm1d):
            norm.momentum = 1.0
    with torch.no_grad():
        network.forward(network.model.train())


@torch.no_grad()  # type: ignore[untyped-decorator]
def folded(model: Any) -> Any:
    """A copy of `model` for inference, with each batch norm folded into its convolution."""
    model = copy.deepcopy(model)
    for unit in [module for module in model.modules() if hasattr(module, "conv")]:
        conv, norm = unit.conv, unit.norm
        scale = norm.weight / (norm.running_var + norm.eps).sqrt()
        if hasattr(conv, "kernel"):  # plait.nn has the output channels last, and spconv first
            conv.kernel *= scale
        else:
            conv.weight *= scale.view(-1, 1, 1, 1, 1)
        bias = 0 if conv.bias is None else conv.bias
        conv.bias = torch.nn.Parameter(norm.bias + (bias - norm.running_mean) * scale)
        unit.norm = torch.nn.Identity()
    return model


def step(network: Network, mode: str, half: bool) -> Call:
    """The call to time. It gives the output or, in training, the first layer's gradient."""
    model = copy.deepcopy(network.model).train(mode == TRAINING)
    first = next(model.parameters())
    autocast = partial(torch.autocast, first.device.type, torch.float16, half)
    optimizer = torch.optim.SGD(model.parameters(), 1e-9, momentum=0.9)

    def infer() -> Any:
        with torch.no_grad(), autocast():
            return network.forward(model)

    def train() -> Any:
        with autocast():
            loss = network.loss(network.forward(model))
        (LOSS_SCALE * loss).backward()
        optimizer.step()
        gradient = first.grad
        optimizer.zero_grad()
        return gradient

    return train if mode == TRAINING else infer


def peak_megabytes(call: Call) -> float:
    """Above what was in use before, such as the weights and the optimiser's state."""
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    call()
    return float(torch.cuda.max_memory_allocated() - before) / 1e6


def comparable(network: Network, mode: str, answer: Any) -> torch.Tensor:
    return (network.in_layout if mode == TRAINING else network.in_order)(answer).float()


def close_to(expected: torch.Tensor, network: Network, mode: str) -> Check:
    limit = TOLERANCES[mode] * expected.norm()
    return lambda answer: bool((comparable(network, mode, answer) - expected).norm() < limit)


def rival_step(make: Callable[[], Network], mode: str, half: bool, expected: torch.Tensor) -> Rival:
    def prepare() -> Call:
        network = make()
        rival.check = close_to(expected, network, mode)
        return step(network, mode, half)

    rival = Rival(prepare)
    return rival


def network_rows(
    bench: Bench,
    names: tuple[str, str],
    ours: Network,
    reference: Callable[[Any], Network],
    rivals: Mapping[str, Callable[[Any], Network]],
) -> Iterator[Row]:
    """Times `ours`, whose answers must be close to those of `reference` in float32.

    `names` are the network's and the workload's. `reference` and each of `rivals` rebuild Plait's
    model on other layers.
    """
    calibrate(ours)
    exact = reference(ours.model)
    output, gradient = (
        comparable(exact, mode, step(exact, mode, half=False)()) for mode in (INFERENCE, TRAINING)
    )
    for mode, expected in (INFERENCE, output), (FOLDED, output), (TRAINING, gradient):
        network = replace(ours, model=folded(ours.model)) if mode == FOLDED else ours
        call = step(network, mode, bench.cuda)
        others = {
            name: rival_step(partial(rebuild, network.model), mode, bench.cuda, expected)
            for name, rebuild in rivals.items()
        }
        check = close_to(expected, network, mode)
        yield bench.row(f"{names[0]} {mode}", names[1], call, check, rivals=others)
        if bench.cuda:
            print(f"  Plait's peak memory is {peak_megabytes(call):.0f} MB", flush=True)
