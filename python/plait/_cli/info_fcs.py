"""What `plait info` prints for an FCS file."""

from pathlib import Path

import numpy as np

from plait._cli.steps import Steps
from plait.cytometry._channels import Channels, one_line
from plait.io._fcs_scale import scale_of
from plait.io._spillover import spillover_of
from plait.io._table import read_table


def _matrix(table: Channels) -> str:
    try:
        return f"yes, of {len(spillover_of(table.names, table.keywords).columns)} channels"
    except ValueError as error:
        return f"no ({one_line(str(error))})"


def _channel_rows(table: Channels) -> list[list[str]]:
    rows = [["name", "label", "kind", "scale", "range", "values"]]
    lows = np.fmin.reduce(table.values, axis=0, initial=np.nan)
    highs = np.fmax.reduce(table.values, axis=0, initial=np.nan)
    for column, (low, high) in enumerate(zip(lows, highs, strict=True)):
        cells = (
            table.names[column],
            table.labels[column],
            table.kinds[column].value,
            str(scale_of(table.keywords, column + 1)),
            table.keywords.get(f"p{column + 1}r", ""),
            "" if np.isnan(low) else f"{low:.7g} to {high:.7g}",
        )
        rows.append([one_line(cell) or "-" for cell in cells])
    return rows


def describe(path: Path, dataset: int | None) -> None:
    """Prints a data set's events, matrix and channels.

    Args:
        path: The FCS file.
        dataset: Which of its data sets, from 0, or None for the first.
    """
    with Steps()("read"):
        table = Channels(read_table(path, scale=True, dataset=dataset), str(path))
    transform, reason = table.usual_transform()
    print(f"events: {len(table.values)}")
    print(f"spillover matrix: {_matrix(table)}")
    print(f"default transform: {transform} ({reason})")
    print(f"channels: {len(table.names)}")
    rows = _channel_rows(table)
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    for row in rows:
        print(" ", "  ".join(map(str.ljust, row, widths)).rstrip())
