"""The coordinate manager, which decides the set of coordinates that a layer's output lies on.

A family holds one set for each stride, and a strided layer stays in its input's family. The
manager's own family is the untagged one, to which transposed layers go. A pruned, generated or
merged set starts a new family, which only keys hold, so that it is freed with its tensors.

A family is known by its first set, and so is a manager. They are then still themselves when they
are rebuilt around the same sets, as a compiled model's results are.
"""

from collections.abc import Callable
from itertools import accumulate, zip_longest
from typing import TYPE_CHECKING, Any, NoReturn

import torch

from plait._coordinates import Integers
from plait.compat._unsupported import lacking
from plait.compat.minkowski._cells import Merge, floored, merged, with_clouds
from plait.nn._arguments import Axes, axis_count, expect_matrix, per_axis
from plait.nn._checked_coordinates import set_from_indices
from plait.nn._coordinate_set import CoordinateSet, index_work

Family = dict[Axes, CoordinateSet]


def _first(family: Family | None) -> CoordinateSet | None:
    return next(iter(family.values())) if family else None


class CoordinateMapKey:
    """Names one of a manager's sets of coordinates. Keys compare with `==`.

    Args:
        tensor_stride: The set's stride on each axis.
        string_id: It must be empty, which names the untagged set. Tensors hold the others' keys.
    """

    def __init__(self, tensor_stride: Any, string_id: str = "") -> None:
        if string_id or isinstance(tensor_stride, int):
            raise ValueError(
                "CoordinateMapKey: Plait supports only a list of strides with an empty string_id; "
                "use a tensor's coordinate_map_key"
            )
        self._stride: Axes = tuple(map(int, tensor_stride))
        self._family: Family | None = None
        self._owner: CoordinateManager | None = None

    @property
    def _is_origin(self) -> bool:
        """Whether it names the rows of a global pool."""
        return self._family is None and not any(self._stride)

    def get_tensor_stride(self) -> list[int]:
        """The set's stride on each axis."""
        return list(self._stride)

    def get_coordinate_size(self) -> int:
        """The number of columns of the coordinates, D + 1."""
        return len(self._stride) + 1

    def get_key(self) -> tuple[list[int], str]:
        """The stride and the tag, which is empty for an untagged set."""
        return list(self._stride), f"{id(_first(self._family)):x}" if self._family else ""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, CoordinateMapKey):
            return NotImplemented
        return self._stride == other._stride and _first(self._family) is _first(other._family)

    def __hash__(self) -> int:
        return hash(self._stride)

    def __repr__(self) -> str:
        return f"CoordinateMapKey{self.get_key()}"


class CoordinateManager:
    """Holds the sets of coordinates that follow from one input. Each new tensor makes its own.

    Args:
        D: The number of spatial axes, from 1 to 8.
        num_threads: It is accepted, and has no effect.
        minkowski_algorithm: It is accepted, and has no effect.
    """

    def __init__(self, D: int = 0, num_threads: int = -1, *, minkowski_algorithm: Any = None):
        self.D = axis_count("CoordinateManager", D)
        self._untagged: Family = {}
        self._clouds = 0
        self._occupied: tuple[bool, ...] | None = None
        """Whether some input has rows in each cloud. None if every input has all."""
        self._origin: CoordinateSet | None = None
        self._device = torch.device("cpu")

    def get_coordinates(self, coordinate_map_key: CoordinateMapKey) -> torch.Tensor:
        """Gives the coordinates of a set.

        Args:
            coordinate_map_key: The set's key.

        Returns:
            int32 [N, 1 + D], with each row's cloud first.
        """
        return self._set(coordinate_map_key).indices()

    def size(self, coordinate_map_key: CoordinateMapKey) -> int:
        """Counts the rows of a set.

        Args:
            coordinate_map_key: The set's key.

        Returns:
            N.
        """
        return len(self._set(coordinate_map_key))

    def number_of_unique_batch_indices(self) -> int:
        """The number of clouds that have rows in an input."""
        return len(self._origin_set())

    def _key(self, stride: Axes, family: Family | None = None) -> CoordinateMapKey:
        key = object.__new__(CoordinateMapKey)
        key._stride, key._family, key._owner = stride, family, self
        return key

    def _holder_of(self, key: CoordinateMapKey) -> "CoordinateManager":
        """The manager that made a key, which must equal this one."""
        if not isinstance(key, CoordinateMapKey):
            raise TypeError(f"coordinate_map_key must be a CoordinateMapKey, got {key!r}")
        if key._owner is None or key._owner is self:
            return self
        if key._owner != self:
            raise ValueError(f"{key} belongs to another coordinate manager")
        return key._owner

    def _set(self, key: CoordinateMapKey) -> CoordinateSet:
        holder = self._holder_of(key)
        if key._is_origin and holder._clouds:
            return holder._origin_set()
        cells = (holder._untagged if key._family is None else key._family).get(key._stride)
        if cells is None:
            raise ValueError(f"the coordinate manager has no set for {key}")
        return cells

    def _add(self, cells: CoordinateSet, tagged: bool = False) -> CoordinateMapKey:
        """Names a new set. It is untagged, unless that is declined or its stride has such a set."""
        if tagged or cells.stride in self._untagged:
            return self._key(cells.stride, {cells.stride: cells})
        self._untagged[cells.stride] = cells
        return self._key(cells.stride)

    @index_work
    def _insert(
        self, owner: str, coordinates: torch.Tensor, stride: Integers, may_merge: bool = True
    ) -> tuple[CoordinateMapKey, Merge | None]:
        """Adds a user's coordinates. Returns their key, and how they were merged if they were."""
        expect_matrix(owner, "coordinates", coordinates, "[N, 1 + D]")
        if coordinates.shape[1] != self.D + 1:
            raise ValueError(
                f"{owner}: coordinates must have {self.D + 1} columns, as the coordinate "
                f"manager's have, got shape {tuple(coordinates.shape)}"
            )
        steps = per_axis(owner, "tensor_stride", stride, self.D)
        duplicates = "last" if may_merge else "error"
        rows = set_from_indices(owner, floored(owner, coordinates), None, steps, None, duplicates)
        cells, merge = merged(rows)
        self._note_clouds(cells)
        return self._add(cells), merge

    def _note_clouds(self, cells: CoordinateSet) -> None:
        """Takes note of the clouds that an input has rows in. For several, that waits."""
        counts = [len(cells)] if cells.batch_size == 1 else cells.counts()
        if self._occupied is None and (first := _first(self._untagged)) is not None:
            self._clouds = first.batch_size  # a rebuilt manager may have other sets than its model
        if self._occupied is not None or self._clouds not in (0, len(counts)) or not all(counts):
            before = self._occupied or (True,) * self._clouds
            self._occupied = tuple(map(any, zip_longest(before, counts)))
        self._clouds, self._origin = max(self._clouds, len(counts)), None
        self._device = cells.coordinates.device

    def _in_all_clouds(self, cells: CoordinateSet) -> CoordinateSet:
        """The same rows, in as many clouds as the largest input has, so that any two sets join."""
        return cells if self._occupied is None else with_clouds(cells, self._clouds)

    @index_work
    def _origin_set(self) -> CoordinateSet:
        """The set of stride 0, on which global pools lie. It has a row for each occupied cloud."""
        if self._origin is None:
            first = _first(self._untagged)
            device = self._device if first is None else first.coordinates.device
            clouds = self._clouds if first is None else self._in_all_clouds(first).batch_size
            ends = [0, *accumulate(map(int, self._occupied or (True,) * clouds))]
            rows = torch.zeros(ends[-1], self.D, dtype=torch.int32, device=device)
            self._origin = CoordinateSet(rows, rows.new_tensor(ends), (0,) * self.D, None)
        return self._origin

    def _rebuilt(
        self, key: CoordinateMapKey, set_of: Callable[[CoordinateSet], CoordinateSet]
    ) -> CoordinateMapKey:
        """`key` in a copy of this manager, whose every set has gone through `set_of`."""

        def mapped(family: Family) -> Family:
            return {stride: set_of(cells) for stride, cells in family.items()}

        copy = object.__new__(CoordinateManager)
        vars(copy).update(vars(self), _untagged=mapped(self._untagged), _origin=None)
        return copy._key(key._stride, None if key._family is None else mapped(key._family))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, CoordinateManager):
            return NotImplemented
        first = _first(self._untagged)
        return self is other or (first is not None and first is _first(other._untagged))

    def __hash__(self) -> int:
        return self.D

    if not TYPE_CHECKING:
        __getattr__ = lacking(
            {
                "kernel_map get_kernel_map": "plait.query_sorted_index_with_offsets",
                "insert_and_map insert_field": "a constructor with this coordinate_manager",
                "stride stride_map": "MinkowskiSumPooling or plait.downsample",
                "origin origin_map": "a global pool or decomposition_permutations",
                "union_map": "MinkowskiUnion",
            }
        )

    def __getstate__(self) -> NoReturn:
        raise TypeError(
            "a coordinate manager and its tensors cannot be pickled, as in MinkowskiEngine; "
            "store a tensor's F, C and tensor_stride"
        )

    def __repr__(self) -> str:
        return f"CoordinateManager(D={self.D}, strides={[list(s) for s in self._untagged]})"


def manager_for(owner: str, given: Any, coordinates: Any) -> CoordinateManager:
    """The manager that a constructor was given, or else a new one for its coordinates."""
    if isinstance(given, CoordinateManager):
        return given
    if given is not None:
        raise TypeError(f"{owner}: coordinate_manager must be a CoordinateManager, got {given!r}")
    if coordinates is None:
        raise ValueError(
            f"{owner}: give coordinates, or a key together with its coordinate_manager"
        )
    expect_matrix(owner, "coordinates", coordinates, "[N, 1 + D]")
    if not 2 <= coordinates.shape[1] <= 9:
        raise ValueError(
            f"{owner}: coordinates must have a column for the cloud and 1 to 8 axes, "
            f"got shape {tuple(coordinates.shape)}"
        )
    return CoordinateManager(coordinates.shape[1] - 1)
