"""Lets PyTorch, and `compile`, find the parts of a sparse tensor.

DistributedDataParallel searches a model's output for tensors: among a dataclass's fields for
`find_unused_parameters`, and as a pytree for `static_graph`. So a sparse tensor is both.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torch.utils._pytree import register_pytree_node

from plait.nn._coordinate_set import CoordinateSet

SetOf = Callable[[CoordinateSet], CoordinateSet]


class Container:
    """The base of a sparse tensor. A subclass is a dataclass whose only field is its features."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        register_pytree_node(cls, cls._flatten, cls._unflatten)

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

    def _replaced(self, features: Any, set_of: SetOf) -> Any:
        """Returns a copy with other features, and with `set_of` applied to each of its sets."""
        raise NotImplementedError

    def _suits_engine(self, own: CoordinateSet) -> bool:
        """Whether the engine treats the rows of this tensor, on the set `own`, as its layers do."""
        return True
