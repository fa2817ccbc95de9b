"""A self-organising map and its EmbedSOM projection, as a transformer."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state

import plait
from plait import _core
from plait._arguments import integers
from plait.sklearn._base import Estimator, Host


class EmbedSOM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A transformer whose `fit` is `plait.train_som` and whose `transform` is `plait.embedsom`.

    With fewer samples than landmarks, some samples start several landmarks. The fitted map is
    `landmarks_`, [G, n_features], and `layout_`, [G, 2 or 3]. `clusters_`, [G], holds each
    landmark's cluster, which `predict` gives to the samples that are nearest to it.

    Args:
        shape: The number of landmarks along each of the map's 2 or 3 axes.
        epochs: The number of passes over the points.
        radii: The neighbourhood's radius in each epoch. It overrides `epochs`.
        init: The landmarks to start from, [G, n_features].
        n_clusters: The number of clusters of `plait.metacluster`. With None, each landmark is one.
        n_neighbors: The `k` of `plait.embedsom`.
        boost: A higher value favours the nearest landmarks.
        adjust: A higher value discounts pairs of landmarks that lie far apart in the layout.
        device: A GPU, such as "cuda", that works on host arrays a chunk at a time. By default the
            work runs where the points are.
        random_state: Picks the starting rows. An integer is the `seed` of `plait.train_som`.

    Examples:
        >>> import numpy as np
        >>> from plait.sklearn import EmbedSOM
        >>> events = np.random.default_rng(0).normal(size=(200, 5))
        >>> EmbedSOM(shape=(4, 4), random_state=0).fit_transform(events).shape
        (200, 2)
    """

    def __init__(
        self,
        shape: Sequence[int] = (10, 10),
        *,
        epochs: int = 10,
        radii: Sequence[float] | None = None,
        init: Any = None,
        n_clusters: int | None = None,
        n_neighbors: int | None = None,
        boost: float = math.exp(-1),
        adjust: float = 1.0,
        device: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.shape = shape
        self.epochs = epochs
        self.radii = radii
        self.init = init
        self.n_clusters = n_clusters
        self.n_neighbors = n_neighbors
        self.boost = boost
        self.adjust = adjust
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> "EmbedSOM":
        """Trains the map.

        Args:
            X: The samples, [n_samples, n_features].
            y: Ignored.

        Returns:
            This estimator.
        """
        points = self._training_rows(X)
        random = check_random_state(self.random_state)
        given = isinstance(self.random_state, numbers.Integral)
        seed = self.random_state if given else random.randint(2**31 - 1)
        _core.som_first_radius(self.shape)  # checks the shape
        count = math.prod(integers(self.shape))
        if self.init is not None:
            init = check_array(self.init, dtype=points.dtype, input_name="init")
        elif len(points) < count:
            init = points[np.resize(random.permutation(len(points)), count)]
        else:
            init = None

        start, layout = plait.train_som(points, self.shape, epochs=0, init=init, seed=seed)
        self._embed(points[:0], start, layout)  # finds a bad parameter before the long work
        self._cluster(start)
        self.landmarks_, self.layout_ = plait.train_som(
            points, self.shape, epochs=self.epochs, radii=self.radii, init=start, device=self.device
        )
        self.clusters_ = self._cluster(self.landmarks_)
        self._n_features_out = layout.shape[1]
        return self

    def transform(self, X: Any) -> Host:
        """Places samples on the map.

        Args:
            X: The samples, [n_samples, n_features].

        Returns:
            Their positions, [n_samples, 2 or 3]: float32 for float32, and otherwise float64.
        """
        points = self._new_rows(X)
        wider = np.result_type(points, self.landmarks_)
        positions = self._embed(
            points.astype(wider, copy=False), self.landmarks_.astype(wider), self.layout_
        )
        return positions.astype(points.dtype, copy=False)

    def predict(self, X: Any) -> Host:
        """Gives each sample the cluster of its nearest landmark.

        Args:
            X: The samples, [n_samples, n_features].

        Returns:
            Their clusters, int64 [n_samples].
        """
        points = self._new_rows(X)
        wider = np.result_type(points, self.landmarks_)
        found = plait.knn(points.astype(wider, copy=False), self.landmarks_.astype(wider), 1)
        nearest = found.indices[:, 0]
        return np.where(nearest < 0, -1, self.clusters_[nearest])

    def fit_predict(self, X: Any, y: Any = None) -> Host:
        """Trains the map, and gives its samples their clusters.

        Args:
            X: The samples, [n_samples, n_features].
            y: Ignored.

        Returns:
            Their clusters, int64 [n_samples].
        """
        return self.fit(X).predict(X)

    def _cluster(self, landmarks: Host) -> Host:
        if self.n_clusters is None:
            return np.arange(len(landmarks))
        return plait.metacluster(landmarks, self.n_clusters)

    def _embed(self, points: Host, landmarks: Host, layout: Host) -> Host:
        return plait.embedsom(
            points,
            landmarks,
            layout,
            k=self.n_neighbors,
            boost=self.boost,
            adjust=self.adjust,
            device=self.device,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "n_clusters" not in state:  # pickled by 0.1.0
            state = {**state, "n_clusters": None}
            if "landmarks_" in state:
                state["clusters_"] = np.arange(len(state["landmarks_"]))
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
