"""Checks and times one subject, beside its rivals and the hardware's floor."""

import argparse
import dataclasses
import importlib
import json
import re
from pathlib import Path

from bench.harness import HEADING, Bench
from bench.recorded import recorded_for
from bench.workloads import CACHE

SUBJECTS = sorted(path.stem for path in (Path(__file__).parent / "subjects").glob("[a-z]*.py"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("subject", choices=SUBJECTS)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    parser.add_argument("--only", type=re.compile, default="", help="a pattern for workload names")
    parser.add_argument(
        "--no-rivals",
        type=re.compile,
        nargs="?",
        const="",
        metavar="PATTERN",
        help="time no rival, or none whose name matches the pattern",
    )
    parser.add_argument("--cache", type=Path, default=CACHE, help="where generated inputs are kept")
    arguments = parser.parse_args()

    bench = Bench(arguments.device, arguments.only, arguments.cache, arguments.no_rivals)
    print(f"{bench.hardware}; a copy moves {bench.copy_rate / 1e9:.0f} GB/s\n{HEADING}")
    report = {"version": 2, "hardware": bench.hardware, "copy_rate": bench.copy_rate}
    rows = []
    for row in importlib.import_module(f"bench.subjects.{arguments.subject}").run(bench):
        row.recorded = recorded_for(row.operation, row.workload, bench.hardware)
        print(row, flush=True)
        rows.append(dataclasses.asdict(row))
        if arguments.json:  # after every row, so that a run that is stopped keeps what it has
            arguments.json.write_text(json.dumps({**report, "rows": rows}))
    if wrong := sum(not row["correct"] for row in rows):
        raise SystemExit(f"Plait gave a wrong answer in {wrong} of {len(rows)} rows")


main()
