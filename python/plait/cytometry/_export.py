"""Places an experiment's events on a map, and writes all the outputs in that one pass."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._extras import require
from plait._files import AnyPath
from plait._outputs import Output, expect_apart, expect_writable, staging
from plait._picture import Picture
from plait.cytometry._colors import NO_CLUSTERS, Colors, with_further
from plait.cytometry._csv import EventTable, write_counts, write_medians
from plait.cytometry._experiment import Experiment, Placed
from plait.cytometry._fcs_folder import FcsFolder, write_placed
from plait.cytometry._h5ad import AnnDataFile
from plait.cytometry._medians import Medians
from plait.cytometry._model import Model
from plait.cytometry._model_file import to_arrays
from plait.cytometry._options import words_of
from plait.cytometry._plot import MapPicture
from plait.cytometry._viewer.document import MAX_EVENTS, viewer_page
from plait.cytometry._viewer.sample import PageSample

Stage = Callable[[Output], BinaryIO]


class Summary(NamedTuple):
    """What `Export.write` found.

    Attributes:
        events: The number of events in each file, int64 [files].
        unplaced: How many events got no position, since a value was not finite.
        outside: How many lie outside the plot's frame, or None without a plot.
        counts: The events of each file in each cluster, int64 [files, clusters].
    """

    events: NDArray[np.int64]
    unplaced: int
    outside: int | None
    counts: NDArray[np.int64]


def _output(path: AnyPath | None, *endings: str) -> Output | None:
    return None if path is None else Output(path, *endings)


class Export:
    """The files to write for an experiment. They are checked at once, before any long work.

    Args:
        experiment: The files whose events they describe.
        output: A .csv with a row for each event, or an .h5ad, which needs anndata.
        counts: A .csv of the events of each file in each cluster.
        medians: A .csv of each cluster's median of each transformed channel.
        fcs: A folder for an FCS file of each input, with the map's channels added.
        plot: A picture, as .png, .jpg, .pdf or .svg. It needs matplotlib.
        html: A page in which the map can be explored. It needs plotly.
        save_model: An .npz for the model.
        color: A panel of the plot for each: a channel, "cluster", "file" or "density". The channels
            are added to `output`, `medians` and `html`.
        distance: Whether a .csv of events gives each one's distance to its landmark.
        keep: Further files that no output may replace, such as the model's own.
    """

    def __init__(
        self,
        experiment: Experiment,
        *,
        output: AnyPath | None = None,
        counts: AnyPath | None = None,
        medians: AnyPath | None = None,
        fcs: AnyPath | None = None,
        plot: AnyPath | None = None,
        html: AnyPath | None = None,
        save_model: AnyPath | None = None,
        color: Sequence[str] = (),
        distance: bool = False,
        keep: Sequence[AnyPath] = (),
    ) -> None:
        self._experiment, self._color, self._distance = experiment, words_of(color), distance
        self._output = _output(output, ".csv", ".h5ad")
        self._counts, self._medians = _output(counts, ".csv"), _output(medians, ".csv")
        self._html, self._saved = _output(html, ".html"), _output(save_model, ".npz")
        self._plot = None if plot is None else Picture(Path(plot))
        self._fcs = None if fcs is None else FcsFolder(Path(fcs), experiment.files)
        if self._output and self._output.ending == ".h5ad":
            require("anndata.io", "h5ad")
        if self._html:
            require("plotly", "viewer")
        single = self._output, self._counts, self._medians, self._html, self._saved, self._plot
        outputs = [*filter(None, single), *(self._fcs.outputs if self._fcs else [])]
        paths = [source for source in experiment.files if isinstance(source, Path)]
        expect_apart([*paths, *map(Path, keep)], outputs)
        with self._folder():
            for each in outputs:
                expect_writable(each)

    def _folder(self) -> AbstractContextManager[None]:
        return self._fcs.present() if self._fcs else nullcontext()

    def write(self, model: Model, *, seed: int = 0, device: Any = None) -> Summary:
        """Places every event, a file at a time, and writes the outputs.

        The outputs take their places together, once all are whole. After an error none has changed.

        Args:
            model: The map, which must suit the experiment as for `Experiment.apply`.
            seed: Picks the events that the page shows, if it cannot show all.
            device: A GPU, such as "cuda", that places the events.

        Returns:
            The numbers of events.
        """
        if model.clusters is None and (self._counts or self._medians):
            raise ValueError(NO_CLUSTERS)
        first = self._experiment._files.read(0, model.preparation.scale)
        colors = Colors(self._color, first, model)
        del first
        with self._folder(), staging() as stage, ExitStack() as cleanup:
            if self._saved:
                arrays: dict[str, Any] = to_arrays(vars(model))
                np.savez(stage(self._saved), **arrays)
            writers = _Writers(self, model, colors, seed, stage, cleanup)
            for placed in self._experiment._place(model, colors.channels, device):
                writers.add(placed)
                del placed  # so that two files are never held
            return writers.finish()


class _Writers:
    """The state of one pass of an `export`. It opens files by `stage`, and `cleanup` frees it."""

    def __init__(
        self, export: Export, model: Model, colors: Colors, seed: int, stage: Stage,
        cleanup: ExitStack,
    ) -> None:  # fmt: skip
        self._export, self._model, self._colors = export, model, colors
        self._seed, self._stage = seed, stage
        self._names = names = export._experiment.names
        self._channels: list[str] = []
        self._totals = np.zeros(len(names), np.int64)
        self._counts = np.zeros((len(names), model.cluster_count), np.int64)
        self._unplaced = 0
        self._table: AnnDataFile | EventTable | None = None
        if export._output and export._output.ending == ".h5ad":
            self._table = AnnDataFile(stage(export._output), names, model)
            cleanup.callback(self._table.discard)
        elif export._output:
            self._table = EventTable(stage(export._output), names, export._distance)
        self._medians = None
        if model.cluster_count and (user := export._medians or export._html):
            medians = Medians(model.cluster_count, user.path.resolve().parent)
            self._medians = cleanup.enter_context(closing(medians))
        self._sample = PageSample(MAX_EVENTS, seed) if export._html else None
        self._picture: MapPicture | None = None

    def add(self, placed: Placed) -> None:
        """Gives the file `placed` to each output."""
        export, events = self._export, placed.events
        self._totals[placed.place] = len(events.values)
        self._unplaced += int(np.count_nonzero(events.landmark < 0))
        if events.cluster is not None:
            counts = np.bincount(events.cluster + 1, minlength=self._counts.shape[1] + 1)
            self._counts[placed.place] = counts[1:]
        if self._table:
            self._table.add(placed)
        if export._fcs:
            with self._stage(export._fcs.outputs[placed.place]) as file:
                write_placed(file, placed)
        if export._plot:
            self._picture = self._picture or MapPicture(
                self._model.layout, self._colors.panels(placed, self._names)
            )
            self._picture.add(events.positions, self._colors.values(placed))
        if self._medians or self._sample:
            self._channels, values = with_further(placed, self._model.channels)
            if self._medians and events.cluster is not None:
                self._medians.add(values, events.cluster)
            if self._sample:
                self._sample.add(placed, values)

    def finish(self) -> Summary:
        """Writes the outputs that need all files, and returns the numbers of events."""
        export, stage, names = self._export, self._stage, self._names
        if isinstance(self._table, AnnDataFile):
            self._table.close()
        medians = self._medians.compute() if self._medians else None
        if export._counts:
            write_counts(stage(export._counts), names, self._counts, self._totals)
        if export._medians and medians is not None:
            write_medians(stage(export._medians), self._channels, medians, self._counts.sum(axis=0))
        source = names[0] if len(names) == 1 else f"{len(names)} files"
        if export._plot and self._picture:
            export._plot.figure.clear()
            self._picture.draw(export._plot.figure, f"{source}: {self._totals.sum():,} events")
            export._plot.save(stage(export._plot))
        if export._html and self._sample:
            page = viewer_page(
                channels=self._channels, files=names, totals=self._totals.tolist(),
                medians=medians, seed=self._seed, title=source, **self._sample.arrays,
            )  # fmt: skip
            stage(export._html).write(page.encode(errors="replace"))
        outside = self._picture.outside if self._picture else None
        return Summary(self._totals, self._unplaced, outside, self._counts)
