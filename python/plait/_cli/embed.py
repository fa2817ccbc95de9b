"""Lay out the events of cytometry files or other tables on one EmbedSOM map."""

import argparse
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

import plait
from plait._cli import common
from plait._cli.channels import add_channel_arguments
from plait._cli.embed_input import Sample, adopt_settings, read
from plait._cli.embed_model import Model
from plait._cli.embed_output import DensityPicture, PositionTable
from plait._cli.steps import Steps
from plait._embedsom import default_radii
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
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="FCS, CSV or npy")
    add_channel_arguments(parser, "all but Time")
    parser.add_argument("--grid", type=_grid, help="the map's shape, 2-D or 3-D; default: 16x16")
    parser.add_argument("--epochs", type=common.at_least(1), help="default: 10")
    parser.add_argument("--seed", type=int, help="picks the starting landmarks; default: 0")
    parser.add_argument("--model", type=Path, help="use this saved map, and its channel settings")
    parser.add_argument("--save-model", type=Path, metavar="MODEL", help="save the map")
    common.add_device_argument(parser)
    parser.add_argument(
        "-o", "--output", type=common.file_of(".csv"), required=True, help="the CSV to write"
    )
    parser.add_argument("--plot", type=Path, help="draw the events' density")
    parser.add_argument("--color", metavar="CHANNEL", help="add it to the CSV; colour the plot")


def train(samples: list[Sample], arguments: argparse.Namespace, device: str) -> Any:
    grid, epochs, seed = arguments.grid or (16, 16), arguments.epochs or 10, arguments.seed or 0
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
    picture: DensityPicture | None,
) -> int:
    """Returns how many events got no position."""
    landmarks, layout = (common.to_device(a, device) for a in (model.landmarks, model.layout))
    unplaced, done, total = 0, 0, sum(len(sample.points) for sample in samples)
    for sample in samples:
        for first in range(0, len(sample.points), _CHUNK):
            rows = slice(first, first + _CHUNK)
            points = common.to_device(sample.points[rows], device)
            positions = np.asarray(plait.embedsom(points, landmarks, layout))
            nearest = np.asarray(plait.knn(points, landmarks, 1).indices)
            colors = None if sample.colors is None else sample.colors[rows]
            table.write(
                sample.name, first, positions, nearest, *([] if colors is None else [colors])
            )
            if picture:
                picture.add(positions, colors)
            unplaced += int(np.isnan(positions[:, 0]).sum())
            done += len(positions)
            report(done, total)
    return unplaced


def run(arguments: argparse.Namespace) -> None:
    device = common.choose_device(arguments.device)
    picture = arguments.plot and common.Picture(arguments.plot)
    model = Model.load(arguments.model) if arguments.model else None
    if model:
        adopt_settings(arguments, model)
    step = Steps()
    paths = arguments.output, arguments.plot, arguments.save_model
    with common.outputs([*arguments.files, arguments.model], *paths) as (output, plot, saved):
        samples, channels = read(arguments, model, step)
        if model is None:
            with step("train"):
                landmarks, layout = train(samples, arguments, device)
            model = Model(landmarks, layout, channels, arguments.arcsinh, arguments.compensate)
        if saved:
            model.save(saved)

        events = sum(len(sample.points) for sample in samples)
        color = legend = arguments.color and printable(arguments.color)
        if color and arguments.arcsinh:
            legend = f"arcsinh({color} / {arguments.arcsinh:g})"
        density = DensityPicture(model.layout, events, legend) if picture else None
        with step("embed and write"):
            table = PositionTable(output, model.layout.shape[1], color)
            unplaced = embed(samples, model, device, table, density)
        if density:
            with step("plot"):
                source = samples[0].name if len(samples) == 1 else f"{len(samples)} files"
                density.draw(picture.figure, f"{source}: {events:,} events")
                picture.save(plot)

    print(f"events: {events}")
    print(f"non-finite: {unplaced}")
    print(f"channels: {printable(', '.join(channels))}")
    print(f"landmarks: {len(model.landmarks)}")
    step.report(device)
