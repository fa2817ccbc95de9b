"""The events of the HTML page: a seeded sample that is drawn while the files pass."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait.cytometry._experiment import Placed, random_for


class PageSample:
    """Gives each event a random key, and keeps those with the lowest. All have the same chance.

    Args:
        size: The most events to keep.
        seed: Picks the keys.

    Attributes:
        arrays: The kept events in their files' order, as arguments of `viewer_page`.
    """

    def __init__(self, size: int, seed: int) -> None:
        self._size, self._random = size, random_for(seed, 1)
        self._keys: NDArray[np.float64] = np.empty(0)
        self.arrays: dict[str, NDArray[Any]] = {}

    def add(self, placed: Placed, values: NDArray[Any]) -> None:
        """Offers the events of the file `placed`, whose channels to show are `values`."""
        events, held = placed.events, len(self._keys)
        keys = np.concatenate([self._keys, self._random.random(len(values))])
        kept = np.arange(len(keys))
        if len(keys) > self._size:
            kept = np.sort(np.argpartition(keys, self._size)[: self._size])
        self._keys, old, rows = keys[kept], kept[kept < held], kept[kept >= held] - held
        new = {"positions": events.positions[rows, :2], "values": values[rows], "event_of": rows}
        new["file_of"] = np.full(len(rows), placed.place)
        if events.cluster is not None:
            new["cluster_of"] = events.cluster[rows]
        self.arrays = {
            key: np.concatenate([self.arrays.get(key, array)[old], array])
            for key, array in new.items()
        }
