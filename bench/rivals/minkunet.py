"""A MinkUNet of plait.nn, rebuilt with the same weights on a Python loop and on spconv.

The loop finds maps with `torch.searchsorted`, then gathers, multiplies and adds for each tap.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

import plait
from bench.rivals.spconv_layers import grid_of, load_kernel
from bench.workloads.networks import dense_norm
from plait import nn

BITS, BIAS = 16, 1 << 15
Pairs = list[tuple[torch.Tensor, torch.Tensor]]


@dataclass
class Level:
    """One level's coordinates, as sorted keys of (cloud, x, y, z), 16 bits an axis."""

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
    """A sparse tensor: its features, and the level that they lie on."""

    F: torch.Tensor
    level: Level

    def with_features(self, features: torch.Tensor) -> "Plain":
        return Plain(features, self.level)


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


class LoopConvolution(torch.nn.Module):
    """A layer of plait.nn, computed by the Python loop on a `Plain` tensor."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Plain) -> Plain:
        y = self.convolve(x)
        return y if self.layer.bias is None else y.with_features(y.F.add_(self.layer.bias))

    def convolve(self, x: Plain) -> Plain:
        layer, level = self.layer, x.level
        size = layer.kernel_size[0]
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
        dtype = torch.float16 if torch.is_autocast_enabled(x.F.device.type) else torch.float32
        features, kernel = x.F.to(dtype), layer.kernel.to(dtype)
        return Plain(GatherMultiplyAdd.apply(features, kernel, pairs, len(level.keys)), level)


@dataclass
class OnSpconv:
    """A tensor of spconv, under the names that the network uses, and how often it was halved."""

    tensor: Any
    depth: int = 0

    @property
    def F(self) -> torch.Tensor:
        return self.tensor.features

    def with_features(self, features: torch.Tensor) -> "OnSpconv":
        return OnSpconv(self.tensor.replace_feature(features), self.depth)


class SpconvConvolution(torch.nn.Module):
    """A layer of plait.nn, computed by spconv's layer of the same kind."""

    def __init__(self, layer: Any) -> None:
        import spconv.pytorch as spconv

        super().__init__()
        sizes = layer.in_channels, layer.out_channels, layer.kernel_size[0]
        bias = layer.bias is not None
        if layer.transposed:
            self.layer, self.step = spconv.SparseInverseConv3d(*sizes, "down", bias=bias), -1
        elif layer.stride[0] == 2:
            self.layer, self.step = spconv.SparseConv3d(*sizes, 2, bias=bias), 1
        else:
            self.layer, self.step = spconv.SubMConv3d(*sizes, bias=bias), 0
        load_kernel(self.layer.to(layer.kernel), layer.kernel)
        if bias:
            self.layer.bias.data.copy_(layer.bias.detach())

    def forward(self, x: OnSpconv) -> OnSpconv:
        depth = x.depth + self.step  # layers with one key share one map
        self.layer.indice_key = f"down{max(depth, x.depth)}" if self.step else f"same{depth}"
        return OnSpconv(self.layer(x.tensor), depth)


def rebuilt(model: Any, convolution: type[torch.nn.Module]) -> Any:
    """A copy of `model` in which each convolution of plait.nn is replaced by `convolution(it)`."""
    model = copy.deepcopy(model)
    for module in list(model.modules()):
        if isinstance(getattr(module, "conv", None), nn.SparseConv3d):
            module.conv = convolution(module.conv)
            if isinstance(module.norm, nn.BatchNorm):
                module.norm = dense_norm(module.norm)
    return model


def loop_input(features: Any, rows: Any, boundaries: Any) -> Plain:
    """The input of a network of `LoopConvolution`s, with its rows sorted."""
    clouds = torch.repeat_interleave(boundaries.diff().long(), output_size=len(rows))
    keys, order = (pack(rows + BIAS) + (clouds << 3 * BITS)).sort()
    return Plain(features[order], Level(keys))


def spconv_input(features: Any, indices: Any) -> Callable[[], OnSpconv]:
    """A call that makes the input of a network of `SpconvConvolution`s, with no maps yet."""
    from spconv.pytorch import SparseConvTensor

    grid = grid_of(indices)
    return lambda: OnSpconv(SparseConvTensor(features, indices, *grid))
