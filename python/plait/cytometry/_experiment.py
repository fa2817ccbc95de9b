"""The files that share a map, and the events that it is trained on."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._arguments import checked, integer
from plait._files import AnyPath, printable
from plait._progress import part
from plait.cytometry._channels import Channels
from plait.cytometry._files import Files, Source
from plait.cytometry._matching import ModelReader
from plait.cytometry._model import Embedding, Model
from plait.cytometry._options import Options
from plait.cytometry._preparation import Channel, Preparation, distinct
from plait.cytometry._reader import TableReader
from plait.cytometry._transforms import Transform
from plait.io._spillover_file import SpilloverMatrix
from plait.io._table import Table


class Events(NamedTuple):
    """The pooled events of an experiment, ready for `train`.

    Attributes:
        values: The compensated and transformed channels, [N, D], file after file.
        channels: What each of the D columns is.
        preparation: The steps that gave them.
    """

    values: NDArray[Any]
    channels: tuple[Channel, ...]
    preparation: Preparation


class Placed(NamedTuple):
    """One file on a map, as the writers get it.

    Attributes:
        place: The file's number in its experiment.
        table: All of its channels, uncompensated.
        events: Its events on the map.
        colors: The values, [N], of each channel that was asked for.
        further: Those of `colors` that the map does not use.
    """

    place: int
    table: Channels
    events: Embedding
    colors: dict[Channel, NDArray[Any]]
    further: dict[Channel, NDArray[Any]]


def random_for(seed: int, *purpose: int) -> np.random.Generator:
    """Returns a generator for any integer `seed`, with another stream for each `purpose`."""
    return np.random.default_rng([checked("seed", integer, seed) % 2**64, *purpose])


def _pooled(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """Concatenates `parts`, and frees each once it is copied."""
    if len(parts) == 1:
        return parts.pop()
    end = sum(map(len, parts))
    values = np.empty((end, parts[0].shape[1]), np.result_type(*{p.dtype for p in parts}))
    while parts:
        end -= len(parts[-1])
        values[end : end + len(parts[-1])] = parts[-1]
        del parts[-1]
    return values


def _names_of(sources: list[Source]) -> list[str]:
    paths = [source for source in sources if isinstance(source, Path)]
    short = len({path.name for path in paths}) == len(set(paths))
    return distinct(
        [
            printable(s.name if short else str(s)) if isinstance(s, Path) else f"table {place}"
            for place, s in enumerate(sources)
        ]
    )


class Experiment:
    """Files that share a map, and how their channels are chosen and prepared.

    Files are read when they are needed, one at a time. The defaults are those of `plait embed`, and
    messages spell an argument as that command does, as in --ignore-labels.

    Args:
        files: The paths of FCS files or other tables, or what `plait.io.read_table` gave for them.
        channels: The names or labels of the channels to use. By default they are the markers.
        exclude: Channels to leave out.
        transform: That of every channel, such as "arcsinh 150", "logicle" or "none". By default it
            is the usual one for the kind of file.
        transforms: Other transforms for some channels, by name or label.
        compensate: Whether to apply each file's spillover matrix. By default, if it has one.
        spillover: A matrix, or its file, to apply in place of the files' own.
        ignore_labels: Whether a channel may have different labels in different files.
        dataset: Which data set of an FCS file, or sheet of a workbook, to read.
        header, separator, decimal: The layout of text tables, as for `plait.io.read_table`.

    Attributes:
        files: The paths or tables.
        names: What outputs call them: by name, or by path if two have the same name.
        choices: For each step, what was chosen and why. It is empty until files have been read.
    """

    def __init__(
        self,
        files: AnyPath | Table | Sequence[AnyPath | Table],
        *,
        channels: Sequence[str] | None = None,
        exclude: Sequence[str] = (),
        transform: str | Transform | None = None,
        transforms: Mapping[str, str | Transform] | None = None,
        compensate: bool | None = None,
        spillover: AnyPath | SpilloverMatrix | None = None,
        ignore_labels: bool = False,
        dataset: int | None = None,
        header: int | None = None,
        separator: str | None = None,
        decimal: str | None = None,
    ) -> None:
        listed = [files] if isinstance(files, str | os.PathLike | Table) else list(files)
        self.files: list[Source] = [f if isinstance(f, Table) else Path(f) for f in listed]
        if not self.files:
            raise ValueError("an experiment needs at least one file")
        for path in (source for source in self.files if isinstance(source, Path)):
            path.stat()  # so that a missing file shows before the others are read
        options = Options.of(
            channels=channels, exclude=exclude, transform=transform, transforms=transforms,
            compensate=compensate, spillover=spillover, ignore_labels=ignore_labels,
            dataset=dataset, header=header, separator=separator, decimal=decimal,
        )  # fmt: skip
        self.names = _names_of(self.files)
        self.choices: dict[str, str] = {}
        self._files = Files(self.files, options)

    def _expect_channels(self, names: Sequence[str]) -> None:
        """Refuses any of the `names` or labels that the first file lacks, and lists near ones."""
        for word in names:
            table = self._files.read(0)
            table.columns(table.split([word]))

    def read(self, *, sample: int | None = None, seed: int = 0) -> Events:
        """Reads, compensates and transforms the chosen channels of all files.

        Args:
            sample: The most events to keep of each file, drawn without replacement.
            seed: Picks those events.

        Returns:
            The events of all files, and what was done to them.
        """
        if sample is not None and checked("sample", integer, sample) < 1:
            raise ValueError(f"sample must be at least 1, got {sample}")
        reader = TableReader(self._files)
        parts: list[NDArray[Any]] = []
        channels: list[Channel] = []
        for place in range(len(self.files)):
            with part(place, len(self.files)):
                table = reader.read(place)
                if place == 0:
                    channels = reader.describe(table, reader.choose(table))
                    mapped = table.columns([channel.word for channel in channels])
                    asked = reader.options.transforms.items()
                    others = tuple((w, t) for w, t in asked if table.find(w)[0] not in mapped)
                columns = reader.columns(table, [channel.word for channel in channels])
                if reader.options.channels is None:
                    self._expect_no_more(table, reader.choose(table), columns)
                channels = [  # a later file may label a channel that the first did not
                    channel._replace(label=channel.label or table.labels[column])
                    for channel, column in zip(channels, columns, strict=True)
                ]
                rows, count = None, len(table.values)
                if sample is not None and sample < count:
                    rows = np.sort(random_for(seed, 0, place).choice(count, sample, replace=False))
                parts.append(table.take(columns, [c.transform for c in channels], rows))
                del table
        reader.finish()
        self.choices = reader.choices(channels)
        return Events(_pooled(parts), tuple(channels), reader.preparation._replace(others=others))

    def _expect_no_more(self, table: Channels, usual: list[str], columns: list[int]) -> None:
        """Refuses a file whose default channels are more than those of the first."""
        shared = {table.names[column] for column in columns}
        for extra in (name for name in usual if name not in shared):
            raise ValueError(
                f"{self.names[0]} has no channel {extra!r}, which {table.path} has; "
                "choose the ones they share with --channels or --exclude"
            )

    def apply(self, model: Model, *, device: Any = None) -> Iterator[Embedding]:
        """Places every event on a map, a file at a time.

        Args:
            model: The map. It brings its channels and their preparation. The experiment's own
                choices must agree with those, but its `spillover` replaces the model's.
            device: A GPU, such as "cuda", that does the work.

        Yields:
            The events of each file in turn.
        """
        for placed in self._place(model, [], device):
            yield placed.events

    def _place(self, model: Model, colors: list[str], device: Any) -> Iterator[Placed]:
        """As `apply`, with each file's table and its channels that `colors` names."""
        reader = ModelReader(self._files, model.channels, model.preparation)
        transforms = [channel.transform for channel in model.channels]
        shown: list[Channel] = []
        further: dict[int, Channel] = {}
        for place in range(len(self.files)):
            with part(place, len(self.files)):
                table = reader.read(place)
                mapped = reader.mapped(table)
                for word in colors if place == 0 else []:
                    (own,), column = (
                        reader.describe(table, [word], mapped=False),
                        table.find(word)[0],
                    )
                    shown.append(mapped.get(column, own)._replace(word=word))
                    further |= {} if column in mapped else {column: own}
                values = {
                    c: table.take(reader.columns(table, [c.word]), [c.transform])[:, 0]
                    for c in shown
                }
                events = model.place(table.take(list(mapped), transforms), device=device)
            yield Placed(place, table, events, values, {c: values[c] for c in further.values()})
            del table, events, values
        reader.finish()
        self.choices = self.choices or reader.choices(model.channels)
