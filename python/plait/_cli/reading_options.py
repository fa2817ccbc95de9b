"""The flags that settle how a table is read, for every command that reads one."""

import argparse
from typing import Any

from plait._cli import common

_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "bar": "|"}


def _header(text: str) -> int | bool:
    if text.lower() == "none":
        return False
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a line's number from 1, or none, got {text}")
    return int(text)


def add_dataset_argument(parser: argparse.ArgumentParser) -> None:
    """Adds --dataset to `parser`."""
    parser.add_argument(
        "--dataset",
        type=common.at_least(0),
        help="which sheet of a workbook, or data set of an FCS file; default: 0",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds --dataset, --header, --separator and --decimal to `parser`."""
    add_dataset_argument(parser)
    group = parser.add_argument_group("text tables", "By default the file itself settles these.")
    group.add_argument(
        "--header", type=_header, metavar="LINE", help="the line of names, from 1, or none"
    )
    group.add_argument(
        "--separator",
        type=lambda text: _SEPARATORS.get(text.lower(), text),
        metavar="MARK",
        help="between values: a character, or comma, semicolon, tab, space or bar",
    )
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="a point or a comma")


def chosen(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the flags that `arguments` gives, as keywords of `read_table` and `read_points`."""
    names = "dataset", "header", "separator", "decimal"
    given = {name: getattr(arguments, name) for name in names}
    return {name: value for name, value in given.items() if value is not None}
