"""Two whole networks, written with ordinary modules and nothing fused by hand.

`MinkUNet` segments a cloud of `clouds.py` with plait.nn. `detector_backbone` is the residual
encoder of CenterPoint-style detectors, written for spconv's interface. In both, a module that has
a `conv` has the `norm` that follows it.
"""

from types import ModuleType
from typing import Any

import torch

from plait import nn

WIDTHS = (32, 32, 64, 128, 256, 256, 128, 96, 96)
CHANNELS, CLASSES = 4, 19


class Unit(torch.nn.Module):
    """A convolution, its batch norm and, unless `relu` is False, a ReLU."""

    def __init__(self, *arguments: int, relu: bool = True, transposed: bool = False) -> None:
        super().__init__()
        self.conv = nn.SparseConv3d(*arguments, transposed=transposed)  # type: ignore[arg-type]
        self.norm: torch.nn.Module = nn.BatchNorm(self.conv.out_channels)
        self.relu = relu

    def forward(self, x: Any) -> Any:
        x = self.conv(x)
        is_sparse = isinstance(self.norm, nn.BatchNorm)  # a rival has PyTorch's
        x = self.norm(x) if is_sparse else x.with_features(self.norm(x.F))
        return x.with_features(x.F.relu_()) if self.relu else x


def dense_norm(norm: Any) -> torch.nn.BatchNorm1d:
    """PyTorch's batch norm, with a copy of another's settings and state."""
    dense = torch.nn.BatchNorm1d(norm.num_features, norm.eps, norm.momentum)
    dense.load_state_dict(norm.state_dict())
    return dense.to(norm.weight.device).train(norm.training)


class Residual(torch.nn.Module):
    def __init__(self, narrow: int, wide: int) -> None:
        super().__init__()
        self.body = torch.nn.Sequential(Unit(narrow, wide, 3), Unit(wide, wide, 3, relu=False))
        self.skip = torch.nn.Identity() if narrow == wide else Unit(narrow, wide, 1, relu=False)

    def forward(self, x: Any) -> Any:
        return x.with_features((self.body(x).F + self.skip(x).F).relu_())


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
            x = merge(x.with_features(torch.cat([x.F, skips.pop().F], dim=1)))
        return self.head(x.F)


def detector_backbone(spconv: ModuleType) -> torch.nn.Module:
    """21 convolutions from 4 features to 128, on the layers of spconv or of Plait's version."""

    def unit(conv: Any, relu: bool = True) -> Any:
        norm = torch.nn.BatchNorm1d(conv.out_channels, eps=1e-3)
        activation = {"relu": torch.nn.ReLU()} if relu else {}
        return spconv.SparseSequential(conv=conv, norm=norm, **activation)

    class Block(spconv.SparseModule):  # type: ignore[name-defined]
        def __init__(self, width: int) -> None:
            super().__init__()
            self.first, self.second = (
                unit(spconv.SubMConv3d(width, width, 3, indice_key=f"same{width}"), relu)
                for relu in (True, False)
            )

        def forward(self, x: Any) -> Any:
            y = self.second(self.first(x))
            return y.replace_feature((y.features + x.features).relu())

    stem = spconv.SubMConv3d(CHANNELS, 16, 3, bias=False, indice_key="same16")
    layers = [unit(stem), Block(16), Block(16)]
    for width, padding in (32, 1), (64, 1), (128, (0, 1, 1)):
        down = spconv.SparseConv3d(width // 2, width, 3, 2, padding, bias=False)
        layers += [unit(down), Block(width), Block(width)]
    layers.append(unit(spconv.SparseConv3d(128, 128, (3, 1, 1), (2, 1, 1), bias=False)))
    return spconv.SparseSequential(*layers)
