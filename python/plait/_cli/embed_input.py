"""What `plait embed` reads: each file's events, in the channels that they or a model share."""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._cli.channels import Channels
from plait._cli.embed_model import Model
from plait._cli.steps import Steps
from plait._files import printable


@dataclass
class Sample:
    name: str
    points: NDArray[np.float32]
    colors: NDArray[Any] | None


def adopt_settings(arguments: argparse.Namespace, model: Model) -> None:
    for option in ("epochs", "seed"):
        if getattr(arguments, option) is not None:
            raise ValueError(f"--{option} is for training, but --model gives a trained map")
    shape = tuple(int(last) + 1 for last in model.layout.max(axis=0))
    if arguments.grid not in (None, shape):
        raise ValueError(f"--grid differs from the model's, {'x'.join(map(str, shape))}")
    if arguments.arcsinh not in (None, model.arcsinh):
        trained = f"with {model.arcsinh:g}" if model.arcsinh else "without it"
        raise ValueError(f"--arcsinh differs from the model, which was trained {trained}")
    if arguments.compensate and not model.compensate:
        raise ValueError("--compensate differs from the model, which was trained without it")
    arguments.arcsinh, arguments.compensate = model.arcsinh, model.compensate


def usual_channels(table: Channels) -> list[str]:
    return [name for name in table.measured() if name.lower() != "time"] or table.names


def expect_model_channels(table: Channels, asked: list[str] | None, model: Model) -> None:
    other = f"the model was trained on other channels ({', '.join(model.channels)})"
    try:
        trained = set(table.columns(model.channels))
    except ValueError as error:
        raise ValueError(f"{other}: {error}") from None
    if asked and trained != set(table.columns(table.split(asked))):
        raise ValueError(f"{other} than --channels names")
    if not asked and table.unnamed and len(trained) != len(table.names):
        raise ValueError(f"{other}: {table.path} has {len(table.names)} columns without names")


def read(
    arguments: argparse.Namespace, model: Model | None, step: Steps
) -> tuple[list[Sample], list[str]]:
    """The files, and the channels that they share."""
    paths = arguments.files
    names_differ = len({path.name for path in paths}) == len(paths)
    channels = model.channels if model else []
    samples = []
    for number, path in enumerate(paths, 1):
        with step("read", f"file {number} of {len(paths)}"):
            table = Channels(path, arguments.compensate)
            if model:
                expect_model_channels(table, arguments.channels, model)
            elif arguments.channels:
                channels = channels or table.split(arguments.channels)
            else:
                channels = channels or usual_channels(table)
                shared = {table.names[column] for column in table.columns(channels)}
                for extra in (name for name in usual_channels(table) if name not in shared):
                    raise ValueError(
                        f"{paths[0]} has no channel {extra!r}, which {path} has; "
                        "choose the ones they share with --channels"
                    )
            with np.errstate(over="ignore"):
                points = table.take(channels, arguments.arcsinh).astype(np.float32, copy=False)
            color = arguments.color
            colors = table.take([color], arguments.arcsinh)[:, 0] if color else None
            samples.append(
                Sample(printable(path.name if names_differ else str(path)), points, colors)
            )
    return samples, channels
