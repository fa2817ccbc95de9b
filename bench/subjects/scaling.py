"""What ten times the input costs each operation, in time and in peak memory."""

import ctypes
import re
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Bench, Call, Row
from bench.workloads.operations import groups


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def peak_bytes(bench: Bench, call: Call) -> int:
    """Above what was in use before the call."""
    if bench.cuda:
        before = bench.torch.cuda.memory_allocated()
        bench.torch.cuda.reset_peak_memory_stats()
        call()
        return int(bench.torch.cuda.max_memory_allocated() - before)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    call()
    return resident("VmHWM") - before


def grown(bench: Bench, name: str, *calls: Call) -> Iterator[Row]:
    rows = [
        Row(name, size, *bench.time(call, seconds=0.02))
        for size, call in zip(("1M rows", "10M rows"), calls, strict=True)
    ]
    yield from rows
    less, more = (peak_bytes(bench, call) for call in calls)
    time = rows[1].median_ms / rows[0].median_ms
    print(f"  {time:.1f} times the time, {more / max(less, 1):.1f} times the memory")


def run(bench: Bench) -> Iterator[Row]:
    count = 1_000_000
    for make in groups(bench.array, "cuda" if bench.cuda else "cpu"):
        if names := list(filter(bench.only.search, make(16, 0))):
            small, large = make(count, 0), make(10 * count, 0)
            for name in names:
                yield from grown(bench, name, small[name], large[name])
            del small, large
