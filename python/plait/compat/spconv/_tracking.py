"""Finds the coordinate set that belongs to a user's tensor of indices."""

import weakref

import torch

from plait import _core
from plait.nn._arguments import expect_integers, expect_matrix
from plait.nn._coordinate_set import CoordinateSet, VersionGuard, index_work
from plait.nn._deferred_set import settle
from plait.nn._one_graph import in_one_graph

_NAME = "SparseConvTensor"
EDITED = (
    f"{_NAME}: indices were edited in place inside or ahead of a compiled block; "
    "assign a new tensor to indices instead"
)
_BY_INDICES: weakref.WeakValueDictionary[int, "TrackedIndices"] = weakref.WeakValueDictionary()


class TrackedIndices:
    """A user's tensor of indices, with its coordinate set once a layer has needed that.

    Models edit indices in place, and pass them from one sparse tensor to a new one. So the set is
    found through the indices, and is checked against them on each use.
    """

    def __init__(
        self,
        indices: torch.Tensor,
        coordinate_set: CoordinateSet | None = None,
        copy: torch.Tensor | None = None,
    ) -> None:
        self.indices = indices
        self.record(coordinate_set, copy)
        _BY_INDICES[id(indices)] = self

    def record(
        self, coordinate_set: CoordinateSet | None, copy: torch.Tensor | None = None
    ) -> None:
        """Records that the indices, as they are now, hold these rows. `copy` is one of them."""
        self.coordinate_set = coordinate_set
        self.snapshot = (
            self.indices.clone() if copy is None and coordinate_set is not None else copy
        )
        self.guard = VersionGuard((self.indices, self.snapshot))
        self.guard.handed_out = coordinate_set is not None


class DeferredIndices(TrackedIndices):
    """Indices that were given or made within a graph, where nothing can watch them."""

    def __init__(self, indices: torch.Tensor, coordinate_set: CoordinateSet | None = None) -> None:
        self.indices, self.coordinate_set = indices, coordinate_set


def _expect_unedited(indices: torch.Tensor, snapshot: torch.Tensor) -> None:
    """Checks, while a compiled graph runs, that the kernel maps in it still fit the indices."""
    rows = _BY_INDICES.get(id(indices))
    if rows is not None and not rows.guard.differs():  # which spares a wait for the GPU
        return
    if not torch.equal(indices, snapshot):
        raise ValueError(EDITED)


# The snapshot is declared as written to, or the compiler would drop an operator with no result.
compiled_check = torch.library.custom_op(
    "plait::expect_unedited", _expect_unedited, mutates_args=("snapshot",)
)
compiled_check.register_fake(lambda indices, snapshot: None)


def track(indices: torch.Tensor) -> TrackedIndices:
    expect_matrix(_NAME, "indices", indices, "[N, 1 + D]")
    expect_integers(_NAME, "indices", indices)
    return DeferredIndices(indices) if in_one_graph() else _track(indices)


@index_work
def track_after_graph(deferred: DeferredIndices) -> TrackedIndices:
    """Watches indices that have left their graph. They keep their set, unless they were edited."""
    tracked, cells = _track(deferred.indices), deferred.coordinate_set
    if cells is not None and torch.equal(settle(cells).indices(), tracked.indices):
        tracked.record(cells)
    return tracked


@index_work
def _track(indices: torch.Tensor) -> TrackedIndices:
    if indices.is_inference():  # PyTorch does not count the changes of such a tensor
        indices = indices.clone()
    known = _BY_INDICES.get(id(indices))
    # Values are compared, since PyTorch does not count a change made through NumPy or `data`.
    if known is not None and (
        known.coordinate_set is None or torch.equal(known.coordinate_set.indices(), indices)
    ):
        return known
    return TrackedIndices(indices)


@index_work
def track_outputs(coordinate_set: CoordinateSet) -> TrackedIndices:
    if type(coordinate_set) is not CoordinateSet:  # a stand-in, which has no sorted rows
        return TrackedIndices(coordinate_set.indices(), coordinate_set)
    coordinate_set.guard.check()
    indices, copy = _core.level_indices(coordinate_set.level)
    return TrackedIndices(indices, coordinate_set, copy)
