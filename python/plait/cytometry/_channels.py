"""A table's channels, chosen by name or label."""

import difflib
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._progress import pieces
from plait.cytometry._transforms import Transform
from plait.io._fcs import fits_float32
from plait.io._fcs_channels import Kind, channel_kind, is_mass_cytometry, labels_of
from plait.io._fcs_scale import scale_of, to_scale_values
from plait.io._spillover import Spillover, expect_uncompensated, spillover_of
from plait.io._spillover_file import SpilloverMatrix
from plait.io._table import STATE, Table

_LARGEST_TRANSFORMED = 20  # arcsinh(x / 5) stays below this for any count that 30 bits hold


def one_line(text: str) -> str:
    """Returns a file's `text` without the characters that would steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def title(name: str, label: str) -> str:
    """Returns a channel's `name` for printing, with its `label` if that says more."""
    return one_line(name if label in ("", name) else f"{name} ({label})")


class Channels:
    """One file's table, and what its channels measure.

    Args:
        table: The table. It is changed in place if it holds stored values and `scale` is set.
        path: What messages call it.
        scale: Whether an FCS file gives scale values, or its stored ones.

    Attributes:
        spillover: The matrix by which `take` compensates, or None. `values` stay as they are.
    """

    def __init__(self, table: Table, path: str, scale: bool = True) -> None:
        self.path, self.table = path, table
        self.values, self.names, self.keywords = table
        self.spillover: Spillover | None = None
        self.is_fcs = "par" in self.keywords
        self.labels = labels_of(self.keywords, len(self.names))
        self.unnamed = all(name.isdecimal() for name in self.names)
        # Whether each channel needs float64. In an FCS file, often only the clock does.
        self._wide = [self.values.dtype != np.float32] * len(self.names)
        if self.is_fcs:
            self.kinds = list(map(channel_kind, self.names, self.labels))
            if any(self._wide):
                self._wide = [not fits_float32(column) for column in self.values.T]
            if scale and STATE not in self.keywords:
                with np.errstate(invalid="ignore", over="ignore"):
                    to_scale_values(self.values, self.keywords)
                self.keywords[STATE] = "scale"
        else:
            self.kinds = [Kind.CLOCK if n.lower() == "time" else Kind.MARKER for n in self.names]
        # A name comes before a label, and either before the same letters in another case.
        self._places: list[dict[str, list[int]]] = []
        for fold in (str, str.casefold):
            for known in (self.names, self.labels):
                self._places.append({})
                for column, name in enumerate(known):
                    self._places[-1].setdefault(fold(name), []).append(column)

    @cached_property
    def is_transformed(self) -> bool:
        """Whether this is an FCS file that was exported after compensation and a transform.

        Its markers are then all linear, and small.
        """
        markers = [column for column, kind in enumerate(self.kinds) if kind is Kind.MARKER]
        if not (self.is_fcs and markers and len(self.values)):
            return False
        return not any(
            (abs(self.values[:, column]) > _LARGEST_TRANSFORMED).any()
            or scale_of(self.keywords, column + 1).decades
            for column in markers
        )

    def usual_transform(self) -> tuple[Transform, str]:
        """Returns the transform that the file gets by default, and the reason for it."""
        if not self.is_fcs:
            return Transform(), "not an FCS file"
        if self.is_transformed:
            return (
                Transform(),
                f"transformed already: all markers are within {_LARGEST_TRANSFORMED} of 0",
            )
        if is_mass_cytometry(self.names, self.keywords):
            return Transform("arcsinh", (5.0,)), "mass cytometry"
        return Transform("arcsinh", (150.0,)), "flow cytometry"

    def usual_compensation(self) -> tuple[bool, str]:
        """Returns whether the file is compensated by default, and the reason for it."""
        if not self.is_fcs or self.is_transformed:
            return False, self.usual_transform()[1]
        try:
            spillover_of(self.names, self.keywords)
        except ValueError as error:
            return False, str(error)
        return True, "the file has a spillover matrix"

    def spillover_by(self, matrix: SpilloverMatrix | None) -> Spillover:
        """Returns `matrix` with the places of its channels, or for None the file's own matrix."""
        if matrix is None:
            if not self.is_fcs:
                raise ValueError("only an FCS file has a spillover matrix; give --spillover")
            return spillover_of(self.names, self.keywords)
        for word in (word for word in matrix.names if not self.find(word)):
            raise ValueError(
                f"the spillover matrix names {word[:40]!r}, which is no channel of the file"
                f"{self.hint(word)}"
            )
        columns = self.columns(matrix.names)
        for word, column in zip(matrix.names, columns, strict=True):
            if word != self.names[column]:
                expect_uncompensated(self.names[column])
        return Spillover(columns, matrix.values)

    def usual_columns(self) -> list[int]:
        """Returns the columns that are used by default: the markers, and scatter if they are few.

        Left out are columns that hold no value, and a first column that alone has no name, which
        is the row numbers of pandas or R.
        """
        gaps = np.flatnonzero(np.isnan(self.values[:1])).tolist()
        empty = {column for column in gaps if np.isnan(self.values[:, column]).all()}
        if self.names[0] == "0" and not self.unnamed:
            empty.add(0)
        filled = [column for column in range(len(self.names)) if column not in empty]
        markers = [column for column in filled if self.kinds[column] is Kind.MARKER]
        if len(markers) >= 2:
            return markers
        measured = [c for c in filled if self.kinds[c] in (Kind.MARKER, Kind.SCATTER)]
        return measured or list(range(len(self.names)))

    def split(self, words: Sequence[str]) -> list[str]:
        """Returns an option's `words`, cut at each comma that is not part of a name or label."""
        parts = (
            part for word in words for part in ([word] if self.find(word) else word.split(","))
        )
        return [part.strip() for part in parts if part.strip()]

    def find(self, word: str) -> list[int]:
        """Returns the columns, if any, that have `word` as their name or else as their label."""
        keys = [word] * 2 + [word.casefold()] * 2
        found = (places.get(key) for places, key in zip(self._places, keys, strict=True))
        return next(filter(None, found), []) if word else []

    def hint(self, word: str) -> str:
        """Returns the end of a message about an unknown `word`: the near channels, and then all."""
        titles = list(map(title, self.names, self.labels))
        known = {key: found[0] for places in self._places[:1:-1] for key, found in places.items()}
        folded = word.casefold()[:200]
        keys = [key for key in known if folded and key.startswith(folded)]
        keys += difflib.get_close_matches(folded, known, 4)
        near = list(dict.fromkeys(titles[known[key]] for key in keys))[:4]
        lead = f"did you mean {' or '.join(near)}? Its" if near else "its"
        return f"; {lead} channels are {', '.join(titles)[:2000]}"

    def columns(self, words: Sequence[str]) -> list[int]:
        """Returns a different column for each of the `words`.

        A name that several channels share must come as many times, and takes them in order.
        """
        times = Counter(words)
        places = {}
        for word in times:
            found = self.find(word)
            if not found:
                raise ValueError(f"{self.path} has no channel {word!r}{self.hint(word)}")
            if len(found) not in (1, times[word]):
                raise ValueError(f"{self.path} has {len(found)} channels called {word!r}")
            places[word] = cycle(found)
        columns = [next(places[word]) for word in words]
        taken = Counter(columns)
        for word, column in zip(words, columns, strict=True):
            if taken[column] > 1:
                raise ValueError(f"the channel {word!r} of {self.path} is chosen twice")
        return columns

    def take(
        self,
        columns: list[int],
        transforms: list[Transform],
        events: NDArray[np.intp] | None = None,
    ) -> NDArray[Any]:
        """Packs some channels.

        Args:
            columns: Their places in the table.
            transforms: One for each.
            events: The rows to take, or None for all.

        Returns:
            Their compensated and transformed values: float32 if the file stores no more, and else
            float64.
        """
        dtype = np.float64 if any(self._wide[column] for column in columns) else np.float32
        source = self.values if events is None else self.values[events]
        values = np.empty((len(source), len(columns)), dtype)
        packed = np.array(columns)
        groups: dict[Transform, list[int]] = {}
        for place, transform in enumerate(transforms):
            groups.setdefault(transform, []).append(place)
        for rows in pieces(len(values), max((1 << 21) // len(self.names), 1)):
            raw, block = source[rows], values[rows]
            if self.spillover and not set(columns).isdisjoint(self.spillover.columns):
                with np.errstate(invalid="ignore", over="ignore"):
                    self.spillover.undo(raw := raw.astype(np.result_type(raw, np.float32)))
            block[:] = raw.take(packed, axis=1)
            for transform, places in groups.items():
                part = places if len(groups) > 1 else slice(None)
                block[:, part] = transform(block[:, part])
        return values
