"""The steps between a file and the points of a map, as a model keeps them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._files import printable
from plait.cytometry._transforms import Transform
from plait.io._spillover_file import SpilloverMatrix


class Preparation(NamedTuple):
    """The steps that are the same for all files on one map.

    Attributes:
        scale: Whether FCS files give scale values, or their stored ones.
        compensate: Whether files are compensated.
        transform: That of each channel which has no other.
        source: What the first file held: "raw" or "transformed" FCS data, or "unknown".
        spillover: The matrix that compensates them, or None for each file's own.
        others: Pairs of a name or label and a transform, for channels that the map does not use.
    """

    scale: bool
    compensate: bool
    transform: Transform
    source: str
    spillover: SpilloverMatrix | None = None
    others: tuple[tuple[str, Transform], ...] = ()


class Channel(NamedTuple):
    """A channel of a map. The map sees (transformed value - mean) / deviation * weight.

    Attributes:
        word: The name or label by which the channel is found in each file.
        name: Its name in the first file.
        label: Its label, or "" if no file had one.
        transform: What is applied to its values.
        mean: That of the transformed training events if they were standardised, and else 0.
        deviation: Their standard deviation if they were standardised, and else 1.
        weight: How much it counts in distances.
    """

    word: str
    name: str
    label: str
    transform: Transform
    mean: float = 0.0
    deviation: float = 1.0
    weight: float = 1.0


def to_points(values: NDArray[Any], channels: Sequence[Channel]) -> NDArray[Any]:
    """Returns the transformed `values` of `channels` as the map sees them, in the same type."""
    means = np.array([channel.mean for channel in channels], values.dtype)
    factors = np.array([channel.weight / channel.deviation for channel in channels], values.dtype)
    if not means.any() and (factors == 1).all():
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        points: NDArray[Any] = values - means
        points *= factors
    return points


def distinct(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """Returns `names`, with _2, _3, ... after each that repeats one of them or of `taken`."""
    used, result = set(taken), []
    turns: Counter[str] = Counter()
    for name in names:
        unique = name
        while unique in used:
            turns[name] += 1
            unique = f"{name}_{turns[name] + 1}"
        used.add(unique)
        result.append(unique)
    return result


def display_names(channels: Sequence[Channel]) -> list[str]:
    """Returns what outputs call the `channels`: by label, or by name if that tells them apart."""
    times = Counter(channel.label or channel.name for channel in channels)
    return distinct(
        [printable(c.label if c.label and times[c.label] == 1 else c.name) for c in channels]
    )
