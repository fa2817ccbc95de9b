"""The flags of `plait embed`."""

import argparse
import math
import re
from pathlib import Path

from plait._cli import channel_options, common
from plait._cli.channel_options import Words

OUTPUTS = ("output", "counts", "medians", "fcs", "plot", "html", "save_model")


def _grid(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,9}([xX][0-9]{1,9}){1,2}", text):
        raise argparse.ArgumentTypeError(f"must be 2-D or 3-D, as 16x16 or 8x8x8, got {text}")
    shape = tuple(map(int, text.lower().split("x")))
    if math.prod(shape) < len(shape) + 2:
        raise argparse.ArgumentTypeError(f"{text} is too few landmarks; {len(shape) + 2} is least")
    return shape


def _add_training(parser: argparse.ArgumentParser, files: argparse.Action) -> None:
    add = parser.add_argument_group("training").add_argument
    add("--grid", type=_grid, help="the map's shape, 2-D or 3-D; default: 16x16")
    add("--epochs", type=common.at_least(1), help="default: 10")
    add("--seed", type=int, help="of the starting landmarks, the samples and t-SNE; default: 0")
    add("--sample", type=common.at_least(1), metavar="N", help="use at most N events of each file")
    add("--standardize", action="store_true", help="bring each channel to mean 0 and deviation 1")
    add(
        "--weights", nargs="+", action=Words, files=files, parse=float, metavar="NAME=FACTOR",
        help="multiply a channel after that; default: 1",
    )  # fmt: skip
    add("--model", type=Path, help="use this saved map, and its channel settings")


def _add_map(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the map", "These also change a map of --model.").add_argument
    add("--clusters", type=common.at_least(1), metavar="N", help="group the landmarks into N")
    add("--layout", metavar="grid|tsne|FILE", help="where the landmarks lie; default: grid")
    add(
        "-k", type=common.at_least(1), help="landmarks that place an event; default: 1 + their root"
    )
    add("--smooth", type=float, help="higher spreads the events, and lower clumps them; default: 0")
    add("--adjust", type=float, help="higher discounts landmarks that lie far apart; default: 1")


def _add_outputs(parser: argparse.ArgumentParser, files: argparse.Action) -> None:
    add, table = parser.add_argument_group("outputs").add_argument, common.file_of(".csv")
    add("-o", "--output", type=common.file_of(".csv", ".h5ad"), help="the events: CSV or .h5ad")
    add("--distance", action="store_true", help="add the distance to the landmark to that CSV")
    add("--counts", type=table, metavar="CSV", help="the events of each file in each cluster")
    add("--medians", type=table, metavar="CSV", help="each cluster's median of each channel")
    add("--fcs", type=Path, metavar="FOLDER", help="each input as FCS, with the map's channels")
    add("--html", type=common.file_of(".html"), metavar="PAGE", help="a page to explore the map in")
    add("--plot", type=Path, metavar="PICTURE", help="draw the map")
    add(
        "--color", nargs="+", action=Words, files=files, default=[], metavar="NAME",
        help="a panel of the plot for each: cluster, file, density, or a channel, which is added "
        "to the other outputs too",
    )  # fmt: skip
    add("--save-model", type=common.file_of(".npz"), metavar="MODEL", help="save the map")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the command's options to `parser`."""
    files = parser.add_argument(
        "files", type=Path, nargs="+", action="extend", metavar="FILE", help="FCS, CSV or npy"
    )
    channel_options.add_arguments(parser, files)
    _add_training(parser, files)
    _add_map(parser)
    _add_outputs(parser, files)
    common.add_device_argument(parser)
