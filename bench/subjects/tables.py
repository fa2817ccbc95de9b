"""Clean CSV files of 1M and 10M rows, read beside pandas.read_csv."""

import csv
import io
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.harness import Bench, Row
from plait._extras import require
from plait.io import Table, read_table

DISTINCT_ROWS = 100_000
NAMES = ["x", "y", "z", "intensity"]


def rows_text(values: Any, labelled: bool) -> str:
    """Plain numbers, or rows as R on Windows writes them: after a quoted label, with CR LF."""
    text = io.StringIO()
    ending = "\r\n" if labelled else "\n"
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator=ending)
    for number, row in enumerate(values.tolist()):
        writer.writerow([f"site {number % 50}", *row] if labelled else row)
    return text.getvalue()


def holds(values: Any, repeats: int, table: Any) -> bool:
    """Whether a Table or a DataFrame has `values`, that many times over."""
    found = table.values if isinstance(table, Table) else table[NAMES].to_numpy()
    return np.array_equal(found, np.tile(values, (repeats, 1)))


def run(bench: Bench) -> Iterator[Row]:
    pandas = require("pandas", "tables")
    values = np.random.default_rng(0).uniform(-500, 500, (DISTINCT_ROWS, len(NAMES))).round(4)
    for name, repeats in {"1M rows": 10, "10M rows": 100}.items():
        for labelled in (False, True) if bench.only.search(name) else ():
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "table.csv")
                header = ",".join(["site", *NAMES] if labelled else NAMES) + "\n"
                path.write_bytes((header + rows_text(values, labelled) * repeats).encode())
                yield bench.row(
                    "CSV with quoted labels" if labelled else "CSV of numbers",
                    name,
                    partial(read_table, path),
                    partial(holds, values, repeats),
                    rivals={"pandas.read_csv": partial(pandas.read_csv, path)},
                    on_host=True,
                )
