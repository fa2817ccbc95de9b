"""A set of coordinates that was made within a graph, and is neither sorted nor checked yet.

A compiled model's operator takes its rows as they are. Whatever else needs the sorted form turns
it into an ordinary set, which can happen only once it has left the graph.
"""

from typing import Any

import torch

from plait.nn._arguments import Axes, expect_integers
from plait.nn._checked_coordinates import set_from_batch_dims, set_from_indices
from plait.nn._coordinate_set import CoordinateSet, VersionGuard, index_work
from plait.nn._one_graph import expect_equal_when_run, in_one_graph, refuse

_NAME = "SparseTensor"
_FROM_SORTING = ("sorted", "order", "guard", "cache", "distinct", "_parent")
_FROM_CLOUDS = ("boundaries", "public_boundaries", "interleaved")


class DeferredSet(CoordinateSet):
    """Its clouds are given by `boundaries`, or else by `row_clouds` and perhaps their `count`.

    `duplicates` is "error", "last", or spconv's "keep", which the engine does not have.
    """

    def __init__(
        self,
        coordinates: torch.Tensor,
        stride: Axes,
        shape: Axes | None,
        duplicates: str,
        *,
        boundaries: torch.Tensor | None = None,
        row_clouds: torch.Tensor | None = None,
        count: int | None = None,
    ) -> None:
        self.coordinates = self.public_coordinates = coordinates
        self.stride, self.shape, self.duplicates = stride, shape, duplicates
        self.row_clouds, self.count = row_clouds, count
        self.source: CoordinateSet | None = None
        if row_clouds is None:
            self.boundaries = self.public_boundaries = boundaries
            self.interleaved = False

    def __getattr__(self, name: str) -> Any:
        if name not in _FROM_SORTING and name not in _FROM_CLOUDS:
            raise AttributeError(name)
        if in_one_graph():
            refuse(
                f"{_NAME}: work on its coordinates by uncompiled layers",
                "make them part of a model for plait.nn.compile",
            )
        settle(self)
        return getattr(self, name)

    @property
    def parent(self) -> CoordinateSet | None:
        return self.source

    @property
    def batch_size(self) -> int:
        if self.count is not None:
            return self.count
        return 1 if self.boundaries is None else self.boundaries.shape[0] - 1

    def hand_out(self) -> None:
        """Once it is settled, it counts as handed out."""

    def clouds(self) -> torch.Tensor:
        return traced_clouds(self) if in_one_graph() else settle(self).clouds()

    def same_rows(self, other: CoordinateSet) -> bool:
        if self is other:
            return True
        if not in_one_graph():
            return bool(settle(self).same_rows(other))
        if self.stride != other.stride:
            return False
        message = f"{_NAME}: tensors must be on the same coordinates, in the same order"
        expect_equal_when_run(traced_indices(self), traced_indices(other), message)
        torch._check(self.coordinates.shape[0] == other.coordinates.shape[0])
        return True


def _packed_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


def deferred_from_batch_dims(
    owner: str,
    coordinates: torch.Tensor,
    batch_dims: Any,
    stride: Axes,
    shape: Axes | None,
    duplicates: str,
) -> DeferredSet:
    expect_integers(owner, "coordinates", coordinates)
    if batch_dims is not None:
        batch_dims = _packed_copy(torch.as_tensor(batch_dims, device=coordinates.device))
        expect_integers(owner, "batch_dims", batch_dims)
    return DeferredSet(_packed_copy(coordinates), stride, shape, duplicates, boundaries=batch_dims)


def deferred_from_indices(
    owner: str,
    indices: torch.Tensor,
    batch_size: int | None,
    stride: Axes,
    shape: Axes | None,
    duplicates: str,
) -> DeferredSet:
    expect_integers(owner, "indices", indices)
    coordinates, clouds = _packed_copy(indices[:, 1:]), _packed_copy(indices[:, 0])
    return DeferredSet(coordinates, stride, shape, duplicates, row_clouds=clouds, count=batch_size)


def has_row_clouds(cells: Any) -> bool:
    """Whether boundaries do not tell, or not yet, which cloud each of a set's rows is in."""
    if isinstance(cells, DeferredSet):
        return cells.row_clouds is not None
    return bool(cells.interleaved)


def traced_clouds(cells: Any) -> torch.Tensor:
    """Each row's cloud, for a set of either kind, by operations that a graph can hold."""
    if isinstance(cells, DeferredSet) and cells.row_clouds is not None:
        return cells.row_clouds
    coordinates = cells.coordinates
    if cells.boundaries is None:
        return coordinates.new_zeros(coordinates.shape[0])
    rows = torch.arange(coordinates.shape[0], device=coordinates.device)
    clouds = torch.searchsorted(cells.boundaries.long(), rows, right=True) - 1
    if cells.interleaved:
        clouds = clouds.scatter(0, cells.order.long(), clouds)
    return clouds.to(coordinates.dtype)


def traced_indices(cells: CoordinateSet) -> torch.Tensor:
    return torch.cat([traced_clouds(cells).unsqueeze(1), cells.coordinates], dim=1)


@index_work
def settle(cells: Any) -> CoordinateSet:
    """Sorts and checks a deferred set, which becomes an ordinary one in place."""
    if not isinstance(cells, DeferredSet):
        return cells  # type: ignore[no-any-return]
    form = cells.stride, cells.shape, "error" if cells.duplicates == "error" else "last"
    if cells.row_clouds is None:
        real = set_from_batch_dims(_NAME, cells.coordinates, cells.boundaries, *form)
    else:
        real = set_from_indices(_NAME, traced_indices(cells), cells.count, *form)
    if not cells.coordinates.is_inference():  # the user may have them already
        real.public_coordinates = cells.coordinates
        if cells.row_clouds is None:
            real.public_boundaries = cells.boundaries
    real.guard = VersionGuard(
        (real.public_coordinates, real.coordinates), (real.public_boundaries, real.boundaries)
    )
    real.hand_out()
    real.set_parent(cells.source)
    cells.__dict__ = vars(real)
    cells.__class__ = CoordinateSet  # type: ignore[assignment]
    cells.publish()
    return cells
