"""Lets PyTorch find the features inside a sparse tensor.

DistributedDataParallel searches a model's output for tensors: among a dataclass's fields for
`find_unused_parameters`, and as a pytree for `static_graph`. So a sparse tensor is both.
"""

from collections.abc import Iterable
from typing import Any

from torch.utils._pytree import register_pytree_node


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
