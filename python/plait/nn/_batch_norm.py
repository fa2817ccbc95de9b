"""Batch normalization over the rows of all clouds.

torch.nn.SyncBatchNorm.convert_sync_batchnorm, which training frameworks call by themselves, puts
PyTorch's dense layer in the place of any batch norm, and hands it the old layer's children. So ours
has an idle child, and a hook turns the dense layer that receives it into a sparse one.
"""

from typing import Any

import torch

from plait.nn._arguments import expect_channels
from plait.nn._native_norm import normalized
from plait.nn._symbol import Symbol
from plait.nn._tensor import SparseTensor, expect_sparse

SYNCHRONIZED: dict[str, type] = {}
"""For the name of an idle child, the class that a dense SyncBatchNorm takes on receiving it."""


class MarkedNorm(torch.nn.Module):
    """The base of a sparse batch norm. Its idle child has the name `_mark`."""

    _mark = "_takes_sparse"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Makes the layer.

        Args:
            *args: Those of PyTorch's batch norm, which begin with `num_features`.
            **kwargs: Those of PyTorch's batch norm, such as `eps` and `momentum`.
        """
        super().__init__(*args, **kwargs)
        self.add_module(self._mark, torch.nn.Identity())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.extra_repr()})"


class _Sparse(MarkedNorm):
    def _has_statistics(self, rows: int) -> bool:
        return rows >= 2

    def _normalized(self, features: torch.Tensor) -> torch.Tensor | None:
        """The result of the engine's kernels, or None if PyTorch's must serve."""
        return None

    def forward(self, x: SparseTensor) -> SparseTensor:
        """Normalizes each channel.

        Args:
            x: A `SparseTensor` with `num_features` channels.

        Returns:
            The normalized features, on the same coordinates.
        """
        name = type(self).__name__
        expect_sparse(name, x)
        features = x.F
        expect_channels(name, self.num_features, features)
        if isinstance(features, Symbol):
            return x._of(features.recorder.sparse_norm(super().forward, features), x._levels)
        if (result := self._normalized(features)) is not None:
            return x._of(result, x._levels)
        if self._has_statistics(features.shape[0]) or self.running_mean is None:
            return x._of(super().forward(features), x._levels)
        # The backward pass reads the statistics, which another call may have changed by then.
        arrays = self.running_mean.clone(), self.running_var.clone(), self.weight, self.bias
        return x._of(torch.nn.functional.batch_norm(features, *arrays, eps=self.eps), x._levels)


class BatchNorm(_Sparse, torch.nn.BatchNorm1d):
    """`torch.nn.BatchNorm1d`, with its arguments, over the rows of all of a tensor's clouds.

    Fewer than two rows have no statistics, as happens at a network's coarsest level. They are
    normalized by the running statistics, and do not change those.
    """

    def _normalized(self, features: torch.Tensor) -> torch.Tensor | None:
        return normalized(self, features)


class SyncBatchNorm(_Sparse, torch.nn.SyncBatchNorm):
    """`torch.nn.SyncBatchNorm`, with its arguments, over the rows of every process."""

    def _has_statistics(self, rows: int) -> bool:
        """Whether the batch has statistics. With other processes it must join in, however small."""
        distributed = torch.distributed
        joined = distributed.is_available() and distributed.is_initialized()
        return rows >= 2 or (joined and distributed.get_world_size(self.process_group) > 1)


def _keep_sparse(parent: torch.nn.Module, name: str, child: torch.nn.Module) -> None:
    if name in SYNCHRONIZED and type(parent) is torch.nn.SyncBatchNorm:
        parent.__class__ = SYNCHRONIZED[name]


SYNCHRONIZED[SyncBatchNorm._mark] = SyncBatchNorm
torch.nn.modules.module.register_module_module_registration_hook(_keep_sparse)
