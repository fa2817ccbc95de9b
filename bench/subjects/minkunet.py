"""A whole MinkUNet, from shuffled coordinates to logits, with every map built inside the timed
call. The rival is the same network on PyTorch alone: searched keys, then gather, multiply, add."""

import copy
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray

import plait
from bench.harness import Bench, Row
from bench.workloads.clouds import kitti, kitti_x8
from plait import nn

WIDTHS = (32, 32, 64, 128, 256, 256, 128, 96, 96)
CHANNELS, CLASSES = 4, 19
BITS, BIAS = 16, 1 << 15
Pairs = list[tuple[torch.Tensor, torch.Tensor]]


@dataclass
class Level:
    """The rival's coordinates: sorted keys of (cloud, x, y, z), 16 bits an axis."""

    keys: torch.Tensor
    stride: int = 1
    finer: "Level | None" = None
    maps: dict[int, Pairs] = field(default_factory=dict)

    def pairs(self, size: int, sources: "Level") -> Pairs:
        """For each tap, the source rows and the rows of this level that it joins."""
        if size not in self.maps:
            offsets = plait.kernel_offsets(3, size, stride=sources.stride)
            probes = pack(torch.from_numpy(offsets).to(self.keys.device))[:, None] + self.keys
            places = torch.searchsorted(sources.keys, probes).clamp_(max=len(sources.keys) - 1)
            hits = sources.keys[places] == probes
            taps, targets = hits.nonzero(as_tuple=True)
            sizes = hits.sum(dim=1).tolist()
            lists = places[taps, targets].split(sizes), targets.split(sizes)
            self.maps[size] = list(zip(*lists, strict=True))
        return self.maps[size]


def pack(rows: torch.Tensor) -> torch.Tensor:
    x, y, z = rows.long().unbind(dim=1)
    return (x << 2 * BITS) + (y << BITS) + z


@dataclass
class Plain:
    F: torch.Tensor
    level: Level


class GatherMultiplyAdd(torch.autograd.Function):
    """Gathers again for the gradients, so that it saves no more than Plait does."""

    @staticmethod
    def forward(ctx: Any, rows: Any, weights: Any, pairs: Pairs, count: int) -> torch.Tensor:
        ctx.save_for_backward(rows, weights)
        ctx.pairs = pairs
        result = rows.new_zeros(count, weights.shape[2])
        for weight, (sources, targets) in zip(weights, pairs, strict=True):
            result.index_add_(0, targets, rows.index_select(0, sources) @ weight)
        return result

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[Any, ...]:
        rows, weights = ctx.saved_tensors
        row_grad, weight_grads = torch.zeros_like(rows), []
        for weight, (sources, targets) in zip(weights, ctx.pairs, strict=True):
            picked = grad.index_select(0, targets)
            row_grad.index_add_(0, sources, picked @ weight.T)
            weight_grads.append(rows.index_select(0, sources).T @ picked)
        return row_grad, torch.stack(weight_grads), None, None


def convolve(layer: Any, x: Any) -> Any:
    if not isinstance(x, Plain):
        return layer(x)
    size, level = layer.kernel_size[0], x.level
    if size == 1:
        return Plain(x.F @ layer.kernel[0], level)
    if layer.transposed and level.finer:
        pairs = [pair[::-1] for pair in level.pairs(size, level.finer)]
        level = level.finer
    else:
        if layer.stride[0] == 2:
            low_bits = (2 * level.stride - 1) * (1 + (1 << BITS) + (1 << 2 * BITS))
            level = Level(torch.unique(level.keys & ~low_bits), 2 * level.stride, level)
        pairs = level.pairs(size, x.level)
    dtype = torch.float16 if x.F.is_cuda else torch.float32
    rows = GatherMultiplyAdd.apply(x.F.to(dtype), layer.kernel.to(dtype), pairs, len(level.keys))
    return Plain(rows, level)


def replace(x: Any, features: torch.Tensor) -> Any:
    return Plain(features, x.level) if isinstance(x, Plain) else x.with_features(features)


class Unit(torch.nn.Module):
    def __init__(self, *arguments: int, relu: bool = True, transposed: bool = False) -> None:
        super().__init__()
        self.conv = nn.SparseConv3d(*arguments, transposed=transposed)  # type: ignore[arg-type]
        self.norm = torch.nn.BatchNorm1d(self.conv.out_channels)
        self.relu = relu

    def forward(self, x: Any) -> Any:
        x = convolve(self.conv, x)
        features = self.norm(x.F)
        return replace(x, features.relu_() if self.relu else features)


class Residual(torch.nn.Module):
    def __init__(self, narrow: int, wide: int) -> None:
        super().__init__()
        self.body = torch.nn.Sequential(Unit(narrow, wide, 3), Unit(wide, wide, 3, relu=False))
        self.skip = torch.nn.Identity() if narrow == wide else Unit(narrow, wide, 1, relu=False)

    def forward(self, x: Any) -> Any:
        return replace(x, (self.body(x).F + self.skip(x).F).relu_())


class MinkUNet(torch.nn.Module):
    """Four levels down and up, with two residual blocks each: 49 convolutions."""

    def __init__(self) -> None:
        super().__init__()
        chain = torch.nn.Sequential
        self.stem = chain(Unit(CHANNELS, WIDTHS[0], 3), Unit(WIDTHS[0], WIDTHS[0], 3))
        self.down, self.up, self.merge = (torch.nn.ModuleList() for _ in range(3))
        for i in range(4):
            a, b = WIDTHS[i : i + 2]
            self.down.append(chain(Unit(a, a, 2, 2), Residual(a, b), Residual(b, b)))
            a, b = WIDTHS[i + 4 : i + 6]
            self.up.append(Unit(a, b, 2, 2, transposed=True))
            self.merge.append(chain(Residual(b + WIDTHS[3 - i], b), Residual(b, b)))
        self.head = torch.nn.Linear(WIDTHS[-1], CLASSES)

    def forward(self, x: Any) -> torch.Tensor:
        x, skips = self.stem(x), []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = up(x)
            x = merge(replace(x, torch.cat([x.F, skips.pop().F], dim=1)))
        return self.head(x.F)


def with_plait(model: MinkUNet, features: Any, rows: Any, boundaries: Any) -> torch.Tensor:
    order = plait.arg_sort_coordinates(rows, boundaries)
    return model(nn.SparseTensor(features[order], rows[order], batch_dims=boundaries))


def with_torch(model: MinkUNet, features: Any, rows: Any, boundaries: Any) -> torch.Tensor:
    clouds = torch.repeat_interleave(boundaries.diff().long(), output_size=len(rows))
    keys, order = (pack(rows + BIAS) + (clouds << 3 * BITS)).sort()
    return model(Plain(features[order], Level(keys)))


def peak_megabytes(call: Callable[[], Any]) -> float:
    """Above what was in use before, such as the weights and the optimiser's state."""
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    call()
    return float(torch.cuda.max_memory_allocated() - before) / 1e6


def rows_for(bench: Bench, name: str, *cloud: NDArray[Any]) -> Iterator[Row]:
    device = "cuda" if bench.cuda else "cpu"
    torch.manual_seed(0)
    rows, boundaries = (torch.from_numpy(array).to(device) for array in cloud)
    inputs = torch.randn(len(rows), CHANNELS, device=device), rows, boundaries
    labels = torch.randint(CLASSES, (len(rows),), device=device)
    model = MinkUNet().to(device)
    autocast = partial(torch.autocast, device, torch.float16, bench.cuda)

    def infer(run: Any, model: MinkUNet) -> torch.Tensor:
        with torch.no_grad(), autocast():
            return run(model, *inputs)

    def train(run: Any, model: MinkUNet, optimizer: Any) -> torch.Tensor:
        with autocast():
            loss = torch.nn.functional.cross_entropy(run(model, *inputs), labels)
        (1024 * loss).backward()  # keeps float16 gradients from vanishing
        optimizer.step()
        gradient = model.stem[0].conv.kernel.grad
        optimizer.zero_grad()
        return gradient

    def trainer(run: Any) -> Callable[[], torch.Tensor]:
        own = copy.deepcopy(model).train()
        return partial(train, run, own, torch.optim.SGD(own.parameters(), 1e-9, momentum=0.9))

    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm1d):
            norm.momentum = 1.0
    infer(with_plait, model)  # real statistics, or every deep layer would vanish from the logits
    model.eval()
    # Rounding flips ReLUs, which moves the first layer's float16 gradient by about 0.2 of its norm.
    for operation, ours, theirs, tolerance in (
        (
            "MinkUNet inference",
            partial(infer, with_plait, model),
            partial(infer, with_torch, model),
            0.05,
        ),
        ("MinkUNet training step", trainer(with_plait), trainer(with_torch), 0.4),
    ):
        expected = theirs().float()

        def close(answer: Any, expected: Any = expected, tolerance: float = tolerance) -> bool:
            return bool((answer - expected).norm() < tolerance * expected.norm())

        yield bench.row(operation, name, ours, close, rivals={"gather, multiply, add": theirs})
        if bench.cuda:
            peaks = f"{peak_megabytes(ours):.0f} MB, against {peak_megabytes(theirs):.0f} MB"
            print(f"  peak memory {peaks}", file=sys.stderr, flush=True)


def run(bench: Bench) -> Iterator[Row]:
    """float16 under autocast on a GPU, and float32 on the CPU."""
    for name, cloud in bench.workloads({"kitti": kitti, "kitti_x8": kitti_x8}):
        if bench.cuda or name == "kitti" or bench.only.pattern:
            yield from rows_for(bench, name, *cloud)
