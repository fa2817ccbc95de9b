"""The choices by which tables are read and prepared."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from plait._files import AnyPath
from plait.cytometry._transforms import Transform
from plait.io._spillover_file import SpilloverMatrix, checked_matrix, read_spillover


def words_of(names: str | Sequence[str]) -> list[str]:
    """Returns `names` as a list, also if there is only one."""
    return [names] if isinstance(names, str) else [str(name) for name in names]


@dataclass(frozen=True)
class Options:
    """The checked arguments of `Experiment`, which describes them. None leaves one to the files."""

    channels: list[str] | None = None
    exclude: list[str] = field(default_factory=list)
    transform: Transform | None = None
    transforms: dict[str, Transform] = field(default_factory=dict)
    compensate: bool | None = None
    spillover: SpilloverMatrix | None = None
    ignore_labels: bool = False
    dataset: int | None = None
    text: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        *,
        channels: Sequence[str] | None,
        exclude: Sequence[str],
        transform: str | Transform | None,
        transforms: Mapping[str, str | Transform] | None,
        compensate: bool | None,
        spillover: AnyPath | SpilloverMatrix | None,
        ignore_labels: bool,
        dataset: int | None = None,
        **text: Any,
    ) -> "Options":
        """Returns the options for the arguments of `Experiment`."""
        if spillover is not None and compensate is not None and not compensate:
            raise ValueError("--spillover gives a matrix, but --no-compensate forbids its use")
        if isinstance(spillover, str | os.PathLike):
            spillover = read_spillover(spillover)
        return cls(
            None if channels is None else words_of(channels),
            words_of(exclude),
            None if transform is None else Transform.parse(transform),
            {word: Transform.parse(given) for word, given in (transforms or {}).items()},
            compensate if spillover is None else True,
            None if spillover is None else checked_matrix(*spillover),
            ignore_labels,
            dataset,
            {name: value for name, value in text.items() if value is not None},
        )
