"""Pools and a segment mean, through plait.nn and beside PyTorch's own operations.

Features have 64 channels, of float16 on a GPU and of float32 on the CPU. Kernel maps are ready.
The segment mean is float32 everywhere, and sorts its index inside the timed call.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from numpy.typing import NDArray

import plait
from bench.harness import Bench, Call, Check, Row
from bench.workloads.clouds import kitti, kitti_x8
from plait import nn

CHANNELS = 64
POINTS = 1_000_000
Function = Callable[[torch.Tensor], torch.Tensor]


def close_to(expected: torch.Tensor) -> Check:
    limit = 0.01 * expected.float().norm()
    return lambda answer: bool((answer.float() - expected.float()).norm() <= limit)


def both_passes(
    bench: Bench, names: tuple[str, str], features: torch.Tensor, ours: Function, **rivals: Function
) -> Iterator[Row]:
    """A row for the forward pass, and one for both. The first rival gives the right answers."""
    leaf = features.detach().requires_grad_()
    output = ours(features)
    grad = torch.randn_like(output)
    moved = features.nbytes + output.nbytes

    def forward(function: Function) -> Call:
        return lambda: function(features)

    def with_backward(function: Function) -> Call:
        return lambda: torch.autograd.grad(function(leaf), leaf, grad)[0]

    for suffix, timed, floor in ("", forward, moved), (" + grad", with_backward, 2 * moved):
        calls = {name: timed(function) for name, function in rivals.items()}
        check = close_to(next(iter(calls.values()))())
        yield bench.row(
            names[0] + suffix, names[1], timed(ours), check, floor_bytes=floor, rivals=calls
        )


def pool_rows(bench: Bench, name: str, *cloud: NDArray[Any]) -> Iterator[Row]:
    device, dtype = ("cuda", torch.float16) if bench.cuda else ("cpu", torch.float32)
    rows, boundaries = (torch.from_numpy(array).to(device) for array in cloud)
    rows = rows[plait.arg_sort_coordinates(rows, boundaries)]
    torch.manual_seed(0)
    features = torch.randn(len(rows), CHANNELS, dtype=dtype, device=device)
    x = nn.SparseTensor(features, rows, batch_dims=boundaries)
    kernel_map = plait.query_sorted_index_with_offsets(
        rows, rows, plait.kernel_offsets(3, 3), boundaries, boundaries
    ).T
    hits, counts = kernel_map >= 0, boundaries.diff().tolist()
    sources, starts = kernel_map[hits], (hits.sum(dim=1).cumsum(0) - hits.sum(dim=1)).int()

    def sparse(values: torch.Tensor) -> nn.SparseTensor:
        return x if values is features else x.with_features(values)

    def windows(layer: Any) -> Function:
        return lambda values: layer(sparse(values)).F

    def clouds(layer: Any) -> Function:
        return lambda values: layer(sparse(values))

    def bags(mode: str) -> Function:
        return lambda values: torch.nn.functional.embedding_bag(sources, values, starts, mode=mode)

    for layer, mode in (nn.MaxPool(3, 3, 1), "max"), (nn.AvgPool(3, 3, 1), "mean"):
        title = f"{type(layer).__name__} 3", name
        yield from both_passes(bench, title, features, windows(layer), embedding_bag=bags(mode))
    yield from both_passes(
        bench,
        ("GlobalAvgPool", name),
        features,
        clouds(nn.GlobalAvgPool()),
        mean=lambda values: torch.stack([part.mean(dim=0) for part in values.split(counts)]),
    )
    yield from both_passes(
        bench,
        ("GlobalMaxPool", name),
        features,
        clouds(nn.GlobalMaxPool()),
        max=lambda values: torch.stack([part.max(dim=0).values for part in values.split(counts)]),
    )


def segment_rows(bench: Bench, name: str, segments: int) -> Iterator[Row]:
    device = "cuda" if bench.cuda else "cpu"
    torch.manual_seed(0)
    features = torch.randn(POINTS, CHANNELS, device=device)
    index = torch.randint(segments, (POINTS,), device=device)

    ones = torch.ones(POINTS, device=device)

    def by_index_add(count: Call) -> Function:
        def mean(values: torch.Tensor) -> torch.Tensor:
            sizes: torch.Tensor = count().clamp(min=1)[:, None]
            return values.new_zeros(segments, CHANNELS).index_add_(0, index, values) / sizes

        return mean

    yield from both_passes(
        bench,
        ("segment mean", name),
        features,
        lambda values: nn.functional.segment_reduce(values, index, "mean", segments),
        index_add_=by_index_add(lambda: ones.new_zeros(segments).index_add_(0, index, ones)),
        with_bincount=by_index_add(lambda: torch.bincount(index, minlength=segments)),
    )


def run(bench: Bench) -> Iterator[Row]:
    for name, cloud in bench.workloads({"kitti": kitti, "kitti_x8": kitti_x8}):
        if bench.cuda or name == "kitti" or bench.only.pattern:
            yield from pool_rows(bench, name, *cloud)
    for name, segments in ("1M to 200k", 200_000), ("1M to 1k", 1000):
        if bench.only.search(name):
            yield from segment_rows(bench, name, segments)
