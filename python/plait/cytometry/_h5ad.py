"""An AnnData file that grows by a file's events at a time, so that it need not fit memory."""

import os
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from plait._extras import require
from plait._files import printable
from plait.cytometry._experiment import Placed
from plait.cytometry._model import Model
from plait.cytometry._preparation import display_names, distinct

_CHUNK_VALUES = 1 << 16
_SPARE_BYTES = 1 << 22  # for HDF5's own records, and its last chunks
_TEXT_BYTES = 64  # the most that an event's name takes


def _texts(words: Any) -> NDArray[Any]:
    return np.array([printable(str(word)).replace("\0", " ") for word in words], object)


class AnnDataFile:
    """Writes an .h5ad. anndata encodes each array, and HDF5 then extends those of the events.

    Args:
        file: The open, empty file. HDF5 opens it again by its name.
        names: Those of the experiment's files.
        model: The map.
    """

    def __init__(self, file: BinaryIO, names: list[str], model: Model) -> None:
        self._write = require("anndata.io", "h5ad").write_elem
        self._file = file
        os.posix_fallocate(file.fileno(), 0, _SPARE_BYTES)
        self._root = require("h5py", "h5ad").File(file.name, "w", locking=False)
        self._names, self._model = names, model
        self._events = 0

    def _reserve(self, size: int) -> None:
        """Takes the room for `size` more bytes, since HDF5 may crash once a write has failed."""
        os.posix_fallocate(self._file.fileno(), self._root.id.get_filesize(), size + _SPARE_BYTES)

    def _group(self, parent: Any, key: str, kind: str, **attributes: Any) -> Any:
        group = parent.create_group(key)
        group.attrs.update({"encoding-type": kind, "encoding-version": "0.2.0", **attributes})
        return group

    def _frame(self, key: str, columns: list[str]) -> Any:
        return self._group(
            self._root, key, "dataframe", _index="_index", **{"column-order": columns}
        )

    def _begin(self, columns: list[str]) -> None:
        """Writes all that does not grow. `columns` are those of obs."""
        model, root = self._model, self._root
        self._reserve(2 * model.landmarks.nbytes + 1024 * (len(self._names) + len(columns)))
        root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        var = self._frame("var", fields := ["name", "label", "transform"])
        self._write(var, "_index", _texts(display_names(model.channels)))
        for field in fields:
            self._write(var, field, _texts(getattr(channel, field) for channel in model.channels))
        obs = self._frame("obs", columns)
        categories = {"file": self._names, "cluster": range(model.cluster_count)}
        for key in (key for key, words in categories.items() if words):
            group = self._group(obs, key, "categorical", ordered=False)
            self._write(group, "categories", _texts(categories[key]))
        for key in ("obsm", "varm", "obsp", "varp", "layers"):
            self._write(root, key, {})
        saved = {"version": 1, "landmarks": model.landmarks, "layout": model.layout}
        self._write(root, "uns", {"embedsom": saved})

    def _extend(self, path: str, values: NDArray[Any]) -> None:
        """Adds rows to an array. It is made on first use, and widened if a file needs float64."""
        parent, _, key = path.rpartition("/")
        old = self._root.get(path)
        row_bytes = (
            _TEXT_BYTES
            if values.dtype == object
            else values.itemsize * max(values.shape[1:], default=1)
        )
        if old is None or (values.dtype.kind == "f" and values.itemsize > old.dtype.itemsize):
            width = values.shape[1:]
            chunks = (max(_CHUNK_VALUES // max(width, default=16), 1), *width)
            options = {"maxshape": (None, *width), "chunks": chunks}
            self._reserve(self._events * row_bytes)
            self._root.pop(path, None)
            self._write(self._root[parent or "/"], key, values[:0], dataset_kwargs=options)
            self._root[path].resize(self._events, axis=0)
            for first in range(0, self._events, chunks[0]):
                self._root[path][first : first + chunks[0]] = old[first : first + chunks[0]]
        self._reserve(len(values) * row_bytes)
        self._root[path].resize(self._events + len(values), axis=0)
        if len(values):
            self._root[path][self._events :] = values

    def add(self, placed: Placed) -> None:
        """Adds the events of the file `placed`."""
        events, count = placed.events, len(placed.events.values)
        obs: dict[str, NDArray[Any]] = {
            "file/codes": np.full(count, placed.place, np.int32),
            "event": np.arange(count),
            "landmark": events.landmark.astype(np.int32),
            "distance": events.distance,
        }
        if events.cluster is not None:
            obs["cluster/codes"] = events.cluster.astype(np.int32)
        own = [key.removesuffix("/codes") for key in obs]
        keys = [name.replace("/", "_") for name in _texts(display_names(list(placed.further)))]
        keys = distinct(keys, [*own, "_index", ".", *display_names(self._model.channels)])
        obs |= zip(keys, placed.further.values(), strict=True)
        if placed.place == 0:
            self._begin([*own, *keys])
        obs["_index"] = np.array([*map(str, range(self._events, self._events + count))], object)
        self._extend("X", events.values)
        self._extend("obsm/X_embedsom", events.positions)
        for key, values in obs.items():
            self._extend(f"obs/{key}", values)
        self._events += count

    def close(self) -> None:
        """Completes the file, and gives back the room that it did not need."""
        self._root.flush()
        size = self._root.id.get_filesize()
        self._root.close()
        self._file.truncate(size)

    def discard(self) -> None:
        """Lets go of the file after an error, which a further one must not hide."""
        with suppress(Exception):
            self._root.close()
