"""The rows that every whole network has: inference and a training step, each uncompiled and
compiled, and inference by the saved `plait.Network`.

Networks run under float16 autocast on a GPU, and in float32 on the CPU. Each timed call makes its
tensor from shuffled rows, with the default checks, and takes another cloud than the call before.
"""

import copy
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

import plait
from bench.harness import Bench, Call, Check, Rival, Row
from bench.subjects.scaling import peak_bytes
from bench.workloads.networks import CHANNELS
from plait import nn

LOSS_SCALE = 1024  # keeps float16 gradients from vanishing
# The error that is allowed, as a share of the answer's norm, without and with training. Rounding
# flips ReLUs, which moves the first layer's float16 gradient by about 0.2.
TOLERANCES = {False: 0.05, True: 0.4}
CLOUDS = 4


class Cloud(NamedTuple):
    """One input of a network, which may be a batch. Its rows are shuffled."""

    features: torch.Tensor
    rows: torch.Tensor
    boundaries: torch.Tensor


def clouds_like(bench: Bench, cells: NDArray[Any], boundaries: NDArray[Any]) -> list[Cloud]:
    """The workload, and its mirror images within its box. The i-th of those lacks i rows in 1000,
    so that no two have the same cells or the same number of rows."""
    torch.manual_seed(0)
    device, mirrored = "cuda" if bench.cuda else "cpu", cells.min(0) + cells.max(0) - cells
    clouds = []
    for i in range(CLOUDS):
        kept = np.flatnonzero(np.arange(len(cells)) % 1000 >= i)
        rows = np.where([False, i & 1, i & 2], mirrored, cells)[kept]
        ends = np.searchsorted(kept, boundaries).astype(boundaries.dtype)
        arrays = torch.randn(len(rows), CHANNELS), torch.from_numpy(rows), torch.from_numpy(ends)
        clouds.append(Cloud(*(array.to(device) for array in arrays)))
    return clouds


@dataclass
class Network:
    """A model on one library's layers, and the way to run it on the benchmark's clouds."""

    model: Any
    tensor: Callable[[int], Any]
    """Makes the model's input for the cloud of this number, with no maps yet."""
    loss: Callable[[Any, int], torch.Tensor]
    """The loss of the model's output for that cloud."""
    in_order: Callable[[Any], torch.Tensor] = lambda output: output
    """The first cloud's output, as a tensor that is the same for every library. It is not timed."""
    in_layout: Callable[[torch.Tensor], torch.Tensor] = lambda gradient: gradient
    """The first layer's gradient in the layout of Plait's model."""
    prepare: Callable[[Any], Any] = lambda model: model
    """Takes a copy of the model in its mode, and gives the module to call."""


def calibrate(network: Network) -> None:
    """Gives the batch norms real statistics. Without them, deep layers vanish from the result."""
    for norm in network.model.modules():
        if isinstance(norm, torch.nn.BatchNorm1d):
            norm.momentum = 1.0
    with torch.no_grad():
        network.model.train()(network.tensor(0))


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


def step(network: Network, training: bool, half: bool) -> Call:
    """The call to time. It gives the output or, in training, the first layer's gradient.

    Its first call takes the first cloud, whose answer is checked.
    """
    model = copy.deepcopy(network.model).train(training)
    first = next(model.parameters())
    autocast = partial(torch.autocast, first.device.type, torch.float16, half)
    with autocast():
        model = network.prepare(model)
    optimizer = torch.optim.SGD(model.parameters(), 1e-9, momentum=0.9)
    numbers = itertools.cycle(range(CLOUDS))

    def infer() -> Any:
        with torch.no_grad(), autocast():
            return model(network.tensor(next(numbers)))

    def train() -> Any:
        number = next(numbers)
        with autocast():
            loss = network.loss(model(network.tensor(number)), number)
        (LOSS_SCALE * loss).backward()
        optimizer.step()
        gradient = first.grad
        optimizer.zero_grad()
        return gradient

    return train if training else infer


def timed(what: str, function: Callable[..., Any], *arguments: Any) -> Any:
    start = time.perf_counter()
    result = function(*arguments)
    print(f"  {what} takes {1e3 * (time.perf_counter() - start):.0f} ms", flush=True)
    return result


def compiled(network: Network) -> Network:
    """The example is another cloud than the one whose answer is checked."""
    example = network.tensor(CLOUDS - 1)
    return replace(network, prepare=lambda model: timed("Compiling", nn.compile, model, example))


def saved_step(network: Network, clouds: list[Cloud], cuda: bool) -> Call:
    """Inference by a `plait.Network`, which on a GPU computes in float16."""
    options: Any = {"device": "cuda", "dtype": "float16"} if cuda else {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "network.plait"
        nn.compile(network.model, network.tensor(CLOUDS - 1)).save(path)
        loaded = timed("Loading", partial(plait.Network, path, **options))
    inputs = itertools.cycle(clouds)
    return lambda: loaded(*next(inputs))


def comparable(network: Network, training: bool, answer: Any) -> torch.Tensor:
    return (network.in_layout if training else network.in_order)(answer).float()


def close_to(expected: torch.Tensor, network: Network, training: bool) -> Check:
    limit = TOLERANCES[training] * expected.norm()
    return lambda answer: bool((comparable(network, training, answer) - expected).norm() < limit)


def rival_step(
    make: Callable[[], Network], training: bool, half: bool, expected: torch.Tensor
) -> Rival:
    def prepare() -> Call:
        network = make()
        rival.check = close_to(expected, network, training)
        return step(network, training, half)

    rival = Rival(prepare)
    return rival


def outside_pytorch() -> int:
    """The GPU's bytes in use that PyTorch does not hold, such as a `plait.Network`'s workspace."""
    free, total = torch.cuda.mem_get_info()
    return int(total - free - torch.cuda.memory_reserved())


def own_row(bench: Bench, operation: str, workload: str, call: Call, check: Check) -> Row:
    """Times Plait, and prints its peak memory above the weights.

    On a GPU that is a warm call's, in PyTorch's allocator, and leaves out the optimiser's state. On
    the CPU a compiled model keeps its workspace, so the peak is that of all calls from the first.
    """
    measured: list[Any] = []
    before = outside_pytorch() if bench.cuda else 0
    peak = peak_bytes(bench, lambda: measured.extend([call(), *bench.time(call)]))
    if bench.cuda:
        peak = peak_bytes(bench, call)
        print(f"  {(outside_pytorch() - before) / 1e6:.0f} MB stay outside PyTorch's allocator")
    print(f"  Plait's peak memory in the next row is {peak / 1e6:.0f} MB", flush=True)
    answer, median, spread = measured
    return Row(operation, workload, median, spread, correct=check(answer))


def network_rows(
    bench: Bench,
    names: tuple[str, str],
    clouds: list[Cloud],
    ours: Network,
    saved_in_order: Callable[[Any], torch.Tensor],
    reference: Callable[[Any], Network],
    rivals: Mapping[str, Callable[[Any], Network]],
) -> Iterator[Row]:
    """Times `ours`, whose answers must be close to those of `reference` in float32.

    `names` are the network's and the workload's. `saved_in_order` is the `in_order` of a
    `plait.Network`. `reference` and each of `rivals` rebuild Plait's model on other layers. Beside
    compiled inference, the rivals have each batch norm folded into its convolution by hand.
    """
    calibrate(ours)
    exact, half = reference(ours.model), bench.cuda
    expected = {t: comparable(exact, t, step(exact, t, half=False)()) for t in (False, True)}

    def row(name: str, network: Network, training: bool, call: Call | None = None) -> Row:
        check = close_to(expected[training], network, training)
        call = call or step(network, training, half)
        return own_row(bench, f"{names[0]} {name}", names[1], call, check)

    def with_rivals(own: Row, model: Any, training: bool) -> Row:
        others = {
            name: rival_step(partial(rebuild, model), training, half, expected[training])
            for name, rebuild in rivals.items()
            if bench.cuda or not (training and name == "spconv")  # whose CPU build cannot train
        }
        check = close_to(expected[training], ours, training)
        bench.time_rivals(own, others, check, lambda call: bench.time(call)[0])
        return own

    def with_rivals_of(own: Row, other: Row) -> Row:
        return replace(own, rivals=dict(other.rivals), failures=dict(other.failures))

    yield with_rivals(row("inference", ours, False), ours.model, False)
    fused = with_rivals(row("compiled", compiled(ours), False), folded(ours.model), False)
    yield fused
    saved = replace(ours, in_order=saved_in_order)
    yield with_rivals_of(row("Network", saved, False, saved_step(ours, clouds, half)), fused)
    trained = with_rivals(row("training step", ours, True), ours.model, True)
    yield trained
    yield with_rivals_of(row("compiled step", compiled(ours), True), trained)
