"""The flags that say how a point file is read, for every command that reads one."""

import argparse
from pathlib import Path

from plait._cli import reading_options
from plait.io import PointCloud, read_points


def _axes(text: str) -> list[str | int]:
    words = [word.strip() for word in text.split(",")]
    if len(words) != 3:
        raise argparse.ArgumentTypeError(f"must be three columns, such as 1,2,3, got {text}")
    return [int(word) if word.isdecimal() else word for word in words]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds --columns and --axes to `parser`. The command adds those of `reading_options`."""
    parser.add_argument("--columns", type=int, help="of a .bin; default: what its values show")
    parser.add_argument(
        "--axes", type=_axes, metavar="X,Y,Z", help="the columns, by name or by number from 0"
    )


def read(path: Path, arguments: argparse.Namespace, fields: bool) -> PointCloud:
    """Reads the scan at `path` as `arguments` say, with its `fields` or only its coordinates."""
    options = reading_options.chosen(arguments)
    return read_points(
        path, columns=arguments.columns, axes=arguments.axes, fields=fields, **options
    )
