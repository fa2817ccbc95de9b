"""Lets PyTorch, and `compile`, find the parts of a sparse tensor.

DistributedDataParallel searches a model's output for tensors: among a dataclass's fields for
`find_unused_parameters`, and as a pytree for `static_graph`. So a sparse tensor is both.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from torch.utils._pytree import register_pytree_node

from plait.nn._coordinate_set import CoordinateSet
from plait.nn._one_graph import is_exporting, refuse

SetOf = Callable[[CoordinateSet], CoordinateSet]


def place_of(wanted: CoordinateSet | None, sets: Sequence[CoordinateSet]) -> int | None:
    """Finds a set by identity, in a way that torch.compile can trace."""
    for place, known in enumerate(sets):
        if known is wanted:
            return place
    return None


def refuse_export(subject: str) -> None:
    """An exported program would hold all but the features of a sparse tensor as constants."""
    if is_exporting():
        refuse(f"{subject} as a result", "return its features and coordinates")


def _flatten_with_keys(tensor: Any) -> NoReturn:
    """torch.export calls this for its arguments, before it begins to trace."""
    raise ValueError(
        f"{type(tensor).__name__}: it has no key paths, and cannot be an export's argument; "
        "pass features and coordinates"
    )


class Container:
    """The base of a sparse tensor. A subclass is a dataclass whose only field is its features."""

    _suits_graphs = False
    """Whether it has `_assembled`, so that a compiled model takes it within one graph."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        register_pytree_node(
            cls, cls._flatten, cls._unflatten, flatten_with_keys_fn=_flatten_with_keys
        )

    def _flatten(self) -> tuple[list[Any], Any]:
        """Returns the pytree's leaves, which are [features], and the rest of the tensor."""
        raise NotImplementedError

    @classmethod
    def _unflatten(cls, leaves: Iterable[Any], rest: Any) -> Any:
        """Rebuilds a tensor from what `_flatten` gave. The leaf may have become any object."""
        raise NotImplementedError

    def _parts(self) -> tuple[Any, Sequence[CoordinateSet]]:
        """Returns the features and every set that the tensor holds, the features' own first."""
        raise NotImplementedError

    def _settings(self) -> Any:
        """Returns the rest of what a model could read of the tensor."""
        raise NotImplementedError

    @classmethod
    def _assembled(cls, features: Any, sets: Sequence[CoordinateSet], settings: Any) -> Any:
        """Makes a tensor from what `_parts` and `_settings` gave. A graph can trace it."""
        raise NotImplementedError

    def _replaced(self, features: Any, set_of: SetOf) -> Any:
        """Returns a copy with other features, and with `set_of` applied to each of its sets."""
        raise NotImplementedError

    def _is_pooled(self) -> bool:
        """Whether the features have a row for each cloud, and so lie on none of the sets."""
        return False

    def _suits_engine(self, own: CoordinateSet) -> bool:
        """Whether the engine treats the rows of this tensor, on the set `own`, as its layers do."""
        return True
