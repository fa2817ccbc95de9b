"""Timing, floors and rows. A subject is a module in subjects/ whose run(bench) yields rows."""

import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _core

Call = Callable[[], Any]
Arrays = tuple[NDArray[Any], ...]

HEADING = f"{'':24}{'':14}{'median ms':>10}{'spread':>8}{'of floor':>9}  best rival"


@dataclass
class Row:
    operation: str
    workload: str
    median_ms: float
    spread: float
    """The interquartile range over the median."""
    floor_ms: float | None = None
    rival: str | None = None
    rival_ms: float | None = None

    def __str__(self) -> str:
        share = f"{self.floor_ms / self.median_ms:.0%}" if self.floor_ms else ""
        text = f"{self.operation:24}{self.workload:14}{self.median_ms:10.4f}{self.spread:8.1%}"
        text += f"{share:>9}"
        if self.rival_ms:
            text += f"  {self.rival} {self.rival_ms:.4f} ({self.rival_ms / self.median_ms:.1f}x)"
        return text


class Bench:
    """GPU arrays are PyTorch's, and CPU arrays NumPy's."""

    def __init__(self, device: str, only: re.Pattern[str], cache: Path) -> None:
        self.cuda = device == "cuda"
        self.only = only
        self.cache = cache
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
            path = self.cache / f"{name}.npz"
            if not path.exists():
                try:
                    arrays = make()
                except FileNotFoundError as error:
                    print(f"{name}: skipped, since {error.filename} is missing", file=sys.stderr)
                    continue
                self.cache.mkdir(parents=True, exist_ok=True)
                np.savez(path, *arrays)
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
        check: Callable[[Any], bool],
        *,
        floor_bytes: float | None = None,
        rivals: Mapping[str, Call] | None = None,
        on_host: bool = False,
    ) -> Row:
        """Checks the answers of `call` and of each rival, then times them."""
        rivals = rivals or {}
        for name, candidate in {"Plait": call, **rivals}.items():
            if not check(candidate()):
                raise SystemExit(f"{operation} on {workload}: {name} gave a wrong answer")
        row = Row(operation, workload, *self.time(call, on_host))
        row.floor_ms = floor_bytes and 1e3 * floor_bytes / self.copy_rate
        if rivals:
            row.rival_ms, row.rival = min((self.time(f)[0], name) for name, f in rivals.items())
        return row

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
