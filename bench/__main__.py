"""Checks and times one subject, beside its rivals and the hardware's floor."""

import argparse
import dataclasses
import importlib
import json
import re
from pathlib import Path

from bench.harness import HEADING, Bench
from bench.recorded import with_recorded

SUBJECTS = sorted(path.stem for path in (Path(__file__).parent / "subjects").glob("[a-z]*.py"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("subject", choices=SUBJECTS)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    parser.add_argument("--only", type=re.compile, default="", help="a pattern for workload names")
    parser.add_argument(
        "--cache", type=Path, default="build/workloads", help="where generated inputs are kept"
    )
    arguments = parser.parse_args()

    bench = Bench(arguments.device, arguments.only, arguments.cache)
    print(f"{bench.hardware}; a copy moves {bench.copy_rate / 1e9:.0f} GB/s\n{HEADING}")
    rows = []
    for row in importlib.import_module(f"bench.subjects.{arguments.subject}").run(bench):
        print(with_recorded(row, bench.hardware), flush=True)
        rows.append(dataclasses.asdict(row))
    if arguments.json:
        report = {"version": 1, "hardware": bench.hardware, "copy_rate": bench.copy_rate}
        arguments.json.write_text(json.dumps({**report, "rows": rows}, indent=1))


main()
