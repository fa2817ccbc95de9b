"""Trains a model on an experiment's events."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _core
from plait._arguments import checked, integer, integers
from plait._embedsom import default_radii, metacluster, train_som
from plait._progress import report
from plait.cytometry._channels import Channels
from plait.cytometry._experiment import Events
from plait.cytometry._layout import Layout, checked_layout
from plait.cytometry._model import Model
from plait.cytometry._preparation import Channel, Preparation, to_points
from plait.cytometry._transforms import Transform
from plait.io._table import Table

_BLOCK = 1 << 14  # events summed at a time


def weights_of(channels: Sequence[Channel], weights: Mapping[str, float]) -> list[float]:
    """Returns a weight for each of the `channels`, from `weights` by name or label, or else 1."""
    labels = {f"p{n}s": channel.label for n, channel in enumerate(channels, 1)}
    names = [channel.name for channel in channels]
    table = Channels(Table(np.empty((0, len(names))), names, labels), "--weights: the map")
    result = [1.0] * len(channels)
    for column, (word, weight) in zip(table.columns(list(weights)), weights.items(), strict=True):
        if not 0 <= weight <= 1e9:
            raise ValueError(f"the weight of {word!r} must be from 0 to 1e9, got {weight}")
        result[column] = float(weight)
    if not any(result):
        raise ValueError("--weights gives every channel the weight 0")
    return result


def expect_map_settings(
    grid: tuple[int, ...], *, clusters: int | None, layout: Layout | None, **projection: Any
) -> None:
    """Refuses, before a map is trained, what it would refuse afterwards.

    Args:
        grid: The map's shape.
        clusters: The argument of `Model.with_clusters`, or None.
        layout: That of `Model.with_layout`, or None.
        **projection: Those of `Model.with_projection`.
    """
    _core.som_first_radius(grid)  # checks it
    count = math.prod(grid)
    if clusters is not None:
        if clusters > count:
            raise ValueError(
                f"--clusters asks for {clusters} clusters, but the map has only {count} landmarks; "
                "ask for fewer, or choose a larger --grid"
            )
        metacluster(np.zeros((count, 0)), count)  # checks its limit
    given = checked_layout("grid" if layout is None else layout, grid)
    positions = np.zeros((count, len(grid))) if isinstance(given, str) else given
    blank = Preparation(False, False, Transform(), "unknown")
    Model(np.zeros((count, 1)), positions, grid, (), blank).with_projection(**projection)


def _moments(values: NDArray[Any]) -> tuple[list[float], list[float]]:
    """Each column's mean and standard deviation over the finite rows. A constant one's is 1."""
    blocks = [values[first : first + _BLOCK] for first in range(0, len(values), _BLOCK)]
    finite = [np.isfinite(block).all(axis=1) for block in blocks]
    count = max(sum(map(np.count_nonzero, finite)), 1)
    pairs = list(zip(blocks, finite, strict=True))
    # Measured from one of the rows, a constant column's sums are exactly 0.
    origin = next((b[rows][0] for b, rows in pairs if rows.any()), values[0]).astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        means = origin + np.sum([(b[rows] - origin).sum(0) for b, rows in pairs], axis=0) / count
        squares = np.sum([np.square(b[rows] - means).sum(0) for b, rows in pairs], axis=0)
    if not np.isfinite(squares).all():
        raise ValueError("cannot standardise: the events are not finite, or are too large")
    return means.tolist(), np.where(squares > 0, np.sqrt(squares / count), 1).tolist()


def train(
    events: Events,
    grid: Sequence[int] = (16, 16),
    *,
    epochs: int = 10,
    seed: int = 0,
    standardize: bool = False,
    weights: Mapping[str, float] | None = None,
    device: Any = None,
) -> Model:
    """Trains a self-organising map. Events with a value that is not finite are skipped.

    Args:
        events: What `Experiment.read` gave.
        grid: The number of landmarks along each of the map's 2 or 3 axes.
        epochs: The number of passes over the events.
        seed: Picks the starting landmarks.
        standardize: Whether each channel is brought to mean 0 and deviation 1 over these events.
        weights: Factors for some channels, by name or label, which apply after that. A channel of
            weight 0 does not shape the map, but is in every output.
        device: A GPU, such as "cuda", that does the work.

    Returns:
        The map on its grid, without clusters.

    Examples:
        >>> import numpy as np
        >>> from plait.cytometry import Experiment
        >>> from plait.io import Table
        >>> table = Table(np.random.default_rng(0).random((200, 3)), ["CD3", "CD4", "CD8"], {})
        >>> model = train(Experiment(table).read(), (4, 4)).with_clusters(3)
        >>> np.unique(model.apply(table).cluster).tolist()
        [0, 1, 2]
    """
    _core.som_first_radius(grid)  # checks it
    shape = tuple(integers(grid))
    if checked("train: epochs", integer, epochs) < 0:
        raise ValueError(f"train: epochs must not be negative, got {epochs}")
    if len(events.values) < math.prod(shape):
        raise ValueError(
            f"{len(events.values)} events are too few for {math.prod(shape)} landmarks; "
            "choose a smaller --grid"
        )
    factors, count = weights_of(events.channels, weights or {}), len(events.channels)
    means, deviations = _moments(events.values) if standardize else ([0.0] * count, [1.0] * count)
    channels = tuple(
        channel._replace(mean=mean, deviation=deviation, weight=weight)
        for channel, mean, deviation, weight in zip(
            events.channels, means, deviations, factors, strict=True
        )
    )
    points = to_points(events.values, channels)
    som = train_som(points, shape, epochs=0, seed=seed)
    for epoch, radius in enumerate(default_radii(shape, epochs)):  # so that progress shows
        report(epoch, epochs)
        som = train_som(points, shape, radii=[radius], init=som.landmarks, device=device)
    return Model(som.landmarks, som.layout, shape, channels, events.preparation)
