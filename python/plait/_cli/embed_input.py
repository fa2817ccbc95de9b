"""What `plait embed` reads: each file's events, in the channels that they or a model share."""

import argparse
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from plait._cli.channels import Channels
from plait._cli.embed_model import Channel, Model
from plait._cli.preparation import TableReader
from plait._cli.steps import Steps
from plait._cli.transforms import Transform
from plait._files import printable
from plait.io._fcs_channels import Kind


@dataclass
class Sample:
    """One file's events.

    Attributes:
        name: What the output calls the file.
        points: The map's channels, [N, D].
        colors: The values, [N], of each channel of --color.
    """

    name: str
    points: NDArray[Any]
    colors: list[NDArray[Any]]


def expect_model_settings(arguments: argparse.Namespace, model: Model) -> None:
    """Refuses any of the `arguments` that asks for other settings than `model` brings."""
    for option in ("epochs", "seed"):
        if getattr(arguments, option) is not None:
            raise ValueError(f"--{option} is for training, but --model gives a trained map")
    if arguments.grid not in (None, model.grid):
        raise ValueError(f"--grid differs from the model's, {'x'.join(map(str, model.grid))}")
    steps = model.preparation
    if arguments.arcsinh not in (None, steps.transform):
        trained = f"with {steps.transform.cofactor:g}" if steps.transform.cofactor else "without it"
        raise ValueError(f"--arcsinh differs from the model, which was trained {trained}")
    if arguments.compensate not in (None, steps.compensate):
        option, trained = ("--no-", "with") if steps.compensate else ("--", "without")
        raise ValueError(
            f"{option}compensate differs from the model, which was trained {trained} compensation"
        )


def _expect_model_channels(table: Channels, reader: TableReader, words: list[str]) -> None:
    other = f"the model was trained on other channels ({', '.join(words)})"
    try:
        trained = set(table.columns(words))
    except ValueError as error:
        raise ValueError(f"{other}: {error}") from None
    asked = reader.arguments.channels
    if trained & reader.excluded(table):
        raise ValueError(f"{other} than --exclude leaves")
    if asked and trained != set(table.columns(reader.choose(table))):
        raise ValueError(f"{other} than --channels names")
    if not asked and table.unnamed and len(trained | reader.excluded(table)) != len(table.names):
        raise ValueError(f"{other}: {table.path} has {len(table.names)} columns without names")


def _expect_no_more_channels(table: Channels, reader: TableReader, words: list[str]) -> None:
    """Refuses a file whose default channels are more than those of the first."""
    shared = {table.names[column] for column in table.columns(words)}
    for extra in (name for name in reader.choose(table) if name not in shared):
        raise ValueError(
            f"{reader.arguments.files[0]} has no channel {extra!r}, which {table.path} has; "
            "choose the ones they share with --channels or --exclude"
        )


def _describe(table: Channels, word: str, column: int, transform: Transform) -> Channel:
    return Channel(word, table.names[column], table.labels[column], transform)


def _color(table: Channels, word: str, mapped: dict[int, Channel], usual: Transform) -> Channel:
    """A channel of --color. It has its transform in the map, or none if it describes no cell."""
    (column,) = table.columns([word])
    if column in mapped:
        usual = mapped[column].transform
    elif table.kinds[column] in (Kind.CLOCK, Kind.BOOKKEEPING):
        usual = Transform()
    return _describe(table, word, column, usual)


def read(
    reader: TableReader, model: Model | None, step: Steps
) -> tuple[list[Sample], list[Channel], list[Channel]]:
    """Reads the command's files.

    Args:
        reader: What reads and compares them. It holds the command's options.
        model: The map that they go on, or None if one is still to be trained.
        step: Times the work.

    Returns:
        A sample for each file, the channels that they share, and those of --color.
    """
    arguments = reader.arguments
    paths = arguments.files
    names_differ = len({path.name for path in paths}) == len(paths)
    channels = model.channels if model else []
    words = [channel.word for channel in channels]
    reader.expect_labels(words, [channel.label for channel in channels], "the model")
    samples: list[Sample] = []
    colors: list[Channel] = []
    for number, path in enumerate(paths, 1):
        with step("read", f"file {number} of {len(paths)}"):
            table = reader.read(path)
            usual = reader.preparation.transform
            if model:
                _expect_model_channels(table, reader, words)
            elif not samples:
                words = reader.choose(table)
                places = zip(words, table.columns(words), strict=True)
                channels = [_describe(table, word, column, usual) for word, column in places]
            elif not arguments.channels:
                _expect_no_more_channels(table, reader, words)
            columns = reader.columns(table, words)
            if not model:  # a later file may label a channel that the first did not
                channels = [
                    channel._replace(label=channel.label or table.labels[column])
                    for channel, column in zip(channels, columns, strict=True)
                ]
            if not samples:
                mapped = dict(zip(columns, channels, strict=True))
                colors = [_color(table, w, mapped, usual) for w in dict.fromkeys(arguments.color)]
            samples.append(
                Sample(
                    printable(path.name if names_differ else str(path)),
                    table.take(columns, [channel.transform for channel in channels]),
                    [
                        table.take(reader.columns(table, [c.word]), [c.transform])[:, 0]
                        for c in colors
                    ],
                )
            )
    reader.finish()
    return samples, channels, colors
