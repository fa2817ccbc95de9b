"""Coordinate sorts and kernel maps, beside what NumPy and PyTorch users write by hand."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import plait
from bench.harness import Bench, Row
from bench.workloads.clouds import WORKLOADS

REACH = 40
KERNELS = {
    "3x3x3 map": plait.kernel_offsets(3, 3),
    "5x5x5 map": plait.kernel_offsets(3, 5),
    "27 scattered offsets": np.random.RandomState(0)
    .randint(-REACH, REACH, (27, 3))
    .astype(np.int32),
}


def equal_to(expected: Any) -> Callable[[Any], bool]:
    return lambda answer: answer.shape == expected.shape and bool((answer == expected).all())


class PackedKeys:
    """A sort and a search on one int64 key for each row, given the bounding box beforehand."""

    def __init__(self, bench: Bench, rows: NDArray[Any], boundaries: NDArray[Any]) -> None:
        self.bench = bench
        extents = np.ptp(rows, axis=0).astype(np.int64) + 2 * REACH + 1
        self.weights = [int(extents[1] * extents[2]), int(extents[2]), 1]
        self.cloud = np.repeat(np.arange(len(boundaries) - 1, dtype=np.int32), np.diff(boundaries))
        self.base = bench.array(self.cloud * extents.prod())
        self.batched = len(boundaries) > 2
        self.index_bits = len(rows).bit_length()
        self.cloud_and_index = (self.cloud * extents.prod() << self.index_bits) + np.arange(
            len(rows)
        )

    def pack(self, rows: Any) -> Any:
        wide = rows.long() if self.bench.cuda else rows.astype(np.int64)
        return wide[:, 0] * self.weights[0] + wide[:, 1] * self.weights[1] + wide[:, 2]

    def sort(self, rows: Any) -> Any:
        if self.bench.cuda:
            return self.bench.torch.sort(self.pack(rows) + self.base, stable=True).indices
        # Each key carries its row's index in its low bits, since `sort` is faster than `argsort`.
        keys = self.cloud_and_index.copy()
        for column, weight in zip(rows.T, self.weights, strict=True):
            keys += column * np.int64(weight << self.index_bits)
        keys.sort()
        keys &= (1 << self.index_bits) - 1
        return keys

    def lexsort(self, rows: NDArray[Any]) -> NDArray[Any]:
        return np.lexsort((*rows.T[::-1], self.cloud) if self.batched else rows.T[::-1])

    def search(self, rows: Any, offsets: Any) -> Any:
        keys = self.pack(rows) + self.base
        if self.bench.cuda:
            probes = self.pack(offsets)[:, None] + keys
            places = self.bench.torch.searchsorted(keys, probes, out_int32=True)
            return places.masked_fill_(keys[places.clamp(max=len(keys) - 1)] != probes, -1)
        result = np.empty((len(offsets), len(keys)), np.int32)
        for row, offset in zip(result, self.pack(offsets), strict=True):
            probes = keys + offset
            places = np.searchsorted(keys, probes)
            row[:] = np.where(keys.take(places, mode="clip") == probes, places, -1)
        return result


def rows_for(bench: Bench, name: str, host: NDArray[Any], bounds: NDArray[Any]) -> Iterator[Row]:
    rivals = PackedKeys(bench, host, bounds)
    shuffled, count = bench.array(host), len(host)
    batch = bench.array(bounds) if rivals.batched else None
    order = rivals.sort(shuffled)
    sort = partial(plait.arg_sort_coordinates, shuffled, batch, validate=False)
    sorters = {f"pack + {'torch' if bench.cuda else 'numpy'}.sort": partial(rivals.sort, shuffled)}
    if not bench.cuda:
        sorters["numpy.lexsort"] = partial(rivals.lexsort, host)
    yield bench.row("sort", name, sort, equal_to(order), floor_bytes=16 * count, rivals=sorters)
    if bench.cuda:
        given = partial(sort, bounds=(host.min(axis=0).tolist(), host.max(axis=0).tolist()))
        yield bench.row("sort, bounds given", name, given, equal_to(order), floor_bytes=16 * count)
        yield bench.row("  with checks", name, partial(given, validate=True), equal_to(order))

    gather = partial(shuffled.index_select, 0) if bench.cuda else partial(host.take, axis=0)
    rows = gather(order)
    for operation, kernel in KERNELS.items():
        offsets = bench.array(kernel)
        search = partial(rivals.search, rows, offsets)
        check = equal_to(search())

        def query(rows: Any, validate: bool = False, offsets: Any = offsets) -> Any:
            return plait.query_sorted_index_with_offsets(
                rows, rows, offsets, batch, batch, validate=validate
            )

        yield bench.row(
            operation,
            name,
            partial(query, rows),
            check,
            floor_bytes=(24 + 4 * len(kernel)) * count,
            rivals={f"pack + {'torch' if bench.cuda else 'numpy'}.searchsorted": search},
        )
        if operation == "3x3x3 map":
            yield bench.row("  with checks", name, partial(query, rows, True), check)
            yield bench.row("  with sort and gather", name, lambda: query(gather(sort())), check)

    if not rivals.batched:
        points = bench.array(host.astype(np.float32) + 0.5)
        voxelize = partial(plait.voxelize, points, 1.0)
        yield bench.row("voxelize", name, lambda: voxelize().coordinates, equal_to(rows))


def run(bench: Bench) -> Iterator[Row]:
    for name, (rows, boundaries) in bench.workloads(WORKLOADS):
        if bench.cuda or len(rows) < 5_000_000 or bench.only.pattern:  # the CPU rivals take minutes
            yield from rows_for(bench, name, rows, boundaries)

    cube = KERNELS["3x3x3 map"]
    rows, targets, offsets = (bench.array(cube.copy()) for _ in range(3))
    expected = PackedKeys(bench, cube, np.array([0, 27])).search(rows, offsets)
    call = partial(plait.query_sorted_index_with_offsets, rows, targets, offsets, validate=False)
    yield bench.row("host time of a map", "27 voxels", call, equal_to(expected), on_host=True)
