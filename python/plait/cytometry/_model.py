"""A trained map, with all that places a file's events on it."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._device_names import device_index
from plait._embedsom import embedsom, metacluster
from plait._exchange import HOST, DeviceArray
from plait._files import AnyPath, naming
from plait._knn import knn
from plait._outputs import Output, replacing
from plait._progress import pieces
from plait.cytometry._files import Files
from plait.cytometry._layout import Layout, positions_of
from plait.cytometry._matching import ModelReader
from plait.cytometry._model_file import from_arrays, to_arrays
from plait.cytometry._options import Options
from plait.cytometry._preparation import Channel, Preparation, to_points
from plait.io._numpy_files import Arrays, read_npz
from plait.io._table import Table

_CHUNK = 1 << 17  # events embedded at a time


class Embedding(NamedTuple):
    """Events on a map. One with a value that is not finite has NaN, and -1 for each number.

    Attributes:
        values: The map's channels, [N, D], transformed but neither standardised nor weighted.
        positions: The places on the map, [N, 2 or 3].
        landmark: Each event's nearest landmark, int64 [N].
        distance: Its Euclidean distance to that landmark, [N], as the map sees the channels.
        cluster: That landmark's cluster, int64 [N], or None if the model has no clusters.
    """

    values: NDArray[Any]
    positions: NDArray[Any]
    landmark: NDArray[np.int64]
    distance: NDArray[Any]
    cluster: NDArray[np.int64] | None


def projection(k: int | None, smooth: float, adjust: float) -> dict[str, Any]:
    """Returns the options of `embedsom` for a model's `k`, `smooth` and `adjust`."""
    if not -80 <= smooth < math.inf:
        raise ValueError(f"smooth must be a finite number from -80 up, got {smooth}")
    return {"k": k, "boost": math.exp(-1 - smooth), "adjust": adjust}


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained map, as `train` makes it and as `plait embed --save-model` writes it.

    A model never changes. The methods that begin with `with_` give a changed copy.

    Args:
        landmarks: Their values as the map sees them, [G, D], as float32 or float64.
        layout: Their positions, [G, 2 or 3], in the same type.
        grid: The shape of the map that was trained.
        channels: What each of the D columns is.
        preparation: The steps that come before the channels' own transforms.
        clusters: Each landmark's cluster, [G], or None.
        k: The number of landmarks that place an event, or None for the default of `embedsom`.
        smooth: A higher value spreads the events. It is -1 - log(`boost`) of `embedsom`.
        adjust: A higher value discounts pairs of landmarks that lie far apart in the layout.
    """

    landmarks: NDArray[Any]
    layout: NDArray[Any]
    grid: tuple[int, ...]
    channels: tuple[Channel, ...]
    preparation: Preparation
    clusters: NDArray[np.int64] | None = None
    k: int | None = None
    smooth: float = 0.0
    adjust: float = 1.0

    def __repr__(self) -> str:
        return (
            f"<Model of {len(self.landmarks)} landmarks, {len(self.channels)} channels and "
            f"{self.cluster_count} clusters>"
        )

    def __getstate__(self) -> Arrays:
        return to_arrays(vars(self))

    def __setstate__(self, state: Arrays) -> None:
        vars(self).update(from_arrays(state))

    @property
    def cluster_count(self) -> int:
        """The number of clusters, or 0 if the model has none."""
        return 0 if self.clusters is None else int(self.clusters.max()) + 1

    @classmethod
    def load(cls, path: AnyPath) -> "Model":
        """Opens a saved model.

        Args:
            path: An .npz that this or an earlier release wrote.

        Returns:
            The model.
        """
        with naming("Model.load", Path(path)):
            return cls(**from_arrays(read_npz(Path(path), "model")))

    def save(self, path: AnyPath) -> None:
        """Saves the model.

        Args:
            path: The .npz to write. It replaces an older one only once it is whole.
        """
        arrays: dict[str, Any] = to_arrays(vars(self))
        with replacing(Output(path, ".npz")) as file:
            np.savez(file, **arrays)

    def with_clusters(self, n: int) -> "Model":
        """Groups the landmarks by `plait.metacluster`.

        Args:
            n: The number of clusters.

        Returns:
            The same map, with those clusters.
        """
        return replace(self, clusters=metacluster(self.landmarks, n))

    def with_layout(self, layout: Layout, *, seed: int = 0) -> "Model":
        """Moves the landmarks on the map. The median gap to the nearest other one becomes 1.

        Args:
            layout: "grid"; "tsne", which needs scikit-learn; positions, [G, 2 or 3]; or the path of
                a table of those.
            seed: That of t-SNE.

        Returns:
            The same landmarks and clusters, in the new layout.
        """
        return replace(self, layout=positions_of(layout, self.landmarks, self.grid, seed))

    def with_projection(
        self, *, k: int | None = None, smooth: float | None = None, adjust: float | None = None
    ) -> "Model":
        """Changes how events are placed among the landmarks. None keeps a setting.

        Args:
            k: The number of landmarks that place an event.
            smooth: A higher value spreads the events, and a lower one draws them to the landmarks.
            adjust: A higher value discounts pairs of landmarks that lie far apart in the layout.

        Returns:
            The same map, with those settings.
        """
        given: dict[str, Any] = {"k": k, "smooth": smooth, "adjust": adjust}
        model = replace(self, **{key: value for key, value in given.items() if value is not None})
        options = projection(model.k, model.smooth, model.adjust)
        embedsom(self.landmarks[:0], self.landmarks, self.layout, **options)  # checks them
        return model

    def apply(self, table: Table, *, ignore_labels: bool = False, device: Any = None) -> Embedding:
        """Prepares a table as the training events were, and places its events on the map.

        Args:
            table: What `plait.io.read_table` gives. It is not changed, and no step that the reader
                has done is done again.
            ignore_labels: Whether a channel may have another label than it had in training.
            device: A GPU, such as "cuda", that does the work. The results are NumPy arrays.

        Returns:
            The events' values, positions, landmarks, distances and clusters.
        """
        if not isinstance(table, Table):
            raise TypeError(f"Model.apply: table must be a Table, got {type(table).__name__}")
        files = Files([table], Options(ignore_labels=ignore_labels))
        reader = ModelReader(files, self.channels, self.preparation)
        channels = reader.read(0)
        transforms = [channel.transform for channel in self.channels]
        return self.place(channels.take(list(reader.mapped(channels)), transforms), device=device)

    def place(self, values: NDArray[Any], *, device: Any = None) -> Embedding:
        """Places events that are compensated and transformed already.

        Args:
            values: The map's channels, [N, D], as `Experiment.read` gives them.
            device: A GPU, such as "cuda", that does the work. The results are NumPy arrays.

        Returns:
            The events' values, positions, landmarks, distances and clusters.
        """
        gpu = device_index("Model.place", device)
        if values.shape[1:] != (len(self.channels),):
            raise ValueError(
                f"Model.place: values must be [N, {len(self.channels)}], got {list(values.shape)}"
            )

        def moved(array: NDArray[Any]) -> Any:
            return array if gpu is None or gpu == HOST else DeviceArray.of(array, gpu)

        dtype = np.result_type(values, self.landmarks)
        landmarks, layout = (moved(part.astype(dtype)) for part in (self.landmarks, self.layout))
        options = projection(self.k, self.smooth, self.adjust)
        positions = np.empty((len(values), self.layout.shape[1]), dtype)
        nearest, distance = np.empty(len(values), np.int64), np.empty(len(values), dtype)
        for rows in pieces(len(values), _CHUNK):
            points = moved(to_points(values[rows].astype(dtype, copy=False), self.channels))
            positions[rows] = np.asarray(embedsom(points, landmarks, layout, **options))
            found = knn(points, landmarks, 1, metric="euclidean")
            distance[rows], nearest[rows] = (np.asarray(part)[:, 0] for part in found)
        distance[nearest < 0] = np.nan
        cluster = None if self.clusters is None else np.append(self.clusters, -1)[nearest]
        return Embedding(values, positions, nearest, distance, cluster)
