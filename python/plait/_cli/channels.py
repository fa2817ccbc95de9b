"""A table's channels, chosen by name or label, for the commands that read tables."""

import argparse
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import plait


def _cofactor(text: str) -> float:
    try:
        if 0 < float(text) < np.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"the cofactor must be a positive number, got {text}")


def add_channel_arguments(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--channels",
        nargs="+",
        action="extend",
        metavar="NAME",
        help=f"names or labels, with spaces or commas between them; default: {default}",
    )
    parser.add_argument(
        "--arcsinh",
        type=_cofactor,
        metavar="COFACTOR",
        help="use arcsinh(value / COFACTOR); 150 is usual for flow and 5 for mass cytometry",
    )
    parser.add_argument("--compensate", action="store_true", help="apply the spillover matrix")


class Channels:
    def __init__(self, path: Path, compensate: bool) -> None:
        self.path = path
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            self.values, self.names, metadata = plait.io.read_table(path, compensate=compensate)
        for warning in caught:
            print("plait: warning:", warning.message, file=sys.stderr)
        self.labels = [metadata.get(f"p{n + 1}s", "") for n in range(len(self.names))]
        self.unnamed = all(name.isdecimal() for name in self.names)

    def measured(self) -> list[str]:
        """Without a first column that alone has no name: the row numbers of pandas or R."""
        return self.names[1:] if self.names[0] == "0" and not self.unnamed else self.names

    def split(self, words: list[str]) -> list[str]:
        """The words of --channels, cut at each comma that is not part of a name."""
        known = {*self.names, *self.labels}
        parts = (part for word in words for part in ([word] if word in known else word.split(",")))
        wanted = [part.strip() for part in parts if part.strip()]
        if not wanted:
            raise ValueError("--channels names no channel")
        return wanted

    def column(self, word: str) -> int:
        """A name comes before a label, and either before the same letters in another case."""
        for fold in (str, str.casefold):
            for known in (self.names, self.labels):
                found = [n for n, name in enumerate(known) if name and fold(name) == fold(word)]
                if len(found) == 1:
                    return found[0]
                if found:
                    raise ValueError(f"{self.path} has {len(found)} channels called {word!r}")
        listed = ", ".join(
            name if label in ("", name) else f"{name} ({label})"
            for name, label in zip(self.names, self.labels, strict=True)
        )
        raise ValueError(f"{self.path} has no channel {word!r}; its channels are {listed}")

    def columns(self, words: list[str]) -> list[int]:
        if words == self.names:
            return list(range(len(words)))
        columns = [self.column(word) for word in words]
        for word, column in zip(words, columns, strict=True):
            if columns.count(column) > 1:
                raise ValueError(f"the channel {word!r} of {self.path} is chosen twice")
        return columns

    def take(self, words: list[str], cofactor: float | None) -> NDArray[Any]:
        """Those channels, packed, as float32 if that is the table's type and else as float64."""
        dtype = np.float32 if self.values.dtype == np.float32 else np.float64
        values = self.values.take(self.columns(words), axis=1).astype(dtype, copy=False)
        if cofactor is not None:
            with np.errstate(all="ignore"):
                np.arcsinh(np.divide(values, cofactor, out=values), out=values)
        return values
