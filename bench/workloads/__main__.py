"""Generates the benchmarks' clouds and matrices ahead of time, each in a process of its own."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from bench.workloads import CACHE, cached
from bench.workloads.clouds import DETECTOR_WORKLOADS, WORKLOADS
from bench.workloads.matrices import DENSE, SPARSE


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.workloads", description=__doc__)
    parser.add_argument("--cache", type=Path, default=CACHE, help="where the inputs are kept")
    folder = parser.parse_args().cache
    makers: dict[str, Any] = {**WORKLOADS, **DETECTOR_WORKLOADS, **SPARSE, **DENSE}
    with ProcessPoolExecutor() as pool:
        files = {name: pool.submit(cached, folder, name, make) for name, make in makers.items()}
        for name, file in files.items():
            try:
                print(file.result())
            except FileNotFoundError as error:
                print(f"{name}: skipped, since {error.filename} is missing", file=sys.stderr)


if __name__ == "__main__":
    main()
