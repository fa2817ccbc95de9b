"""A table's channels, chosen by name or label, for the commands that read tables."""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import plait
from plait._progress import pieces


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
        self.values, self.names, metadata = plait.io.read_table(path, compensate=compensate)
        self.labels = [metadata.get(f"p{n + 1}s", "") for n in range(len(self.names))]
        self.unnamed = all(name.isdecimal() for name in self.names)
        # A name comes before a label, and either before the same letters in another case.
        self._places: list[dict[str, list[int]]] = []
        for fold in (str, str.casefold):
            for known in (self.names, self.labels):
                self._places.append({})
                for column, name in enumerate(known):
                    self._places[-1].setdefault(fold(name), []).append(column)

    def measured(self) -> list[str]:
        """Without columns that hold no value, and without a first column that alone has no name:
        the row numbers of pandas or R."""
        gaps = np.flatnonzero(np.isnan(self.values[:1])).tolist()
        empty = {column for column in gaps if np.isnan(self.values[:, column]).all()}
        if self.names[0] == "0" and not self.unnamed:
            empty.add(0)
        return [name for n, name in enumerate(self.names) if n not in empty] or self.names

    def split(self, words: list[str]) -> list[str]:
        """The words of --channels, cut at each comma that is not part of a name."""
        known = {*self.names, *self.labels}
        parts = (part for word in words for part in ([word] if word in known else word.split(",")))
        wanted = [part.strip() for part in parts if part.strip()]
        if not wanted:
            raise ValueError("--channels names no channel")
        return wanted

    def column(self, word: str) -> int:
        for places, key in zip(self._places, [word] * 2 + [word.casefold()] * 2, strict=True):
            found = places.get(key, [])
            if len(found) == 1:
                return found[0]
            if found:
                raise ValueError(f"{self.path} has {len(found)} channels called {word!r}")
        listed = ", ".join(
            name if label in ("", name) else f"{name} ({label})"
            for name, label in zip(self.names, self.labels, strict=True)
        )
        raise ValueError(f"{self.path} has no channel {word!r}; its channels are {listed[:2000]}")

    def columns(self, words: list[str]) -> list[int]:
        if words == self.names:
            return list(range(len(words)))
        columns = [self.column(word) for word in words]
        times = Counter(columns)
        for word, column in zip(words, columns, strict=True):
            if times[column] > 1:
                raise ValueError(f"the channel {word!r} of {self.path} is chosen twice")
        return columns

    def take(self, words: list[str], cofactor: float | None) -> NDArray[Any]:
        """Those channels, packed, as float32 if that is the table's type and else as float64."""
        dtype = np.float32 if self.values.dtype == np.float32 else np.float64
        columns = np.array(self.columns(words))
        values = np.empty((len(self.values), len(columns)), dtype)
        for rows in pieces(len(values), max((1 << 22) // len(columns), 1)):
            block = values[rows]
            block[:] = self.values[rows].take(columns, axis=1)
            if cofactor is not None:
                with np.errstate(all="ignore"):
                    np.arcsinh(np.divide(block, cofactor, out=block), out=block)
        return values
