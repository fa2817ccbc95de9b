"""What the words of --color stand for: channels, or the clusters, the files and the density."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait.cytometry._channels import Channels, one_line
from plait.cytometry._experiment import Placed
from plait.cytometry._model import Model
from plait.cytometry._panels import Density, Expression, Groups, Panel
from plait.cytometry._preparation import Channel, display_names

GROUPINGS = ("cluster", "file", "density")
NO_CLUSTERS = "--counts, --medians and --color cluster need clusters; give --clusters"


def _formula(channel: Channel) -> str:
    """A panel's heading, such as "arcsinh(CD4 / 150)"."""
    name, (function, parameters) = channel.label or channel.name, channel.transform
    if function == "arcsinh":
        return f"arcsinh({name} / {parameters[0]:g})"
    return name if function == "none" else f"{function}({name})"


class Colors:
    """The panels that were asked for. A file's channel comes before a grouping of the same name,
    but for the clusters of a model that has some.

    Args:
        words: Names or labels of channels, or `GROUPINGS`.
        table: The experiment's first file.
        model: The map.

    Attributes:
        channels: The words that stand for channels.
    """

    def __init__(self, words: Sequence[str], table: Channels, model: Model) -> None:
        self._model = model
        self._words = list(dict.fromkeys(table.split(words)))
        groupings = {word for word in GROUPINGS if not table.find(word)}
        if model.clusters is not None:
            groupings.add("cluster")
        elif "cluster" in groupings and "cluster" in self._words:
            raise ValueError(NO_CLUSTERS)
        self.channels = [word for word in self._words if word not in groupings]

    def panels(self, placed: Placed, files: list[str]) -> list[tuple[str, Panel]]:
        """Returns each panel after its heading, given any file as `placed`, and all `files`."""
        panels: dict[str, tuple[str, Panel]] = {}
        for word in self._words:
            if word in self.channels:
                (channel,) = (channel for channel in placed.colors if channel.word == word)
                panels[word] = _formula(channel), Expression()
            elif word == "cluster":
                panels[word] = word, Groups([*map(str, range(self._model.cluster_count))], True)
            elif word == "file":
                panels[word] = word, Groups([*map(one_line, files)], False)
            else:
                panels[word] = word, Density()
        return list(panels.values()) or [("density", Density())]

    def values(self, placed: Placed) -> list[NDArray[Any]]:
        """Returns what each panel takes of the file `placed`."""
        file = np.full(len(placed.events.values), placed.place)
        known: dict[str, Any] = {"cluster": placed.events.cluster, "file": file, "density": file}
        known |= {channel.word: values for channel, values in placed.colors.items()}
        return [known[word] for word in self._words] or [file]


def with_further(placed: Placed, mapped: Sequence[Channel]) -> tuple[list[str], NDArray[Any]]:
    """Returns the names and values of the `mapped` channels of `placed`, and then of the others."""
    names = display_names([*mapped, *placed.further])
    arrays = [placed.events.values, *placed.further.values()]
    return names, np.column_stack(arrays) if placed.further else arrays[0]
