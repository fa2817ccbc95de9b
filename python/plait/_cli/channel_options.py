"""The flags by which `plait embed` and `plait knn` choose and prepare a table's channels."""

import argparse
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from plait._cli import reading_options
from plait.cytometry import Transform

T = TypeVar("T")


class Words(argparse.Action):
    """Collects an option's words. From the first that names a file on, they are the command's
    files, so that `--arcsinh 150 a.fcs` means what it says.

    Args:
        files: The command's argument for its files.
        parse: Checks the setting in a word of the form [NAME=]SETTING.
    """

    def __init__(
        self, *arguments: Any, files: Any, parse: Callable[[str], object] = str, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self._files, self._parse = files, parse

    def __call__(self, parser: Any, namespace: Any, words: Any, option: Any = None) -> None:
        places = range(self.nargs == "+", len(words))
        end = next((n for n in places if os.path.isfile(words[n])), len(words))  # noqa: PTH113
        for word in words[:end]:
            try:
                self._parse(word.rpartition("=")[2])
            except ValueError as error:
                parser.error(f"{option} {word}: {error}")
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or []), *words[:end]])
        if paths := [Path(word) for word in words[end:]]:
            if not self._files.nargs and (paths[1:] or getattr(namespace, self._files.dest)):
                parser.error(f"unrecognized arguments: {paths[-1]}")
            self._files.required = False
            self._files(parser, namespace, paths if self._files.nargs else paths[0])


def add_arguments(parser: argparse.ArgumentParser, files: argparse.Action) -> None:
    """Adds the flags to `parser`, whose argument for its inputs is `files`."""
    group = parser.add_argument_group("channels")
    for option, meaning in (
        ("--channels", "names or labels, with spaces or commas between them; default: the markers"),
        ("--exclude", "channels to leave out, given in the same way"),
    ):
        group.add_argument(option, nargs="+", action="extend", metavar="NAME", help=meaning)
    group.add_argument(
        "--arcsinh", nargs="+", action=Words, files=files, parse=_arcsinh,
        metavar="[NAME=]COFACTOR",
        help="use arcsinh(value / COFACTOR), or none, for all channels or the one named; default: "
        "150 for flow cytometry, 5 for mass cytometry, and none for other tables",
    )  # fmt: skip
    group.add_argument(
        "--logicle", nargs="*", action=Words, files=files, parse=_logicle, metavar="[NAME=]T,W,M,A",
        help="use logicle likewise; parameters that are left out are 262144,0.5,4.5,0",
    )  # fmt: skip
    group.add_argument(
        "--compensate",
        action=argparse.BooleanOptionalAction,
        help="apply each FCS file's spillover matrix; default: if it has one",
    )
    group.add_argument(
        "--spillover",
        type=Path,
        metavar="FILE",
        help="a matrix to apply in place of the files' own",
    )
    group.add_argument(
        "--ignore-labels", action="store_true", help="allow a channel's label to differ by file"
    )
    reading_options.add_arguments(parser)


def settings(
    option: str, words: Sequence[str], parse: Callable[[str], T], known: dict[str, T]
) -> None:
    """Reads words of the form NAME=SETTING.

    Args:
        option: The flag that they follow.
        words: The words. One without "=" is the setting of all channels, and gets the name "".
        parse: Reads a setting.
        known: Gets each setting by its name. A name that has another already is an error.
    """
    for word in words:
        name, _, text = word.rpartition("=")
        setting = parse(text)
        if known.setdefault(name, setting) != setting:
            whom = f"the channel {name!r} has" if name else "all channels have"
            raise ValueError(f"{option} {word}: {whom} {known[name]} already")


def _arcsinh(text: str) -> Transform:
    return Transform.parse("none" if text.lower() == "none" else f"arcsinh {text}")


def _logicle(text: str) -> Transform:
    numbers = [number.strip() or "?" for number in text.split(",")] if text else []
    return Transform.parse(" ".join(["logicle", *numbers]))


def chosen(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the flags that `arguments` gives, as keywords of `Experiment`."""
    transforms: dict[str, Transform] = {}
    settings("--arcsinh", arguments.arcsinh or [], _arcsinh, transforms)
    if arguments.logicle is not None:
        settings("--logicle", arguments.logicle or [""], _logicle, transforms)
    plain = "channels", "compensate", "spillover", "ignore_labels"
    return {name: getattr(arguments, name) for name in plain} | {
        "exclude": arguments.exclude or [],
        "transform": transforms.pop("", None),
        "transforms": transforms,
        **reading_options.chosen(arguments),
    }
