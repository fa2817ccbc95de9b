"""The CSV files: a row for each event, for each file and cluster, or for each cluster."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from plait._files import printable
from plait._outputs import csv_cell
from plait.cytometry._experiment import Placed

_CHUNK = 1 << 16  # events formatted at a time


def _header(own: list[str], channels: Sequence[str]) -> bytes:
    names = [*own, *(f"{name} (channel)" if name in own else name for name in channels)]
    return printable(",".join(map(csv_cell, names)) + "\n").encode()


class EventTable:
    """The CSV that has a row for each event.

    Args:
        file: The open file.
        names: Those of the experiment's files.
        distance: Whether a row gives the distance to its landmark.
    """

    def __init__(self, file: BinaryIO, names: list[str], distance: bool) -> None:
        self._file, self._names, self._distance = file, names, distance

    def add(self, placed: Placed) -> None:
        """Writes the rows of the file `placed`. Its channels get the digits that their type has."""
        events = placed.events
        columns: dict[str, tuple[str, NDArray[Any]]] = {
            "event": ("%d", np.arange(len(events.values))),
            **{axis: ("%.7g", x) for axis, x in zip("xyz", events.positions.T, strict=False)},
            "landmark": ("%d", events.landmark),
        }
        if events.cluster is not None:
            columns["cluster"] = "%d", events.cluster
        if self._distance:
            columns["distance"] = "%.7g", events.distance
        if placed.place == 0:
            self._file.write(_header(["file", *columns], [c.word for c in placed.colors]))
        colors = [("%.9g" if v.dtype == np.float32 else "%r", v) for v in placed.colors.values()]
        formats, arrays = zip(*columns.values(), *colors, strict=True)
        line = ",".join([csv_cell(self._names[placed.place]).replace("%", "%%"), *formats]) + "\n"
        for first in range(0, len(events.values), _CHUNK):
            rows = np.column_stack([array[first : first + _CHUNK] for array in arrays])
            self._file.write((line * len(rows) % tuple(rows.ravel().tolist())).encode())


def write_counts(
    file: BinaryIO, names: list[str], counts: NDArray[np.int64], totals: NDArray[np.int64]
) -> None:
    """Writes a row for each file and cluster, and one for cluster -1 where a file has such events.

    Args:
        file: The open file.
        names: Those of the experiment's files.
        counts: The events of each file in each cluster, [files, clusters].
        totals: All the events of each file.
    """
    file.write(b"file,cluster,events,percent\n")
    for name, row, total in zip(names, counts.tolist(), totals.tolist(), strict=True):
        unplaced = [(-1, total - sum(row))] if total > sum(row) else []
        for cluster, count in [*enumerate(row), *unplaced]:
            percent = f"{100 * count / total:.7g}" if total else "nan"
            file.write(f"{csv_cell(name)},{cluster},{count},{percent}\n".encode())


def write_medians(
    file: BinaryIO, channels: list[str], medians: NDArray[Any], sizes: NDArray[np.int64]
) -> None:
    """Writes a row for each cluster.

    Args:
        file: The open file.
        channels: The names of the C channels.
        medians: [clusters, C].
        sizes: The events of each cluster.
    """
    file.write(_header(["cluster", "events"], channels))
    for cluster, (size, row) in enumerate(zip(sizes, medians, strict=True)):
        file.write((",".join(map(str, [cluster, size, *row])) + "\n").encode())
