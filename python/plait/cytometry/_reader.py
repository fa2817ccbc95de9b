"""Brings several tables onto the same channels and scales."""

from collections import Counter
from collections.abc import Sequence

from plait.cytometry._channels import Channels, one_line
from plait.cytometry._files import Files
from plait.cytometry._preparation import Channel, Preparation
from plait.cytometry._transforms import Transform
from plait.io._fcs_channels import Kind
from plait.io._table import STATE


def _source(table: Channels) -> str:
    if not (table.is_fcs and len(table.values)):
        return "unknown"
    return "transformed" if table.is_transformed else "raw"


def _option(transform: Transform) -> str:
    """The command's option that asks for `transform`."""
    if transform.function == "logicle":
        return "--logicle " + ",".join(str(transform).split()[1:])
    return "--arcsinh " + str(transform).removeprefix("arcsinh ")


class TableReader:
    """One pass over some tables, which refuses those that cannot be compared.

    Args:
        files: The tables, and the options.
        preparation: A model's. Without one, the options and the first file decide.
    """

    def __init__(self, files: Files, preparation: Preparation | None = None) -> None:
        self.files, self.options = files, files.options
        self._preparation = preparation
        self._first: str | None = None  # the file that decided, or None for a model
        self._reasons = {"compensate": "as in the model", "transform": "as in the model"}
        # By a word and its turn among equal words: the first label seen, and where.
        self._labels: dict[tuple[str, int], tuple[str, str]] = {}
        self._unmatched: dict[str, str] | None = None  # hints for excluded words that no file had
        self._has_fcs = False

    @property
    def preparation(self) -> Preparation:
        """The steps, which are known once a file has been read."""
        assert self._preparation
        return self._preparation

    def read(self, place: int) -> Channels:
        """Returns the table at `place`, which compensates if that is one of the steps."""
        table = self.files.read(place, self._preparation is None or self.preparation.scale)
        self._has_fcs |= table.is_fcs
        excluded = self.options.exclude if self._unmatched is None else list(self._unmatched)
        self._unmatched = {w: table.hint(w) for w in table.split(excluded) if not table.find(w)}
        if self._preparation is None:
            self._decide(table)
        elif self._first is None:
            self._expect_like_model(table)
        elif len(table.values):
            self._expect_like_first(table)
        self._set_spillover(table)
        return table

    def _set_spillover(self, table: Channels) -> None:
        matrix = self.options.spillover or self.preparation.spillover
        table.spillover = None
        if table.keywords.get(STATE) == "compensated":
            if matrix or not self.preparation.compensate:
                raise ValueError(f"{table.path} is compensated already; read it without that")
        elif self.preparation.compensate:
            trained = "the model was trained on compensated values"
            step = "--spillover" if self.options.spillover else "--compensate"
            try:
                table.spillover = table.spillover_by(matrix)
            except ValueError as error:
                cause = step if self._first or self.options.spillover else trained
                raise ValueError(f"{cause}: {table.path}: cannot compensate: {error}") from None

    def _decide(self, table: Channels) -> None:
        options = self.options
        asked = "by the matrix that was given" if options.spillover else "as asked"
        compensate, self._reasons["compensate"] = (
            table.usual_compensation()
            if options.compensate is None
            else (bool(options.compensate), asked)
        )
        transform, self._reasons["transform"] = (
            table.usual_transform()
            if options.transform is None
            else (options.transform, "as asked")
        )
        self._preparation = Preparation(
            True, compensate, transform, _source(table), options.spillover
        )
        self._first = table.path

    def _expect_like_first(self, table: Channels) -> None:
        """Refuses a file whose defaults would put its events on another scale than the first's."""
        usual = self.preparation
        if self.options.transform is None:
            transform, reason = table.usual_transform()
            if transform != usual.transform:
                raise ValueError(
                    f"{self._first} would get the transform {usual.transform} "
                    f"({self._reasons['transform']}), but {table.path} {transform} ({reason}); "
                    "if their values are alike, give one --arcsinh for both"
                )
        if self.options.compensate is None:
            compensate, reason = table.usual_compensation()
            if compensate != usual.compensate:
                can, cannot = (table.path, self._first) if compensate else (self._first, table.path)
                raise ValueError(
                    f"{can} would be compensated, but not {cannot} "
                    f"({self._reasons['compensate'] if compensate else reason}); "
                    "--no-compensate or --compensate treats them alike"
                )

    def _expect_like_model(self, table: Channels) -> None:
        """Refuses to transform a file twice, or to lay raw values on a map of transformed ones."""
        found, trained = _source(table), self.preparation.source
        if self.options.transform is None and {found, trained} == {"raw", "transformed"}:
            option = _option(self.preparation.transform)
            raise ValueError(
                f"the model was trained on files of {trained} values, but those of {table.path} "
                f"look {found}; if they are alike, say so with {option}"
            )

    def excluded(self, table: Channels) -> set[int]:
        """Returns the columns of `table` that the option exclude names."""
        return {column for word in table.split(self.options.exclude) for column in table.find(word)}

    def choose(self, table: Channels) -> list[str]:
        """Returns the names or labels that the options, or else the defaults, pick in `table`."""
        if self.options.channels is not None:
            words = table.split(self.options.channels)
            if not words:
                raise ValueError("--channels names no channel")
            columns = table.columns(words)
        else:
            columns = table.usual_columns()
            words = [table.names[column] for column in columns]
        excluded = self.excluded(table)
        words = [word for word, c in zip(words, columns, strict=True) if c not in excluded]
        if not words:
            raise ValueError(f"--exclude leaves no channel of {table.path}")
        return words

    def describe(self, table: Channels, words: list[str], mapped: bool = True) -> list[Channel]:
        """Finds channels, and their transforms.

        Args:
            table: The file that has them.
            words: Their names or labels.
            mapped: Whether distances use them. If not, a clock or a bookkeeping channel has no
                transform unless one names it.

        Returns:
            A channel for each word.
        """
        own = {column: t for word, t in self.preparation.others for column in table.find(word)}
        asked = self.options.transforms
        own |= zip(table.columns(list(asked)), asked.values(), strict=True)
        channels = []
        for word, column in zip(words, table.columns(words), strict=True):
            plain = not mapped and table.kinds[column] in (Kind.CLOCK, Kind.BOOKKEEPING)
            transform = own.get(column, Transform() if plain else self.preparation.transform)
            channels.append(Channel(word, table.names[column], table.labels[column], transform))
        return channels

    def expect_labels(self, words: list[str], labels: list[str], owner: str) -> None:
        """Refuses a channel that carries another marker than it did before.

        Args:
            words: The names or labels by which channels were chosen.
            labels: Their labels, of which empty ones agree with any.
            owner: The file or model that has those labels.
        """
        times: Counter[str] = Counter()
        for word, label in zip(words, labels, strict=True):
            times[word] += 1
            if label and not self.options.ignore_labels:
                known, first = self._labels.setdefault((word, times[word]), (label, owner))
                if known.casefold().split() != label.casefold().split():
                    raise ValueError(
                        f"the channel {word!r} is labelled {known!r} in {first}, but {label!r} in "
                        f"{owner}; choose shared markers by label with --channels, or allow it "
                        "with --ignore-labels"
                    )

    def columns(self, table: Channels, words: list[str]) -> list[int]:
        """Returns the columns of `table` for `words`, whose labels must be as in earlier files."""
        columns = table.columns(words)
        self.expect_labels(words, [table.labels[column] for column in columns], table.path)
        return columns

    def finish(self) -> None:
        """Refuses a word of the option exclude that was in none of the files."""
        for word, hint in (self._unmatched or {}).items():
            near = hint.partition(" Its channels")[0] if "did you mean" in hint[:20] else ""
            raise ValueError(f"--exclude names {word!r}, which no file has{near}")

    def choices(self, channels: Sequence[Channel]) -> dict[str, str]:
        """Returns the steps and their reasons, by step, with the transforms that the `channels`
        have of their own. Plain tables that got no step have none."""
        if not self._preparation:
            return {}
        steps, usual, choices = self.preparation, self.preparation.transform, {}
        if self._has_fcs:
            choices["values"] = "scale" if steps.scale else "stored"
        if self._has_fcs or steps.compensate:
            reason = one_line(self._reasons["compensate"])
            choices["compensated"] = f"{'yes' if steps.compensate else 'no'} ({reason})"
        own = [f"{one_line(c.word)}: {c.transform}" for c in channels if c.transform != usual]
        if self._has_fcs or own or usual != Transform():
            choices["transform"] = "; ".join([f"{usual} ({self._reasons['transform']})", *own])
        return choices
