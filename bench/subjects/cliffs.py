"""Inputs that no other benchmark has, each beside its nearest ordinary one.

A row's rival is that ordinary input's time, scaled to the same work. Under 0.5x is a cliff.
"""

import bisect
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import plait
from bench.harness import Bench, Call, Row
from bench.subjects.knn import checker, draw
from bench.workloads.clouds import WORKLOADS
from bench.workloads.permutations import RANDOM_BYTES, random_suites
from plait.sparse import Matmul, NamedFormats, Tensor

Host = NDArray[Any]


class Case(NamedTuple):
    name: str
    work: float
    call: Call
    check: Callable[[Any], bool]


def compared(bench: Bench, operation: str, cases: Iterable[Case]) -> Iterator[Row]:
    """The first case is the ordinary one."""
    unit = None
    for name, work, call, check in cases:
        row = bench.row(operation, name, call, check)
        if unit is None:
            unit = row.median_ms / work
        else:
            row.rivals["ordinary input"] = unit * work
        yield row


def host(array: Any) -> Host:
    return np.asarray(array.cpu() if hasattr(array, "cpu") else array)


def sorted_clouds(shell: Host) -> Iterator[tuple[str, Host, Host | None]]:
    count, random = len(shell), np.random.default_rng(0)
    yield "shell_1m", shell, None
    yield "2^19 + 1 rows", shell[: 2**19 + 1], None
    yield "int64", shell.astype(np.int64), None
    for dims in 2, 4:
        occupied = random.random([round((4 * count) ** (1 / dims))] * dims) < 0.25
        yield f"{dims}-D", np.argwhere(occupied).astype(np.int32, order="C"), None
    yield "1,000 clouds", shell, np.linspace(0, count, 1001).astype(np.int32)
    yield "an outlier", np.vstack([shell, np.full(3, 2**30, np.int32)]), None
    yield "on a line", np.repeat(np.arange(count, dtype=np.int32)[:, None], 3, axis=1), None


def sort_case(bench: Bench, name: str, cells: Host, bounds: Host | None) -> Case:
    clouds = np.split(np.arange(len(cells)), [] if bounds is None else bounds[1:-1])
    shuffle = np.concatenate([np.random.default_rng(0).permutation(rows) for rows in clouds])
    batch = None if bounds is None else bench.array(bounds)
    call = partial(plait.arg_sort_coordinates, bench.array(cells[shuffle]), batch, validate=False)
    return Case(
        name, len(cells), call, lambda order: bool((np.diff(shuffle[host(order)]) == 1).all())
    )


def map_case(bench: Bench, name: str, cells: Host, bounds: Host | None, offsets: Host) -> Case:
    edges = [0, len(cells)] if bounds is None else bounds.tolist()
    targets = range(0, len(cells), len(cells) // 20)

    def find(target: int, offset: Host) -> int:
        cloud, probe = bisect.bisect(edges, target), tuple(cells[target] + offset)
        place = bisect.bisect_left(cells, probe, edges[cloud - 1], edges[cloud], key=tuple)
        return place if place < edges[cloud] and tuple(cells[place]) == probe else -1

    expected = [[find(target, offset) for target in targets] for offset in offsets]
    rows, batch = bench.array(cells), None if bounds is None else bench.array(bounds)
    arguments = rows, rows, bench.array(offsets.astype(cells.dtype)), batch, batch
    return Case(
        name,
        len(cells) * len(offsets),
        partial(plait.query_sorted_index_with_offsets, *arguments, validate=False),
        lambda table: bool(table[:, :: targets.step].tolist() == expected),
    )


def coordinate_rows(bench: Bench, shell: Host) -> Iterator[Row]:
    clouds = list(sorted_clouds(shell))
    yield from compared(bench, "sort", (sort_case(bench, *cloud) for cloud in clouds))
    maps = [(*cloud, plait.kernel_offsets(cloud[1].shape[1], 3)) for cloud in clouds]
    maps += [(f"kernel {size}", shell, None, plait.kernel_offsets(3, size)) for size in (2, 4)]
    maps += [("dilation 4", shell, None, 4 * plait.kernel_offsets(3, 3))]
    yield from compared(bench, "map", (map_case(bench, *case) for case in maps))


def knn_case(bench: Bench, name: str, work: float, queries: Any, references: Any, k: int) -> Case:
    call = partial(plait.knn, queries, references, k)
    return Case(name, work, call, checker(bench, queries, references, k))


def neighbor_rows(bench: Bench) -> Iterator[Row]:
    count = 1_000_000 if bench.cuda else 100_000

    def table(dims: int, k: int) -> Case:
        """A search reads every pair's columns, and ranks k of them."""
        queries, references = (draw(bench, "uniform", rows, dims, rows) for rows in (count, 1024))
        work = max(dims, 32) + max(k, 32)
        return knn_case(bench, f"d {dims}, k {k}", work, queries, references, k)

    shapes = (32, 32), (32, 1), (32, 33), (32, 257), (3, 32), (50, 32), (96, 32)
    yield from compared(bench, "knn in 1,024", (table(*shape) for shape in shapes))

    cube = np.random.default_rng(0).random((count, 3), np.float32)
    graphs = {
        "uniform": (cube, 16),
        "2-D": (cube[:, :2].copy(), 16),
        "an outlier": (np.vstack([cube, np.full(3, 1e9, np.float32)]), 16),
        "on a line": (cube[:, [0, 0, 0]].copy(), 16),
        **{f"k {k}": (cube, k) for k in (1, 33, 257)},
    }
    cases = (
        knn_case(bench, name, max(k, 16), points, points, k)
        for name, (cloud, k) in graphs.items()
        for points in [bench.array(cloud)]
    )
    yield from compared(bench, "knn graph", cases)


def convolution_rows(bench: Bench, shell: Host) -> Iterator[Row]:
    """The work is the hits times the weights of an offset.

    Below 32 channels the map is most of the traffic, so there the work does not fall.
    """

    def case(name: str, cells: Host, width: int) -> Case:
        rows = bench.array(cells)
        table = plait.query_sorted_index_with_offsets(rows, rows, plait.kernel_offsets(3, 3))
        plan, neighbors = plait.ConvPlan(table, len(cells)), host((table >= 0).sum(0))
        dtype = np.float16 if bench.cuda else np.float32
        shapes = (len(cells), width), (27, width, width)
        features, weights = (bench.array(np.ones(shape, dtype)) for shape in shapes)
        return Case(
            f"{name}{width} wide",
            int(neighbors.sum()) * max(width, 32) ** 2,
            partial(plait.sparse_conv, features, weights, plan),
            lambda y: (host(y[:, -1]) == neighbors * width).all(),
        )

    for widths in (32, 3, 4, 16), (64, 48, 50), (128, 96):
        yield from compared(bench, "convolution", (case("", shell, width) for width in widths))
    if not bench.cuda:
        return
    # A network's coarse levels of one scan, beside the batch of eight that `conv` times.
    for _, (batch, boundaries) in bench.workloads({"convolution_kitti_x8": WORKLOADS["kitti_x8"]}):
        clouds = np.split(batch, boundaries[1:-1])
        apart = [cloud + np.int32(8192 * i) for i, cloud in enumerate(clouds)]
        coarse = [clouds[0] >> level for level in (2, 3, 4)]
        levels = [np.unique(cells, axis=0) for cells in (np.concatenate(apart), *coarse)]
        for width in 32, 64, 128, 256:
            cases = (case(f"{len(cells):,}, ", cells, width) for cells in levels)
            yield from compared(bench, "convolution of voxels", cases)


def matrix_rows(bench: Bench) -> Iterator[Row]:
    side, random = 1 << 22, np.random.default_rng(0)
    columns = np.concatenate([random.permutation(side) for _ in range(2)]).astype(np.int32)
    rows = random.integers(side, size=2 * side, dtype=np.int32)
    cases: dict[str, list[Case]] = {}
    for name in "even rows", "one full row":
        places, values = (
            bench.array(np.column_stack([rows, columns])),
            np.ones(2 * side, np.float32),
        )
        sums, ones = np.bincount(rows, minlength=side), bench.array(np.ones(side, np.float32))
        coo = partial(Tensor.from_coo, places, bench.array(values), (side, side))
        csr, wide = coo().convert(NamedFormats.CSR), bench.array(np.ones((side, 16), np.float32))

        def has_sums(result: Any, sums: Host = sums, ones: Any = ones) -> bool:
            result = result @ ones if isinstance(result, Tensor) else result
            return np.array_equal(host(result.reshape(side, -1)[:, -1]), sums)

        calls: dict[str, Call] = {
            "from_coo": coo,
            "CSR to CSC": partial(csr.convert, NamedFormats.CSC),
            "CSR @ vector": Matmul(csr, ones, ones * 0).execute,
            "CSR @ 16 columns": Matmul(csr, wide, wide * 0).execute,
        }
        for operation, call in calls.items():
            cases.setdefault(operation, []).append(Case(name, 1, call, has_sums))
        rows[:side] = 7
    for operation, pair in cases.items():
        yield from compared(bench, operation, pair)


def permutation_rows(bench: Bench) -> Iterator[Row]:
    """The median and the slowest of 25 random permutations of 128 MB, beside a copy."""
    pattern = np.arange(61, dtype=np.uint8)
    source, target = (bench.array(np.resize(pattern, RANDOM_BYTES)) for _ in range(2))
    for name, cases in random_suites().items():
        dtype = getattr(bench.torch if bench.cuda else np, name)
        a, b, rows = source.view(dtype), target.view(dtype), []
        for case in cases:
            shape, axes, count = list(case.shape), list(case.axes), math.prod(case.shape)
            x = a[:count].reshape(shape)
            wanted = x.permute(axes) if bench.cuda else x.transpose(axes)
            call = partial(plait.permute, x, axes, out=b[:count].reshape(wanted.shape))
            if not (call() == wanted).all():
                raise SystemExit(f"{shape} to {axes}: Plait gave a wrong answer")
            floor = 2e3 * x.nbytes / bench.copy_rate
            rows.append(Row(name, f"{shape} {axes}", *bench.time(call, seconds=0), floor))
        rows.sort(key=lambda row: (row.floor_ms or 0) / row.median_ms)
        yield from (rows[len(rows) // 2], rows[0])


def run(bench: Bench) -> Iterator[Row]:
    shell = WORKLOADS["shell_1m"]()[0]
    shell = shell[plait.arg_sort_coordinates(shell)]
    parts = {
        "coordinates": coordinate_rows(bench, shell),
        "neighbors": neighbor_rows(bench),
        "convolution": convolution_rows(bench, shell if bench.cuda else shell[:100_000]),
        "matrices": matrix_rows(bench),
        "permutations": permutation_rows(bench),
    }
    for name in filter(bench.only.search, parts):
        yield from parts[name]
