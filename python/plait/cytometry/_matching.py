"""Holds files and options against a trained map, whose channels and steps are settled."""

from collections.abc import Sequence

from plait.cytometry._channels import Channels
from plait.cytometry._files import Files
from plait.cytometry._options import Options
from plait.cytometry._preparation import Channel, Preparation
from plait.cytometry._reader import TableReader


def _expect_same_steps(options: Options, steps: Preparation) -> None:
    if options.transform not in (None, steps.transform):
        option = "--logicle" if "logicle" in str(options.transform) else "--arcsinh"
        raise ValueError(f"{option} differs from the model, whose transform is {steps.transform}")
    if options.compensate not in (None, steps.compensate):
        option = "--spillover" if options.spillover else "--compensate"
        option, trained = ("--no-compensate", "with") if steps.compensate else (option, "without")
        raise ValueError(
            f"{option} differs from the model, which was trained {trained} compensation"
        )


class ModelReader(TableReader):
    """One pass over some tables, which prepares them as a map's training events were.

    Args:
        files: The tables, and options that must agree with the map.
        channels: The map's.
        preparation: The map's.
    """

    def __init__(self, files: Files, channels: Sequence[Channel], preparation: Preparation) -> None:
        _expect_same_steps(files.options, preparation)
        super().__init__(files, preparation)
        self._channels = channels
        self._words = [channel.word for channel in channels]
        self.expect_labels(self._words, [channel.label for channel in channels], "the model")

    def mapped(self, table: Channels) -> dict[int, Channel]:
        """Returns the map's channels, by their columns in `table`."""
        other = f"the model was trained on other channels ({', '.join(self._words)})"
        try:
            trained = set(table.columns(self._words))
        except ValueError as error:
            raise ValueError(f"{other}: {error}") from None
        if trained & self.excluded(table):
            raise ValueError(f"{other} than --exclude leaves")
        if self.options.channels is not None:
            if trained != set(table.columns(self.choose(table))):
                raise ValueError(f"{other} than --channels names")
        elif table.unnamed and set(table.usual_columns()) - trained - self.excluded(table):
            raise ValueError(f"{other}: {table.path} has {len(table.names)} columns without names")
        mapped = dict(zip(self.columns(table, self._words), self._channels, strict=True))
        for word, asked in self.options.transforms.items():
            for known in (mapped[c].transform for c in table.find(word) if c in mapped):
                if known != asked:
                    raise ValueError(f"the transform of {word!r} differs from the model's, {known}")
        return mapped
