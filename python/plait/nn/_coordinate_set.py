"""A set of coordinates, which owns everything that was computed from it.

A set holds the sets made from it, and knows the one it came from only weakly. So there is no cycle,
and GPU memory goes back as soon as the last tensor does. A tensor holds its `Levels`: every set
from the network's input to its own, which comes last. A transposed layer returns to one of them.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

import torch
from numpy.typing import NDArray

from plait import _core
from plait.nn._arguments import Axes, expect_untraced
from plait.nn._side_stream import beside_features
from plait.nn._window import LevelRule

P = ParamSpec("P")
T = TypeVar("T")
Levels = tuple["CoordinateSet", ...]

_BY_COORDINATES: weakref.WeakValueDictionary[int, "CoordinateSet"] = weakref.WeakValueDictionary()


def index_work(function: Callable[P, T]) -> Callable[P, T]:
    """A decorator for functions that compute coordinates or kernel maps.

    The function runs outside torch.compile. Its tensors count their changes and may be saved for a
    later backward pass, even under torch.inference_mode. Other tracers are refused: they would
    record its results as constants, or leave their own stand-ins for tensors in a cache.
    """

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        expect_untraced("SparseTensor: its coordinates")
        if not torch.is_inference_mode_enabled():
            return function(*args, **kwargs)
        with torch.inference_mode(False):
            return function(*args, **kwargs)

    eager: Callable[P, T] = torch.compiler.disable(run)
    return eager


class VersionGuard:
    """Notices a change in place to tensors that users can reach.

    It takes pairs of such a tensor and a private copy. PyTorch counts most changes in a tensor's
    version. A change through NumPy or `data` shows only when the values are compared.
    """

    def __init__(self, *pairs: tuple[torch.Tensor | None, torch.Tensor | None]) -> None:
        self._pairs = [(tensor, copy) for tensor, copy in pairs if tensor is not None]
        self._seen = [(tensor, tensor._version) for tensor, _ in self._pairs]
        self._is_on_host = bool(self._pairs) and self._pairs[0][0].is_cpu
        self.handed_out = False

    def changed(self) -> bool:
        """Whether PyTorch has counted a change."""
        if torch.compiler.is_compiling():
            return False  # a graph cannot read versions, so its operators check when they run
        for tensor, version in self._seen:  # noqa: SIM110  # a generator would double the time
            if tensor._version != version:
                return True
        return False

    def differs(self, wait: bool = False) -> bool:
        """As `changed`, and also by value: on the CPU, and with `wait` on a GPU too."""
        if self.changed():
            return True
        if not (wait or (self.handed_out and self._is_on_host)) or torch.compiler.is_compiling():
            return False
        if self._pairs[0][0].is_cuda and torch.cuda.is_current_stream_capturing():
            return False  # a wait would end the capture of a CUDA graph
        return not all(torch.equal(tensor, copy) for tensor, copy in self._pairs)

    def check(self, values: bool = False) -> None:
        """Raises ValueError after a change: one that `differs` sees, or else a counted one."""
        if self.differs() if values else self.changed():
            raise ValueError(
                "SparseTensor: its coordinates or batch_dims were changed in place, so its kernel "
                "maps no longer hold; make a new SparseTensor from them"
            )


class CoordinateSet:
    """The coordinates of a sparse tensor, with their sorted form and a cache of kernel maps.

    `sorted` is in order within the clouds that `boundaries` divides it into. `order` gives the row
    of `coordinates` for each row of `sorted`, and is None if they are the same.

    Kernels trust these tensors, so users get copies: `public_coordinates` and `public_boundaries`.
    """

    has_side_stream = False
    """Whether levels are made from it on a second stream, which can read it at any time."""

    def __init__(
        self,
        coordinates: torch.Tensor,
        boundaries: torch.Tensor | None,
        stride: Axes,
        shape: Axes | None,
        *,
        order: torch.Tensor | None = None,
        in_order: torch.Tensor | None = None,
        interleaved: bool = False,
        distinct: bool = True,
        parent: "CoordinateSet | None" = None,
        public: Sequence[Any] | None = None,
    ) -> None:
        """`in_order` is the sorted rows and `public` the two copies, if the caller has them."""
        self.coordinates = coordinates = coordinates.contiguous()
        if in_order is None:
            in_order = coordinates if order is None else coordinates.index_select(0, order)
        self.sorted = in_order
        self.order = order
        self.boundaries = boundaries
        self.stride = stride
        self.shape = shape
        self.interleaved = interleaved
        self.distinct = distinct
        if public is None:
            public = coordinates.clone(), None if boundaries is None else boundaries.clone()
        self.public_coordinates, self.public_boundaries = public
        self.guard = VersionGuard(
            (self.public_coordinates, coordinates), (self.public_boundaries, boundaries)
        )
        self.cache: dict[Hashable, Any] = {}
        self.maps_onto: dict[Hashable, Any] = {}
        """For the offsets and scales of a map onto this set, its sources and state, held weakly."""
        self.set_parent(parent)
        self.publish()

    def publish(self) -> None:
        """Lets `owning` find this set."""
        _BY_COORDINATES[id(self.public_coordinates)] = self

    def __len__(self) -> int:
        return int(self.coordinates.shape[0])

    @staticmethod
    def published(coordinates: torch.Tensor) -> "CoordinateSet | None":
        """The set whose public coordinates these are, whatever values they have now."""
        return _BY_COORDINATES.get(id(coordinates))

    @staticmethod
    def owning(coordinates: torch.Tensor) -> "CoordinateSet | None":
        """The set whose public coordinates these are, if they still have its values."""
        coordinate_set = CoordinateSet.published(coordinates)
        return (
            None
            if coordinate_set is None or coordinate_set.guard.differs(wait=True)
            else coordinate_set
        )

    @property
    def parent(self) -> "CoordinateSet | None":
        """The set that this one was made from, while a tensor still holds that."""
        return None if self._parent is None else self._parent()

    @property
    def batch_size(self) -> int:
        return 1 if self.boundaries is None else int(self.boundaries.shape[0]) - 1

    @property
    def level(self) -> "_core._Cells":
        """The set as the native functions take it."""
        return self.sorted, self.boundaries, self.order, self.shape

    def derived(
        self, owner: str, rule: LevelRule, stride: Axes, is_parent: bool = True
    ) -> "CoordinateSet":
        """The set that `rule` makes of this one, whose tensors have the given stride. It waits."""
        make = partial(_core.next_level, owner, self.level, *rule)
        (cells, boundaries), is_beside = (
            beside_features(make, self.sorted) if self.has_side_stream else (make(), False)
        )
        shape = self.shape if rule.size is None else rule.shape
        made = CoordinateSet(cells, boundaries, stride, shape, parent=self if is_parent else None)
        made.has_side_stream = is_beside
        return made

    def map_from(
        self,
        sources: "CoordinateSet",
        offsets: NDArray[Any],
        source_scale: Axes | None = None,
        target_scale: Axes | None = None,
    ) -> Any:
        """The kernel map onto this set. `build_kernel_map` describes it."""
        return _core.level_map(
            sources.level,
            self.level,
            offsets.tobytes(),
            source_scale=source_scale,
            target_scale=target_scale,
        )

    def hand_out(self) -> None:
        """Notes that a user has the public copies, whose values are worth comparing from now on."""
        if not torch.compiler.is_compiling():
            self.guard.handed_out = True

    def set_parent(self, parent: "CoordinateSet | None") -> None:
        self._parent = None if parent is None else weakref.ref(parent)

    def levels(self) -> Levels:
        parent = self.parent
        return (self,) if parent is None else (*parent.levels(), self)

    def cached(self, key: Hashable, make: Callable[..., T], *arguments: Any) -> T:
        """make(*arguments), computed once for each `key` and freed with this set."""
        self.guard.check()
        if key not in self.cache:
            _remember(self, key, make, arguments)
        value: T = self.cache[key]
        return value

    def child(
        self, key: Hashable, make: Callable[..., "CoordinateSet"], *arguments: Any
    ) -> "CoordinateSet":
        """As `cached`, for make(self, ...). A set that its user has since changed is made anew."""
        if key in self.cache and self.cache[key].guard.differs():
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

    def same_rows(self, other: "CoordinateSet") -> bool:
        return self is other or (
            self.stride == other.stride
            and self.batch_size == other.batch_size
            and self.coordinates.device == other.coordinates.device
            and torch.equal(self.indices().long(), other.indices().long())
        )


@index_work
def _remember(
    coordinate_set: CoordinateSet, key: Hashable, make: Callable[..., Any], arguments: Any
) -> None:
    coordinate_set.guard.check()
    coordinate_set.cache[key] = make(*arguments)


def _inverse(order: torch.Tensor) -> torch.Tensor:
    rank = torch.empty_like(order)
    rank[order] = torch.arange(len(order), dtype=order.dtype, device=order.device)
    return rank


def _counts(coordinate_set: CoordinateSet) -> list[int]:
    return (
        [len(coordinate_set)]
        if coordinate_set.boundaries is None
        else list(coordinate_set.boundaries.diff().tolist())
    )


def _clouds(coordinate_set: CoordinateSet) -> torch.Tensor:
    if coordinate_set.boundaries is None or coordinate_set.batch_size == 1:
        return coordinate_set.coordinates.new_zeros(len(coordinate_set))
    boundaries, dtype = coordinate_set.boundaries, coordinate_set.coordinates.dtype
    if coordinate_set.interleaved:
        places = coordinate_set.rank()
    else:
        places = torch.arange(len(coordinate_set), dtype=boundaries.dtype, device=boundaries.device)
    return torch.searchsorted(boundaries[1:], places, right=True, out_int32=dtype == torch.int32)


@index_work
def copied(levels: Levels, device: torch.device) -> Levels:
    """A copy of the levels on `device`, without their maps."""
    result: Levels = ()
    for coordinate_set in levels:
        coordinate_set.guard.check(values=True)
        coordinates, boundaries, order = (
            tensor if tensor is None else tensor.to(device, copy=True)
            for tensor in (
                coordinate_set.coordinates,
                coordinate_set.boundaries,
                coordinate_set.order,
            )
        )
        copy = CoordinateSet(
            coordinates,
            boundaries,
            coordinate_set.stride,
            coordinate_set.shape,
            order=order,
            interleaved=coordinate_set.interleaved,
            distinct=coordinate_set.distinct,
            parent=result[-1] if result else None,
        )
        result += (copy,)
    return result
