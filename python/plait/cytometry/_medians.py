"""Each cluster's exact medians, over more events than memory holds."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._progress import report

_MOST_IN_MEMORY = 1 << 28  # bytes
_BLOCK = 1 << 12  # events transposed at a time


class Medians:
    """Keeps each file's values by cluster and channel, so that one such pair is read at a time.

    Args:
        clusters: Their number.
        folder: Where values that outgrow memory are kept, in a file without a name.
    """

    def __init__(self, clusters: int, folder: Path) -> None:
        self._store = tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY, dir=str(folder))  # noqa: SIM115
        # For each cluster, its [channels, events] block of each file: offset, events and type.
        self._blocks: list[list[tuple[int, int, np.dtype[Any]]]] = [[] for _ in range(clusters)]
        self._channels = 0
        self._dtype: np.dtype[Any] = np.dtype(np.float32)

    def add(self, values: NDArray[Any], cluster: NDArray[np.int64]) -> None:
        """Adds events with these `values`, [N, C], and this `cluster` each, or -1."""
        self._channels, self._dtype = values.shape[1], np.result_type(self._dtype, values)
        order = np.argsort(cluster.astype(np.min_scalar_type(-len(self._blocks))), kind="stable")
        ends = np.cumsum(np.bincount(cluster + 1, minlength=len(self._blocks) + 1))
        for blocks, members in zip(self._blocks, np.split(order, ends)[1:], strict=False):
            block = np.empty((values.shape[1], len(members)), values.dtype)
            for first in range(0, len(members), _BLOCK):
                block[:, first : first + _BLOCK] = values[members[first : first + _BLOCK]].T
            if len(members):
                blocks.append((self._store.tell(), len(members), values.dtype))
                self._store.write(block.reshape(-1).data)

    def _median(self, cluster: int, channel: int) -> float:
        blocks = self._blocks[cluster]
        values, end = np.empty(sum(count for _, count, _ in blocks), self._dtype), 0
        for offset, count, dtype in blocks:
            self._store.seek(offset + channel * count * dtype.itemsize)
            read = np.frombuffer(self._store.read(count * dtype.itemsize), dtype)
            read = read[np.isfinite(read)]  # a channel that the map does not use may have gaps
            values[end : end + len(read)] = read
            end += len(read)
        return float(np.median(values[:end], overwrite_input=True)) if end else np.nan

    def compute(self) -> NDArray[Any]:
        """Returns the medians, [clusters, C], with NaN for a cluster that has no event."""
        medians = np.empty((len(self._blocks), self._channels), self._dtype)
        for done, (cluster, channel) in enumerate(np.ndindex(medians.shape)):
            report(done, medians.size)
            medians[cluster, channel] = self._median(cluster, channel)
        return medians

    def close(self) -> None:
        """Frees the values."""
        self._store.close()
