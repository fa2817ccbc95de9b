"""Lay out the events of cytometry files or other tables on one EmbedSOM map."""

import argparse
import math
import re
from pathlib import Path

import numpy as np

import plait
from plait._cli import common
from plait._cli.channels import title
from plait._cli.embed_input import Sample, expect_model_settings, read
from plait._cli.embed_model import Model
from plait._cli.embed_output import DensityPicture, PositionTable, draw_panels
from plait._cli.preparation import TableReader, add_table_arguments
from plait._cli.steps import Steps
from plait._embedsom import Som, default_radii
from plait._files import printable
from plait._progress import report

_CHUNK = 1 << 17  # events embedded and written at a time


def _grid(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,9}([xX][0-9]{1,9}){1,2}", text):
        raise argparse.ArgumentTypeError(f"must be 2-D or 3-D, as 16x16 or 8x8x8, got {text}")
    shape = tuple(map(int, text.lower().split("x")))
    if math.prod(shape) < len(shape) + 2:
        raise argparse.ArgumentTypeError(f"{text} is too few landmarks; {len(shape) + 2} is least")
    return shape


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the command's options to `parser`."""
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="FCS, CSV or npy")
    add_table_arguments(parser)
    parser.add_argument("--grid", type=_grid, help="the map's shape, 2-D or 3-D; default: 16x16")
    parser.add_argument("--epochs", type=common.at_least(1), help="default: 10")
    parser.add_argument("--seed", type=int, help="picks the starting landmarks; default: 0")
    parser.add_argument("--model", type=Path, help="use this saved map, and its channel settings")
    parser.add_argument(
        "--save-model", type=common.file_of(".npz"), metavar="MODEL", help="save the map"
    )
    common.add_device_argument(parser)
    parser.add_argument(
        "-o", "--output", type=common.file_of(".csv"), required=True, help="the CSV to write"
    )
    parser.add_argument("--plot", type=Path, help="draw the events' density")
    parser.add_argument(
        "--color",
        action="append",
        default=[],
        metavar="CHANNEL",
        help="add it to the CSV, and colour a panel of the plot by it; may be repeated",
    )


def train(samples: list[Sample], grid: tuple[int, ...], epochs: int, seed: int, device: str) -> Som:
    """Trains a map, an epoch at a time so that progress shows.

    Args:
        samples: The files, whose events are pooled.
        grid: The map's shape.
        epochs: The number of passes over the events.
        seed: Picks the starting landmarks.
        device: "cpu" or "cuda".

    Returns:
        The landmarks and their layout, in float64 if any file needs that.
    """
    points = np.concatenate([s.points for s in samples]) if len(samples) > 1 else samples[0].points
    if len(points) < math.prod(grid):
        raise ValueError(
            f"{len(points)} events are too few for {math.prod(grid)} landmarks; "
            "choose a smaller --grid"
        )
    gpu = "cuda" if device == "cuda" else None
    som = plait.train_som(points, grid, epochs=0, seed=seed)
    for epoch, radius in enumerate(default_radii(grid, epochs)):
        report(epoch, epochs)
        som = plait.train_som(points, grid, radii=[radius], init=som.landmarks, device=gpu)
    return som


def embed(
    samples: list[Sample],
    model: Model,
    device: str,
    table: PositionTable,
    pictures: list[DensityPicture],
) -> int:
    """Places every event on the map.

    Args:
        samples: The files.
        model: The map.
        device: "cpu" or "cuda".
        table: Gets a row for each event.
        pictures: Get the positions. There is one for each colour, or one for the density, or none.

    Returns:
        How many events got no position.
    """
    unplaced, done, total = 0, 0, sum(len(sample.points) for sample in samples)
    for sample in samples:
        dtype = np.result_type(sample.points, model.landmarks)
        landmarks, layout = (
            common.to_device(part.astype(dtype), device) for part in (model.landmarks, model.layout)
        )
        for first in range(0, len(sample.points), _CHUNK):
            rows = slice(first, first + _CHUNK)
            points = common.to_device(sample.points[rows].astype(dtype, copy=False), device)
            positions = np.asarray(plait.embedsom(points, landmarks, layout))
            nearest = np.asarray(plait.knn(points, landmarks, 1).indices)
            colors = [values[rows] for values in sample.colors]
            table.write(sample.name, first, positions, nearest, colors)
            for place, picture in enumerate(pictures):
                picture.add(positions, colors[place] if colors else None)
            unplaced += int(np.isnan(positions[:, 0]).sum())
            done += len(positions)
            report(done, total)
    return unplaced


def run(arguments: argparse.Namespace) -> None:
    """Runs the command with its parsed `arguments`."""
    device = common.choose_device(arguments.device)
    picture = arguments.plot and common.Picture(arguments.plot)
    model = Model.load(arguments.model) if arguments.model else None
    if model:
        expect_model_settings(arguments, model)
    reader = TableReader(arguments, arguments.files, model.preparation if model else None)
    step = Steps()
    targets = arguments.output, picture, arguments.save_model
    with common.outputs([*arguments.files, arguments.model], *targets) as (output, plot, saved):
        samples, channels, colors = read(reader, model, step)
        if model is None:
            grid = arguments.grid or (16, 16)
            with step("train"):
                som = train(samples, grid, arguments.epochs or 10, arguments.seed or 0, device)
            model = Model(som.landmarks, som.layout, grid, channels, reader.preparation)
        if saved:
            model.save(saved)

        events = sum(len(sample.points) for sample in samples)
        legends = [printable(color.transform.formula(color.word)) for color in colors] or [""]
        panels = [DensityPicture(model.layout, events, text) for text in legends if picture]
        with step("embed and write"):
            names = [printable(color.word) for color in colors]
            table = PositionTable(output, model.layout.shape[1], names)
            unplaced = embed(samples, model, device, table, panels)
        if picture:
            with step("plot"):
                source = samples[0].name if len(samples) == 1 else f"{len(samples)} files"
                draw_panels(picture.figure, panels, f"{source}: {events:,} events")
                picture.save(plot)

    print(f"events: {events}")
    print(f"non-finite: {unplaced}")
    print(f"channels: {', '.join(title(channel.name, channel.label) for channel in channels)}")
    reader.report()
    print(f"landmarks: {len(model.landmarks)}")
    step.report(device)
