"""How `plait embed` and `plait knn` bring their tables onto the same channels and scales."""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from plait._cli import common, text_options
from plait._cli.channels import Channels, one_line
from plait._cli.transforms import Transform
from plait._files import kind_of, naming
from plait.io._spillover import undo_spillover
from plait.io._table import is_fcs_file

_WITH_LINES = (".csv", ".tsv", ".txt", ".xlsx", ".xyz", ".xyzn", ".xyzrgb", ".asc", ".pts")


def _arcsinh(text: str) -> Transform:
    try:
        return Transform.parse("none" if text.lower() == "none" else f"arcsinh {text}")
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"the cofactor must be a positive number or none, got {text}"
        ) from None


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds to `parser` the options that read tables, and choose and transform their channels."""
    for option, meaning in (
        ("--channels", "names or labels, with spaces or commas between them; default: the markers"),
        ("--exclude", "channels to leave out, given in the same way"),
    ):
        parser.add_argument(option, nargs="+", action="extend", metavar="NAME", help=meaning)
    parser.add_argument(
        "--arcsinh",
        type=_arcsinh,
        metavar="COFACTOR",
        help="use arcsinh(value / COFACTOR), or none; default: 150 for flow cytometry, 5 for mass "
        "cytometry, and none for other tables",
    )
    parser.add_argument(
        "--compensate",
        action=argparse.BooleanOptionalAction,
        help="apply each FCS file's spillover matrix; default: if it has one",
    )
    parser.add_argument(
        "--ignore-labels", action="store_true", help="allow a channel's label to differ by file"
    )
    add_dataset_argument(parser)
    text_options.add_arguments(parser)


def add_dataset_argument(parser: argparse.ArgumentParser) -> None:
    """Adds --dataset to `parser`."""
    parser.add_argument(
        "--dataset",
        type=common.at_least(0),
        help="which data set of an FCS file, or sheet; default: 0",
    )


@dataclass
class Preparation:
    """The steps between a file and its points, which are the same for all files of a command.

    Attributes:
        scale: Whether FCS files give scale values, or their stored ones.
        compensate: Whether each file's spillover matrix is applied.
        transform: That of each channel which has no other.
        source: What the first file held: "raw" or "transformed" FCS data, or "unknown".
    """

    scale: bool
    compensate: bool
    transform: Transform
    source: str


def _has_data_sets(path: Path) -> bool:
    return is_fcs_file(path) or kind_of(path) == ".xlsx"


def _has_lines(path: Path) -> bool:
    return not is_fcs_file(path) and kind_of(path) in _WITH_LINES


def _source(table: Channels) -> str:
    if not (table.is_fcs and len(table.values)):
        return "unknown"
    return "transformed" if table.is_transformed else "raw"


class TableReader:
    """Reads the tables of one command, and refuses those that cannot be compared.

    Args:
        arguments: The options of `add_table_arguments`.
        paths: All the files that the command reads.
        preparation: A model's. Without one, the options and the first file decide.
    """

    def __init__(
        self,
        arguments: argparse.Namespace,
        paths: list[Path],
        preparation: Preparation | None = None,
    ) -> None:
        self.arguments = arguments
        self._paths = paths
        self._preparation = preparation
        self._first: Path | None = None  # the file that decided, or None for a model
        self._reasons = {"compensate": "as in the model", "arcsinh": "as in the model"}
        # By a word and its turn among equal words: the first label seen, and where.
        self._labels: dict[tuple[str, int], tuple[str, str]] = {}
        self._unmatched: list[str] | None = None  # the words of --exclude that no file has had
        self._has_fcs = False

    @property
    def preparation(self) -> Preparation:
        """The steps, which are known once a file has been read."""
        assert self._preparation
        return self._preparation

    def _given(
        self, path: Path, options: dict[str, Any], takes: Callable[[Path], bool]
    ) -> dict[str, Any]:
        """The options, for a file that takes them. If none does, each gets them, and refuses."""
        return options if takes(path) or not any(map(takes, self._paths)) else {}

    def text_options(self, path: Path) -> dict[str, Any]:
        """Returns those of --header, --separator and --decimal that are meant for `path`."""
        return self._given(path, text_options.chosen(self.arguments), _has_lines)

    def read(self, path: Path) -> Channels:
        """Returns the table of `path`, compensated if that is one of the steps."""
        scale = self._preparation is None or self.preparation.scale
        dataset = self._given(path, {"dataset": self.arguments.dataset}, _has_data_sets)
        table = Channels(path, scale, **dataset, **self.text_options(path))
        self._has_fcs |= table.is_fcs
        excluded = self.arguments.exclude if self._unmatched is None else self._unmatched
        self._unmatched = [word for word in table.split(excluded or []) if not table.find(word)]
        if self._preparation is None:
            self._decide(table)
        elif self._first is None:
            self._expect_like_model(table)
        elif len(table.values):
            self._expect_like_first(table)
        if self.preparation.compensate:
            step = "--compensate" if self._first else "the model was trained on compensated values"
            with naming(step, path), np.errstate(invalid="ignore", over="ignore"):
                undo_spillover(table.values, table.names, table.keywords)
        return table

    def _decide(self, table: Channels) -> None:
        compensate, self._reasons["compensate"] = (
            table.usual_compensation()
            if self.arguments.compensate is None
            else (self.arguments.compensate, "as asked")
        )
        transform, self._reasons["arcsinh"] = (
            table.usual_transform()
            if self.arguments.arcsinh is None
            else (self.arguments.arcsinh, "as asked")
        )
        self._preparation = Preparation(True, compensate, transform, _source(table))
        self._first = table.path

    def _expect_like_first(self, table: Channels) -> None:
        """Refuses a file whose defaults would put its events on another scale than the first's."""
        usual = self.preparation
        if self.arguments.arcsinh is None:
            transform, reason = table.usual_transform()
            if transform != usual.transform:
                raise ValueError(
                    f"{self._first} would get the transform {usual.transform} "
                    f"({self._reasons['arcsinh']}), but {table.path} {transform} ({reason}); "
                    "if their values are alike, give one --arcsinh for both"
                )
        if self.arguments.compensate is None:
            compensate, reason = table.usual_compensation()
            if compensate != usual.compensate:
                can, cannot = (table.path, self._first) if compensate else (self._first, table.path)
                raise ValueError(
                    f"{can} would be compensated, but not {cannot} "
                    f"({self._reasons['compensate'] if compensate else reason}); "
                    "--no-compensate or --compensate treats them alike"
                )

    def _expect_like_model(self, table: Channels) -> None:
        """Refuses to transform a file twice, or to lay raw values on a map of transformed ones."""
        found, trained = _source(table), self.preparation.source
        if self.arguments.arcsinh is None and {found, trained} == {"raw", "transformed"}:
            cofactor = str(self.preparation.transform).removeprefix("arcsinh ")
            raise ValueError(
                f"the model was trained on files of {trained} values, but those of {table.path} "
                f"look {found}; if they are alike, say so with --arcsinh {cofactor}"
            )

    def excluded(self, table: Channels) -> set[int]:
        """Returns the columns of `table` that --exclude names."""
        words = table.split(self.arguments.exclude or [])
        return {column for word in words for column in table.find(word)}

    def choose(self, table: Channels) -> list[str]:
        """Returns the names or labels that the options, or else the defaults, pick in `table`."""
        if self.arguments.channels:
            words = table.split(self.arguments.channels)
            if not words:
                raise ValueError("--channels names no channel")
            columns = table.columns(words)
        else:
            columns = table.usual_columns()
            words = [table.names[column] for column in columns]
        excluded = self.excluded(table)
        words = [word for word, c in zip(words, columns, strict=True) if c not in excluded]
        if not words:
            raise ValueError(f"--exclude leaves no channel of {table.path}")
        return words

    def expect_labels(self, words: list[str], labels: list[str], owner: str) -> None:
        """Refuses a channel that carries another marker than it did before.

        Args:
            words: The names or labels by which channels were chosen.
            labels: Their labels, of which empty ones agree with any.
            owner: The file or model that has those labels.
        """
        times: Counter[str] = Counter()
        for word, label in zip(words, labels, strict=True):
            times[word] += 1
            if label and not self.arguments.ignore_labels:
                known, first = self._labels.setdefault((word, times[word]), (label, owner))
                if known.casefold().split() != label.casefold().split():
                    raise ValueError(
                        f"the channel {word!r} is labelled {known!r} in {first}, but {label!r} in "
                        f"{owner}; choose shared markers by label with --channels, or allow it "
                        "with --ignore-labels"
                    )

    def columns(self, table: Channels, words: list[str]) -> list[int]:
        """Returns the columns of `table` for `words`, whose labels must be as in earlier files."""
        columns = table.columns(words)
        self.expect_labels(words, [table.labels[column] for column in columns], str(table.path))
        return columns

    def finish(self) -> None:
        """Refuses a word of --exclude that was in none of the files."""
        if self._unmatched:
            raise ValueError(f"--exclude names {self._unmatched[0]!r}, which no file has")

    def report(self) -> None:
        """Prints the steps and their reasons, unless the files are plain tables that got none."""
        if self._has_fcs:
            compensated = "yes" if self.preparation.compensate else "no"
            print(f"values: {'scale' if self.preparation.scale else 'stored'}")
            print(f"compensated: {compensated} ({one_line(self._reasons['compensate'])})")
        if self._has_fcs or (self._preparation and self.preparation.transform.cofactor):
            print(f"transform: {self.preparation.transform} ({self._reasons['arcsinh']})")
