"""A set of coordinates, which owns everything that was computed from it.

A set holds the sets made from it, and knows the one it came from only weakly. So there is no cycle,
and GPU memory goes back as soon as the last tensor does. A tensor holds its whole lineage.
"""

import weakref
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch

import plait
from plait.nn._arguments import Axes, expect_integers

P = ParamSpec("P")
T = TypeVar("T")
Lineage = tuple["Sites", ...]
MOST_CLOUDS = 2**24  # by number; each takes a boundary, even if it has no row

_BY_COORDINATES: weakref.WeakValueDictionary[int, "Sites"] = weakref.WeakValueDictionary()


def index_work(function: Callable[P, T]) -> Callable[P, T]:
    """Runs outside torch.compile, and makes tensors that count their changes and may be saved for
    a later backward pass, even under torch.inference_mode."""

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        if not torch.is_inference_mode_enabled():
            return function(*args, **kwargs)
        with torch.inference_mode(False):
            return function(*args, **kwargs)

    eager: Callable[P, T] = torch.compiler.disable(run)
    return eager


class Witness:
    """Notices a change in place to tensors that users can reach."""

    def __init__(self, *tensors: torch.Tensor | None) -> None:
        self._seen = [(tensor, tensor._version) for tensor in tensors if tensor is not None]

    def changed(self) -> bool:
        if torch.compiler.is_compiling():
            return False  # a graph cannot read versions, so its operators check when they run
        return any(tensor._version != version for tensor, version in self._seen)

    def check(self) -> None:
        if self.changed():
            raise ValueError(
                "SparseTensor: its coordinates or batch_dims were changed in place, so its kernel "
                "maps no longer hold; make a new SparseTensor from them"
            )


class Sites:
    """`sorted` is in order within the clouds that `boundaries` divides it into. `order` gives the
    row of `coordinates` for each row of `sorted`, and is None if they are the same."""

    def __init__(
        self,
        coordinates: torch.Tensor,
        boundaries: torch.Tensor | None,
        stride: Axes,
        shape: Axes | None,
        *,
        order: torch.Tensor | None = None,
        interleaved: bool = False,
        distinct: bool = True,
        parent: "Sites | None" = None,
    ) -> None:
        self.coordinates = coordinates
        self.sorted = coordinates if order is None else coordinates.index_select(0, order)
        self.order = order
        self.boundaries = boundaries
        self.stride = stride
        self.shape = shape
        self.interleaved = interleaved
        self.distinct = distinct
        self.witness = Witness(coordinates, boundaries)
        self.cache: dict[Hashable, Any] = {}
        self.set_parent(parent)
        _BY_COORDINATES[id(coordinates)] = self

    def __len__(self) -> int:
        return int(self.coordinates.shape[0])

    @staticmethod
    def owning(coordinates: torch.Tensor) -> "Sites | None":
        sites = _BY_COORDINATES.get(id(coordinates))
        return None if sites is None or sites.witness.changed() else sites

    @property
    def batch_size(self) -> int:
        return 1 if self.boundaries is None else int(self.boundaries.shape[0]) - 1

    def set_parent(self, parent: "Sites | None") -> None:
        self._parent = None if parent is None else weakref.ref(parent)

    def lineage(self) -> Lineage:
        parent = self._parent() if self._parent else None
        return (self,) if parent is None else (*parent.lineage(), self)

    def cached(self, key: Hashable, make: Callable[..., T], *arguments: Any) -> T:
        self.witness.check()
        if key not in self.cache:
            _remember(self, key, make, arguments)
        value: T = self.cache[key]
        return value

    def child(self, key: Hashable, make: Callable[..., "Sites"], *arguments: Any) -> "Sites":
        """As `cached`, for make(self, ...). A set that its user has since changed is made anew."""
        if key in self.cache and self.cache[key].witness.changed():
            del self.cache[key]
        return self.cached(key, make, self, *arguments)

    def rank(self) -> torch.Tensor:
        """The inverse of `order`."""
        return self.cached("rank", _inverse, self.order)

    def counts(self) -> list[int]:
        """The rows of each cloud. The first call waits for the GPU."""
        return self.cached("counts", _counts, self)

    def clouds(self) -> torch.Tensor:
        """Each row's cloud."""
        return self.cached("clouds", _clouds, self)

    def indices(self) -> torch.Tensor:
        return torch.cat([self.clouds()[:, None], self.coordinates], dim=1)

    def same_rows(self, other: "Sites") -> bool:
        return self is other or (
            self.stride == other.stride
            and self.batch_size == other.batch_size
            and self.coordinates.device == other.coordinates.device
            and torch.equal(self.indices().long(), other.indices().long())
        )


@index_work
def _remember(sites: Sites, key: Hashable, make: Callable[..., Any], arguments: Any) -> None:
    sites.witness.check()
    sites.cache[key] = make(*arguments)


def _inverse(order: torch.Tensor) -> torch.Tensor:
    rank = torch.empty_like(order)
    rank[order] = torch.arange(len(order), dtype=order.dtype, device=order.device)
    return rank


def _counts(sites: Sites) -> list[int]:
    return [len(sites)] if sites.boundaries is None else list(sites.boundaries.diff().tolist())


def _clouds(sites: Sites) -> torch.Tensor:
    if sites.boundaries is None:
        return sites.coordinates.new_zeros(len(sites))
    clouds = torch.repeat_interleave(sites.boundaries.diff(), output_size=len(sites))
    return (clouds[sites.rank()] if sites.interleaved else clouds).to(sites.coordinates.dtype)


@index_work
def copied(lineage: Lineage, device: torch.device) -> Lineage:
    """Without its maps."""
    result: Lineage = ()
    for sites in lineage:
        sites.witness.check()
        coordinates, boundaries, order = (
            tensor if tensor is None else tensor.to(device, copy=True)
            for tensor in (sites.coordinates, sites.boundaries, sites.order)
        )
        copy = Sites(
            coordinates,
            boundaries,
            sites.stride,
            sites.shape,
            order=order,
            interleaved=sites.interleaved,
            distinct=sites.distinct,
            parent=result[-1] if result else None,
        )
        result += (copy,)
    return result


def _first(flags: torch.Tensor) -> int:
    return int(flags.nonzero()[0])


def _checked(
    owner: str,
    coordinates: torch.Tensor,
    order: torch.Tensor,
    boundaries: torch.Tensor | None,
    stride: Axes,
    shape: Axes | None,
    duplicates: str,
) -> Sites:
    if duplicates not in ("error", "last"):
        raise ValueError(f'{owner}: duplicates must be "error" or "last", got {duplicates!r}')
    if shape is not None:
        extent = torch.tensor(shape, device=coordinates.device)
        outside = ((coordinates < 0) | (coordinates >= extent)).any(dim=1)
        if outside.any():
            row = _first(outside)
            raise ValueError(
                f"{owner}: coordinates must lie within spatial_shape {shape}, "
                f"but row {row} is {coordinates[row].tolist()}"
            )
    in_order = not (order[1:] < order[:-1]).any()
    copy = coordinates.clone(memory_format=torch.contiguous_format)
    sites = Sites(copy, boundaries, stride, shape, order=None if in_order else order)
    cells, inverse = plait.unique_coordinates(sites.sorted, boundaries, validate=False)
    sites.distinct = len(cells) == len(sites)
    if not sites.distinct and duplicates == "error":
        place = _first(inverse.diff() == 0)
        first, second = order[place : place + 2].tolist()
        raise ValueError(
            f"{owner}: duplicate coordinates: rows {first} and {second} are both "
            f"{coordinates[first].tolist()}; merge them with plait.voxelize, "
            'or pass duplicates="last"'
        )
    return sites


def _row_type(rows: torch.Tensor) -> torch.dtype:
    return torch.int32 if len(rows) < 2**31 else torch.int64


@index_work
def from_batch_dims(
    owner: str,
    coordinates: torch.Tensor,
    batch_dims: Any,
    stride: Axes,
    shape: Axes | None,
    duplicates: str,
) -> Sites:
    expect_integers(owner, "coordinates", coordinates)
    order = plait.arg_sort_coordinates(coordinates, batch_dims, _row_type(coordinates))
    if batch_dims is not None:
        batch_dims = torch.as_tensor(batch_dims).to(coordinates.device, copy=True)
    return _checked(owner, coordinates, order, batch_dims, stride, shape, duplicates)


@index_work
def from_indices(
    owner: str,
    indices: torch.Tensor,
    batch_size: int | None,
    stride: Axes,
    shape: Axes | None,
    duplicates: str,
) -> Sites:
    expect_integers(owner, "indices", indices)
    clouds, coordinates = indices[:, 0], indices[:, 1:]
    low, high = torch.stack(clouds.aminmax()).tolist() if len(indices) else (0, 0)
    if low < 0 or (batch_size is not None and high >= batch_size):
        raise ValueError(
            f"{owner}: the first column of indices must be a cloud from 0 to batch_size - 1, "
            f"got {low if low < 0 else high}"
        )
    batch_size = batch_size or high + 1
    if batch_size > MOST_CLOUDS:
        raise ValueError(
            f"{owner}: the first column of indices can number at most {MOST_CLOUDS} clouds, "
            f"got {batch_size}"
        )
    row_type = _row_type(indices)
    by_cloud = plait.arg_sort_coordinates(indices[:, :1], dtype=row_type)
    numbers = torch.arange(batch_size + 1, dtype=clouds.dtype, device=clouds.device)
    boundaries = torch.searchsorted(clouds[by_cloud], numbers).to(row_type)
    order = by_cloud[plait.arg_sort_coordinates(coordinates[by_cloud], boundaries, validate=False)]
    sites = _checked(owner, coordinates, order, boundaries, stride, shape, duplicates)
    sites.interleaved = sites.order is not None and bool((clouds[1:] < clouds[:-1]).any())
    return sites
