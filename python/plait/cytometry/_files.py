"""The files of an experiment, which are read one at a time."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from plait._files import kind_of, naming
from plait.cytometry._channels import Channels
from plait.cytometry._options import Options
from plait.io._points import POINT_TABLE_SUFFIXES
from plait.io._table import STATE, Table, checked_table, is_fcs_file, read_table

Source = Path | Table


def _has_data_sets(path: Path) -> bool:
    return is_fcs_file(path) or kind_of(path) == ".xlsx"


def _has_lines(path: Path) -> bool:
    return not is_fcs_file(path) and kind_of(path) in {*POINT_TABLE_SUFFIXES} - {".parquet"}


def _copy_of(table: Table, name: str, scale: bool) -> Channels:
    table = checked_table(name, table)
    if STATE in table.metadata and not scale:
        raise ValueError(f"the model takes stored values; read {name} without scale")
    values = table.values.astype(np.float32 if table.values.dtype == np.float32 else np.float64)
    return Channels(table._replace(values=values), name, scale)


class Files:
    """Reads tables, and keeps the latest, so that a lone file is read only once.

    Args:
        sources: All the files or tables that will be read.
        options: How they are read.
    """

    def __init__(self, sources: Sequence[Source], options: Options) -> None:
        self.sources, self.options = list(sources), options
        self._latest: tuple[tuple[int, ...], Channels] | None = None

    def _given(
        self, path: Path, options: dict[str, Any], takes: Callable[[Path], bool]
    ) -> dict[str, Any]:
        """The options, for a file that takes them. If none does, each gets them, and refuses."""
        paths = (source for source in self.sources if isinstance(source, Path))
        return options if options and (takes(path) or not any(map(takes, paths))) else {}

    def reading_options(self, path: Path) -> dict[str, Any]:
        """Returns those of dataset, header, separator and decimal that are meant for `path`."""
        dataset = {} if self.options.dataset is None else {"dataset": self.options.dataset}
        text = self._given(path, self.options.text, _has_lines)
        return text | self._given(path, dataset, _has_data_sets)

    def read(self, place: int, scale: bool = True) -> Channels:
        """Returns the table at `place`, with `scale` values or else with stored ones."""
        source = self.sources[place]
        if not isinstance(source, Path):
            return _copy_of(source, f"table {place}", scale)
        status = source.stat()
        key = place, scale, status.st_ino, status.st_size, status.st_mtime_ns
        if self._latest is None or self._latest[0] != key:
            self._latest = None  # so that two are never held
            table = read_table(source, **self.reading_options(source))
            with naming("read_table", source):
                self._latest = key, Channels(table, str(source), scale)
        return self._latest[1]
