"""Timing, floors and rows. A subject is a module in subjects/ whose run(bench) yields rows."""

import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.workloads import cached
from plait import _core

Call = Callable[[], Any]
Check = Callable[[Any], bool]
Arrays = tuple[NDArray[Any], ...]

HEADING = f"{'':24}{'':14}{'median ms':>10}{'spread':>8}{'of floor':>9}  rivals, fastest first"


@dataclass
class Row:
    """The time of one operation on one workload, beside its floor and its rivals."""

    operation: str
    workload: str
    median_ms: float
    spread: float
    """The interquartile range over the median."""
    floor_ms: float | None = None
    rivals: dict[str, float] = field(default_factory=dict)
    """The milliseconds of each rival that was timed in this run."""
    recorded: dict[str, float] = field(default_factory=dict)
    """The milliseconds of each rival in an earlier run on the same model of GPU."""
    failures: dict[str, str] = field(default_factory=dict)
    """The reason why a rival has no time, for each one that was tried."""
    plan_ms: float | None = None
    """The time to make the plan that the operation uses, which `median_ms` leaves out."""
    correct: bool = True
    """Whether Plait's answer passed its check."""

    def ranking(self) -> list[tuple[float, str, bool]]:
        """Each rival's time, its name and whether the time is recorded, fastest first."""
        timed = [(ms, name, False) for name, ms in self.rivals.items()]
        return sorted(timed + [(ms, name, True) for name, ms in self.recorded.items()])

    def __str__(self) -> str:
        share = f"{self.floor_ms / self.median_ms:.0%}" if self.floor_ms else ""
        text = f"{self.operation:24}{self.workload:14}{self.median_ms:10.4f}{self.spread:8.1%}"
        notes = [] if self.correct else ["PLAIT GAVE A WRONG ANSWER"]
        notes += [
            f"{name}{' (recorded)' if recorded else ''} {ms:.4g} = {ms / self.median_ms:.2f}x"
            for ms, name, recorded in self.ranking()
        ]
        notes += [f"{name}: {reason}" for name, reason in self.failures.items()]
        if self.plan_ms is not None:
            notes.append(f"Plait's plan takes {self.plan_ms:.4g}")
        return f"{text}{share:>9}  {'; '.join(notes)}".rstrip()


@dataclass
class Rival:
    """Another library's way to do a row's work, where it needs setting up or may be missing."""

    prepare: Callable[[], Call]
    """Imports the library, does the work that is not timed, and returns the call to time."""
    check: Check | None = None
    """The check of its answer, if that differs from the check of Plait's."""


Rivals = Mapping[str, Call | Rival]


class Bench:
    """One run's settings and timer. GPU arrays are PyTorch's, and CPU arrays NumPy's."""

    def __init__(
        self, device: str, only: re.Pattern[str], cache: Path, skipped: re.Pattern[str] | None
    ) -> None:
        self.cuda = device == "cuda"
        self.only = only
        self.cache = cache
        self.skipped = skipped
        """A pattern for the names of the rivals that are not to be timed."""
        if self.cuda:
            import torch

            self.torch = torch
            self.hardware = torch.cuda.get_device_name()
        else:
            self.hardware = f"CPU, {_core.threads()} threads, {_core.instruction_set()}"
        self.copy_rate = self._measure_copy()
        """Bytes read plus bytes written, per second."""

    def array(self, values: NDArray[Any]) -> Any:
        return self.torch.from_numpy(values).cuda() if self.cuda else values

    def workloads(self, makers: Mapping[str, Callable[[], Arrays]]) -> Iterator[tuple[str, Arrays]]:
        """Those that --only selects, each generated once and then read from the cache."""
        for name, make in makers.items():
            if not self.only.search(name):
                continue
            try:
                path = cached(self.cache, name, make)
            except FileNotFoundError as error:
                print(f"{name}: skipped, since {error.filename} is missing", file=sys.stderr)
                continue
            with np.load(path) as saved:
                yield name, tuple(saved.values())

    def time(self, call: Call, on_host: bool = False, seconds: float = 0.15) -> tuple[float, float]:
        """The warm median in milliseconds, and the spread.

        On a GPU each call starts on an idle device, between two events, so its host time counts.
        """
        once = self._time_on_gpu if self.cuda and not on_host else self._time_on_host
        once(call)
        deadline = time.perf_counter() + seconds * (1 if self.cuda else 4)
        times: list[float] = []
        while len(times) < 5 or (len(times) < 500 and time.perf_counter() < deadline):
            times.append(once(call))
        low, median, high = np.percentile(times, [25, 50, 75])
        return float(median), float((high - low) / median)

    def row(
        self,
        operation: str,
        workload: str,
        call: Call,
        check: Check,
        *,
        floor_bytes: float | None = None,
        rivals: Rivals | None = None,
        on_host: bool = False,
    ) -> Row:
        """Checks the answer of `call` and times it, then does the same for each rival."""
        correct = bool(check(call()))
        row = Row(operation, workload, *self.time(call, on_host), correct=correct)
        row.floor_ms = floor_bytes and 1e3 * floor_bytes / self.copy_rate
        self.time_rivals(row, rivals or {}, check, lambda rival: self.time(rival)[0])
        return row

    def time_rivals(
        self, row: Row, rivals: Rivals, check: Check, timer: Callable[[Call], float]
    ) -> None:
        """Adds to `row` each rival's time by `timer`, or the reason why it has none."""
        for name, rival in rivals.items():
            if self.skipped and self.skipped.search(name):
                continue
            try:
                call = rival.prepare() if isinstance(rival, Rival) else rival
                is_right = (isinstance(rival, Rival) and rival.check) or check
                if is_right(call()):
                    row.rivals[name] = timer(call)
                else:
                    row.failures[name] = "wrong answer"
            except ImportError as error:
                row.failures[name] = f"cannot import {error.name or error}"
            except Exception as error:  # whatever another library raises, the run goes on
                row.failures[name] = f"failed with {error!r:.200}"

    def _time_on_host(self, call: Call) -> float:
        if self.cuda:
            self.torch.cuda.synchronize()
        start = time.perf_counter()
        result = call()
        elapsed = time.perf_counter() - start
        del result
        return 1e3 * elapsed

    def _time_on_gpu(self, call: Call) -> float:
        stream = self.torch.cuda.current_stream()
        start, stop = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record(stream)  # an event is made at its first use
        stop.record(stream)
        stop.synchronize()
        start.record(stream)
        result = call()
        stop.record(stream)
        stop.synchronize()
        del result
        return float(start.elapsed_time(stop))

    def _measure_copy(self) -> float:
        if self.cuda:
            size = 1 << 30
            source = self.torch.randint(256, (size,), dtype=self.torch.uint8, device="cuda")
            target = self.torch.empty_like(source)
            return 2e3 * size / self.time(lambda: target.copy_(source))[0]
        size, threads = 1 << 28, _core.threads()
        parts = np.array_split(np.ones(size, np.uint8), threads)
        copies = [part.copy() for part in parts]
        with ThreadPoolExecutor(threads) as pool:
            return 2e3 * size / self.time(lambda: list(pool.map(np.copyto, copies, parts)))[0]
