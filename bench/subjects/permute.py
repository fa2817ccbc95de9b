"""Permutations, as a share of a copy of the same size, beside PyTorch's.

A row's floor is that copy. On a GPU, rows time calls queued back to back; the summary also gives
single calls on an idle GPU, which include their host time. On the CPU, only float32 is timed.
"""

import math
import timeit
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch

import plait
from bench.harness import Bench, Call, Row
from bench.workloads.permutations import Case, suites
from plait import _core

QUEUED = 20
ALPHA = 0.5


class Timer:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.pool = ThreadPoolExecutor(_core.threads())
        self.figures: dict[str, list[float]] = defaultdict(list)
        most = max(math.prod(case.shape) for suite in suites.values() for case in suite)
        # NumPy asks for huge pages, and PyTorch does not.
        self.source, self.target = (
            torch.as_tensor(bench.array(np.empty(most, np.float32))) for _ in range(2)
        )
        self.source.uniform_(-2, 2)

    def alone(self, call: Call) -> float:
        if self.bench.cuda:
            return self.bench.time(call, seconds=0.001)[0]
        return 1e3 * min(timeit.repeat(call, number=1, repeat=2))  # PyTorch takes up to a second

    def queued(self, call: Call) -> tuple[float, float]:
        count = QUEUED if self.bench.cuda else 1
        median, spread = self.bench.time(lambda: [call() for _ in range(count)], seconds=0)
        return median / count, spread

    def copier(self, source: Any, target: Any) -> Call:
        if self.bench.cuda:
            return partial(target.view(-1).copy_, source.view(-1))
        parts = [np.array_split(x.view(-1).numpy(), _core.threads()) for x in (target, source)]
        return lambda: list(self.pool.map(np.copyto, *parts))

    def rows(self, suite: str, case: Case, name: str) -> Iterator[Row]:
        dtype, count = getattr(torch, name), math.prod(case.shape)
        source = self.source.view(dtype)[:count].view(case.shape)
        wanted = source.permute(case.axes)
        target = self.target.view(dtype)[:count].view(wanted.shape)
        rival_ms, copy = self.alone(wanted.contiguous), self.copier(source, target)
        expected = wanted.contiguous()
        floor_ms = self.queued(copy)[0]
        plain = partial(plait.permute, source, case.axes, out=target)
        if not plain().view(torch.uint8).equal(expected.view(torch.uint8)):
            raise SystemExit(f"{name} on {case.name}: Plait gave a wrong answer")
        row = Row(name, case.name, *self.queued(plain), floor_ms, "PyTorch", rival_ms)
        self.figures[f"{name} {suite}, of a copy"].append(floor_ms / row.median_ms)
        yield row

        if not self.bench.cuda:
            allocating = self.alone(partial(plait.permute, source, case.axes))
            self.figures[f"{name} {suite}, times PyTorch"].append(rival_ms / row.median_ms)
            self.figures[f"{name} {suite}, the same, allocating"].append(rival_ms / allocating)
            return
        self.figures[f"{name} {suite}, alone"].append(self.alone(copy) / self.alone(plain))
        for op in ("relu", "exp") if name == "float32" else ():
            call = partial(plain, op=op, alpha=ALPHA)
            if not call().view(-1).allclose(getattr(torch, op)(expected.view(-1)) * ALPHA):
                raise SystemExit(f"{op} on {case.name}: Plait gave a wrong answer")
            fused = Row(f"{name} {op}", case.name, *self.queued(call), floor_ms)
            self.figures[f"{op} {suite}, of plain"].append(row.median_ms / fused.median_ms)
            yield fused

    def planning(self, case: Case) -> Row:
        device, labels = "cuda" if self.bench.cuda else "cpu", tuple(range(len(case.shape)))
        make = partial(plait.TensorPermutation, case.shape, labels, case.axes, order="C")
        return Row("plan", case.name, *self.bench.time(partial(make, device=device), True, 0.001))


def run(bench: Bench) -> Iterator[Row]:
    timer = Timer(bench)
    plans = []
    for suite, cases in suites.items():
        for case in (case for case in cases if bench.only.search(case.name)):
            for name in ("float32", "float16", "uint8") if bench.cuda else ("float32",):
                yield from timer.rows(suite, case, name)
            plans.append(timer.planning(case))
    if plans:
        yield max(plans, key=lambda row: row.median_ms)
    for title, values in sorted(timer.figures.items()):
        print(f"{title:44} median {np.median(values):6.3f}  worst {min(values):6.3f}")
