"""Permutations, as a share of a copy of the same size, beside PyTorch, XLA and cuTENSOR.

A row's floor is that copy. On a GPU, rows time calls queued back to back; the summary also gives
single calls on an idle GPU, which include their host time. On the CPU, only float32 is timed.
The floor of a row with a beta is a plain `b += a`.
"""

import math
import timeit
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import torch

import plait
from bench.harness import Bench, Call, Rival, Row
from bench.recorded import PERMUTATION_SHARES, applies_to
from bench.rivals import permutations
from bench.workloads.permutations import Case, random_suites, suites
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

        def calls() -> list[Any]:
            results = [call() for _ in range(count)]
            if hasattr(results[-1], "block_until_ready"):  # XLA runs on a stream of its own
                results[-1].block_until_ready()
            return results

        milliseconds, spread = self.bench.time(calls, seconds=0)
        return milliseconds / count, spread

    def time_rivals(self, row: Row, case: Case, source: Any, target: Any, expected: Any) -> None:
        def check(answer: Any) -> bool:
            answer = torch.from_dlpack(answer)  # a rival may change the bits of a NaN
            return bool(((answer == expected) | (answer.isnan() & expected.isnan())).all())

        rivals: dict[str, Call | Rival] = {"PyTorch": source.permute(case.axes).contiguous}
        if not self.bench.cuda:
            self.bench.time_rivals(row, rivals, check, self.alone)
            return
        if len(case.axes) <= permutations.XLA_MOST_AXES:
            rivals["XLA"] = Rival(partial(permutations.xla, source, case.axes))
        if source.is_floating_point():
            rivals["cuTENSOR"] = Rival(partial(permutations.cutensor, source, case.axes, target))
        self.bench.time_rivals(row, rivals, check, lambda call: self.queued(call)[0])

    def copier(self, source: Any, target: Any) -> Call:
        if self.bench.cuda:
            return partial(target.view(-1).copy_, source.view(-1))
        parts = [np.array_split(x.view(-1).numpy(), _core.threads()) for x in (target, source)]
        return lambda: list(self.pool.map(np.copyto, *parts))

    def adder(self, source: Any, target: Any) -> Call:
        if self.bench.cuda:
            return partial(target.view(-1).add_, source.view(-1))
        a, b = (np.array_split(x.view(-1).numpy(), _core.threads()) for x in (source, target))
        return lambda: list(self.pool.map(np.add, b, a, b))

    def accumulation(self, suite: str, case: Case) -> Row:
        count = math.prod(case.shape)
        source = self.source[:count].view(case.shape)
        wanted = source.permute(case.axes)
        target = self.target[:count].view(wanted.shape).fill_(1)
        call = partial(plait.permute, source, case.axes, beta=1, out=target)
        correct = call().view(-1).equal(wanted.contiguous().view(-1) + 1)
        floor_ms = self.queued(self.adder(source, target))[0]
        row = Row("float32 beta", case.name, *self.queued(call), floor_ms, correct=correct)
        self.figures[f"beta {suite}, of b += a"].append(floor_ms / row.median_ms)
        rival = partial(target.add_, wanted)
        row.rivals["PyTorch"] = self.queued(rival)[0] if self.bench.cuda else self.alone(rival)
        self.figures[f"beta {suite}, times PyTorch"].append(row.rivals["PyTorch"] / row.median_ms)
        return row

    def rows(self, suite: str, case: Case, name: str) -> Iterator[Row]:
        dtype, count = getattr(torch, name), math.prod(case.shape)
        source = self.source.view(dtype)[:count].view(case.shape)
        wanted = source.permute(case.axes)
        target = self.target.view(dtype)[:count].view(wanted.shape)
        copy = self.copier(source, target)
        expected = wanted.contiguous()
        floor_ms = self.queued(copy)[0]
        plain = partial(plait.permute, source, case.axes, out=target)
        correct = plain().view(-1).view(torch.uint8).equal(expected.view(-1).view(torch.uint8))
        row = Row(name, case.name, *self.queued(plain), floor_ms, correct=correct)
        self.time_rivals(row, case, source, target, expected)
        self.figures[f"{name} {suite}, of a copy"].append(floor_ms / row.median_ms)
        for rival, rival_ms in row.rivals.items():
            self.figures[f"{name} {suite}, {rival} of a copy"].append(floor_ms / rival_ms)
        yield row

        if not self.bench.cuda:
            for rival, rival_ms in row.rivals.items():
                allocating = self.alone(partial(plait.permute, source, case.axes))
                title = f"{name} {suite}, times {rival}, both allocating"
                self.figures[title].append(rival_ms / allocating)
            return
        self.figures[f"{name} {suite}, alone"].append(self.alone(copy) / self.alone(plain))
        for op in ("relu", "exp") if name == "float32" and suite in suites else ():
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
    dtypes = ("float32", "float16", "uint8") if bench.cuda else ("float32",)
    plans = []
    for suite, cases in suites.items():
        for case in (case for case in cases if bench.only.search(case.name)):
            for name in dtypes:
                yield from timer.rows(suite, case, name)
            yield timer.accumulation(suite, case)
            plans.append(timer.planning(case))
    if plans:
        yield max(plans, key=lambda row: row.median_ms)
    for name in dtypes:
        for case in (case for case in random_suites()[name] if bench.only.search(case.name)):
            yield from timer.rows("random", case, name)

    shares = {title: (median(values), min(values)) for title, values in timer.figures.items()}
    if applies_to(bench.hardware):
        shares |= PERMUTATION_SHARES
    for title, (middle, worst) in sorted(shares.items()):
        print(f"{title:52} median {middle:6.3f}  worst {worst:6.3f}")
