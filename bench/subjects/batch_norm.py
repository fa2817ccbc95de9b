"""plait.nn.BatchNorm beside PyTorch's layer on the same features.

Features are float16 on a GPU and float32 on the CPU, and the layers' own vectors are float32.
"""

from collections.abc import Iterator
from typing import Any

import torch

from bench.harness import Bench, Call, Row
from bench.subjects.pooling import close_to
from plait import nn

SHAPES = {"200 x 32": (200, 32), "20k x 128": (20_000, 128), "120k x 32": (120_000, 32)}


def rows_for(bench: Bench, name: str, shape: tuple[int, int]) -> Iterator[Row]:
    device, dtype = ("cuda", torch.float16) if bench.cuda else ("cpu", torch.float32)
    torch.manual_seed(0)
    features, grad = torch.randn(2, *shape, dtype=dtype, device=device)
    features = features.clone().requires_grad_()
    x = nn.SparseTensor(features, torch.arange(shape[0], device=device)[:, None])

    def timed(layer: Any, training: bool) -> Call:
        layer.to(device).train(training)

        def call() -> torch.Tensor:
            with torch.set_grad_enabled(training):
                y = layer(x).F
            return (
                torch.autograd.grad(y, [features, *layer.parameters()], grad)[0] if training else y
            )

        return call

    for title, training in ("BatchNorm, inference", False), ("BatchNorm + grad", True):
        rival = timed(nn.Pointwise(torch.nn.BatchNorm1d(shape[1])), training)
        yield bench.row(
            title,
            name,
            timed(nn.BatchNorm(shape[1]), training),
            close_to(rival()),
            floor_bytes=(5 if training else 2) * features.nbytes,
            rivals={"BatchNorm1d": rival},
        )


def run(bench: Bench) -> Iterator[Row]:
    for name, shape in SHAPES.items():
        if bench.only.search(name):
            yield from rows_for(bench, name, shape)
