"""spconv's containers and layers on features."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch

from plait._pickled import Versioned
from plait.compat.spconv._tensor import SparseConvTensor
from plait.nn._batch_norm import SYNCHRONIZED, MarkedNorm
from plait.nn._native_norm import normalized
from plait.nn._stock_layers import call_layer, norm_and_relu

__all__ = [
    "RemoveGrid",
    "SparseBatchNorm",
    "SparseIdentity",
    "SparseModule",
    "SparseReLU",
    "SparseSequential",
    "SparseSyncBatchNorm",
    "ToDense",
    "assign_name_for_sparse_modules",
    "is_spconv_module",
]


class SparseModule(Versioned, torch.nn.Module):
    """The base of a module that `SparseSequential` gives the whole tensor, not its features."""

    def __init__(self, name: str | None = None) -> None:
        """Makes the module.

        Args:
            name: A label, which is only stored.
        """
        super().__init__()
        self.name = name
        self._sparse_unique_name = ""


class SparseSequential(SparseModule):
    """Runs modules in turn. Those that are not sparse get the tensor's features.

    Args:
        *args: Modules, or one OrderedDict of them.
        **kwargs: More modules, under their names.
    """

    def __init__(self, *args: Any, **kwargs: torch.nn.Module) -> None:
        super().__init__()
        named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, module in [*(args[0].items() if named else enumerate(args)), *kwargs.items()]:
            self.add(module, str(name))

    def add(self, module: torch.nn.Module, name: str | None = None) -> None:
        """Appends a module.

        Args:
            module: The module.
            name: Its name, which defaults to its position.
        """
        name = str(len(self)) if name is None else name
        if name in self._modules:
            raise ValueError(f"SparseSequential: it already has a module named {name!r}")
        self.add_module(name, module)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[torch.nn.Module]:
        yield from self._modules.values()

    def __getitem__(self, index: int) -> torch.nn.Module:
        return list(self)[index]

    def forward(self, input: Any) -> Any:
        """Runs the modules in turn.

        Args:
            input: A `SparseConvTensor`, or whatever the first module takes.

        Returns:
            The last module's result.
        """
        is_own = False  # whether this loop made `input`, so that nothing else holds it
        modules: list[Any] = [*self._modules.values(), None]
        has_run = False  # whether the module ran with the one before it
        for module, following in zip(modules[:-1], modules[1:]):  # noqa: B905, RUF007  # for dynamo
            if has_run:
                has_run = False
            elif isinstance(module, _SPARSE) or not isinstance(input, SparseConvTensor):
                input, is_own = module(input), False
            else:
                fused = norm_and_relu(module, following, input.features)
                has_run = fused is not None
                features = call_layer(module, input.features) if fused is None else fused
                if is_own:
                    input.features = features
                else:
                    input = input.replace_feature(features)
                    is_own = type(input) is SparseConvTensor  # a subclass may have its own way
        return input


class _OnFeatures(torch.nn.Module):
    def forward(self, input: Any) -> Any:
        """Applies PyTorch's layer to the features.

        Args:
            input: A `SparseConvTensor`, or a dense tensor.

        Returns:
            The new features on the same indices, or a dense tensor for a dense one.
        """
        if isinstance(input, SparseConvTensor):
            result = self._normalized(input.features)
            if result is None:
                result = super().forward(input.features)
            return input.replace_feature(result)
        return super().forward(input)

    def _normalized(self, features: torch.Tensor) -> torch.Tensor | None:
        """The result of the engine's kernels, or None if PyTorch's must serve."""
        return None


_SPARSE = (SparseModule, _OnFeatures)


class _Norm(_OnFeatures, MarkedNorm):
    _mark = "_takes_spconv"


class SparseBatchNorm(_Norm, torch.nn.BatchNorm1d):
    """`torch.nn.BatchNorm1d`, with its arguments, on a sparse tensor's features."""

    def _normalized(self, features: torch.Tensor) -> torch.Tensor | None:
        return normalized(self, features)


class SparseSyncBatchNorm(_Norm, torch.nn.SyncBatchNorm):
    """`torch.nn.SyncBatchNorm`, with its arguments, on a sparse tensor's features."""


SYNCHRONIZED[_Norm._mark] = SparseSyncBatchNorm


class SparseReLU(_OnFeatures, torch.nn.ReLU):
    """`torch.nn.ReLU`, with its arguments, on a sparse tensor's features."""


class SparseIdentity(torch.nn.Identity):
    """Returns its input."""


class ToDense(SparseModule):
    """Gives a sparse tensor's dense form, [B, C, ...]."""

    def forward(self, x: SparseConvTensor) -> torch.Tensor:
        """Scatters the features into a grid of zeros.

        Args:
            x: A `SparseConvTensor`.

        Returns:
            [B, C, *spatial_shape].
        """
        return x.dense()


class RemoveGrid(SparseModule):
    """Drops a sparse tensor's `grid`."""

    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        """Sets `grid` to None.

        Args:
            x: A `SparseConvTensor`.

        Returns:
            The same tensor.
        """
        x.grid = None
        return x


def assign_name_for_sparse_modules(module: torch.nn.Module) -> None:
    """Gives each sparse module of a model its path, as `_sparse_unique_name`.

    Args:
        module: The model.
    """
    for path, member in module.named_modules():
        if isinstance(member, SparseModule):
            member._sparse_unique_name = path


def is_spconv_module(module: torch.nn.Module) -> bool:
    """Tells how `SparseSequential` calls a module.

    Args:
        module: Any module.

    Returns:
        True if it takes the whole tensor, and False if it takes the features.
    """
    return isinstance(module, _SPARSE)
