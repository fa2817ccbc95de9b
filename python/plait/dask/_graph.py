"""Checking Dask arrays, and building task graphs over their chunks of rows."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.base import tokenize
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

Host = NDArray[Any]
Key = tuple[Any, ...]

_FAN_IN = 4


def rows(operation: str, name: str, array: Any) -> da.Array:
    """The argument as a Dask array whose chunks hold whole rows."""
    chunk = meta_from_array(array) if isinstance(array, da.Array) else array
    if not isinstance(chunk, np.ndarray) or isinstance(chunk, np.ma.MaskedArray):
        kind = f"{type(chunk).__module__.partition('.')[0]}.{type(chunk).__name__}"
        raise TypeError(
            f"{operation}: {name} must be a NumPy array or a Dask array of them, got {kind}"
        )
    if array.ndim != 2:
        raise ValueError(f"{operation}: {name} must have the shape [N, D], got {array.shape}")
    if any(math.isnan(extent) for extent in array.shape):
        raise ValueError(
            f"{operation}: {name} must have chunks of known sizes; call its compute_chunk_sizes()"
        )
    array = da.asarray(array)
    if array.numblocks[1] == 1:
        return array
    return array.rechunk({0: "auto" if array.size else -1, 1: -1})


def no_rows(array: da.Array) -> Host:
    """Returns an array like `array` with no rows.

    Calling the one-machine function on it checks the arguments before any task runs.
    """
    return np.empty((0, array.shape[1]), array.dtype)


def chunk_keys(array: da.Array) -> list[Key]:
    return [(array.name, number, 0) for number in range(array.numblocks[0])]


def first_rows(array: da.Array) -> list[int]:
    """Where each chunk starts."""
    return [0, *itertools.accumulate(array.chunks[0][:-1])]


class Graph:
    """Tasks over some arrays. Its keys follow from the arrays and `settings`, as Dask expects."""

    def __init__(self, operation: str, arrays: Sequence[da.Array], *settings: Any) -> None:
        self._operation = operation
        self._arrays = arrays
        self._token = tokenize(arrays, settings)
        self._tasks: dict[Key, Any] = {}

    def _name(self, step: str) -> str:
        return f"plait-{self._operation}-{step.strip('_')}-{self._token}"

    def add(self, function: Callable[..., Any], *inputs: Any, **constants: Any) -> Key:
        """A call of `function`. An input is a key, a list of keys, or an integer."""
        key = self._name(function.__name__), len(self._tasks)
        self._tasks[key] = (partial(function, **constants) if constants else function, *inputs)
        return key

    def share(self, value: Host) -> Key:
        """An array that many tasks read, and that the graph holds once."""
        key = self._name("shared"), len(self._tasks)
        self._tasks[key] = value
        return key

    def fold(self, combine: Callable[..., Any], keys: list[Key], **constants: Any) -> Key:
        """Combines neighbouring results a few at a time, in a tree that is always the same."""
        while len(keys) > 1:
            groups = [keys[first : first + _FAN_IN] for first in range(0, len(keys), _FAN_IN)]
            keys = [self.add(combine, group, **constants) for group in groups]
        return keys[0]

    def _layers(self) -> HighLevelGraph:
        return HighLevelGraph.from_collections(self._name("tasks"), self._tasks, self._arrays)

    def compute(self, keys: list[Key]) -> tuple[Any, ...]:
        layers = self._layers()
        results = [Delayed(key, layers, layer=self._name("tasks")) for key in keys]
        return tuple(dask.compute(*results))

    def array(self, part: str, keys: list[Key], lengths: Sequence[float], like: Host) -> da.Array:
        """The results of `keys`, of these lengths or NaN, as one array with rows like `like`'s.

        No task may be added afterwards."""
        name = self._name(part)
        corner = (0,) * (like.ndim - 1)
        aliases = {(name, number, *corner): key for number, key in enumerate(keys)}
        below = self._layers()
        layers = HighLevelGraph(
            {**below.layers, name: aliases}, {**below.dependencies, name: {self._name("tasks")}}
        )
        chunks = tuple(lengths), *((extent,) for extent in like.shape[1:])
        return da.Array(layers, name, chunks, meta=like)
