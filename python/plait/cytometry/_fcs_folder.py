"""A folder with an FCS file for each input: all of its channels, and then its place on the map."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from plait._files import kind_of, without_compression
from plait._outputs import Output
from plait.cytometry._experiment import Placed
from plait.cytometry._files import Source
from plait.cytometry._preparation import distinct
from plait.io._fcs_text import DataSet
from plait.io._fcs_write import WRITER, write_data_set
from plait.io._table import TABLE_SUFFIXES


def _name_for(source: Source, place: int) -> str:
    if not isinstance(source, Path):
        return f"table {place}.fcs"
    if source.suffix.lower() == ".fcs":
        return source.name
    bare = without_compression(source)
    return f"{bare.stem if kind_of(source) in TABLE_SUFFIXES else bare.name}.fcs"


def _is_earlier_export(path: Path) -> bool:
    with path.open("rb") as file, suppress(ValueError):
        keywords = DataSet(file, 0).keywords
        return WRITER in keywords and "EmbedSOM1" in keywords.values()
    return False


class FcsFolder:
    """Names the files, and refuses a folder in which they would replace measurements.

    Args:
        folder: It need not exist, but its parent must.
        sources: The experiment's files.

    Attributes:
        outputs: The file to write for each.
    """

    def __init__(self, folder: Path, sources: list[Source]) -> None:
        self._folder = folder
        if folder.exists() and not folder.is_dir():
            raise ValueError(f"--fcs needs a folder, but {folder} is a file")
        for path in (source for source in sources if isinstance(source, Path)):
            if folder.exists() and any(map(folder.samefile, (path.parent, path.resolve().parent))):
                raise ValueError(
                    f"--fcs: the folder {folder} holds the input {path.name}; choose another"
                )
        self.outputs = [Output(folder / _name_for(s, n), ".fcs") for n, s in enumerate(sources)]
        first: dict[str, int] = {}
        for place, output in enumerate(self.outputs):
            if (other := first.setdefault(output.path.name.casefold(), place)) != place:
                raise ValueError(
                    f"--fcs: {sources[other]} and {sources[place]} would both become {output}; "
                    "rename one, or export them apart with --model"
                )
            if output.path.is_file() and not _is_earlier_export(output.path):
                raise ValueError(
                    f"cannot write {output}: it exists and is no earlier export; choose another "
                    "folder, or delete it first"
                )

    @contextmanager
    def present(self) -> Iterator[None]:
        """Makes the folder for the block, and takes a new one away again if it stays empty."""
        is_new = not self._folder.exists()
        try:
            self._folder.mkdir(exist_ok=True)
            yield
        finally:
            if is_new:
                with suppress(OSError):
                    self._folder.rmdir()


def write_placed(file: BinaryIO, placed: Placed) -> None:
    """Writes to the open `file` the channels of `placed`, and then those that the map gave it."""
    table, events = placed.table, placed.events
    added = {f"EmbedSOM{axis}": places for axis, places in enumerate(events.positions.T, 1)}
    added["landmark"] = events.landmark
    if events.cluster is not None:
        added["cluster"] = events.cluster
    names = distinct(list(added), table.names)
    try:
        write_data_set(
            file, table.table, dict(zip(names, added.values(), strict=True)), table.spillover
        )
    except ValueError as error:
        raise ValueError(f"--fcs: {table.path}: {error}") from None
