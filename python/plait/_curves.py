"""Space-filling curves: a blocked scan of a box, and Morton and Hilbert keys."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from plait import _core
from plait._coordinates import Array, Integers
from plait._pickled import fields_of, state_of

Index = tuple[int, ...]
Curve = Literal["morton", "hilbert"]


class SpaceFillingCurve:
    """An order for visiting a box in equal blocks, called accesses.

    `access_order` lists the dimensions from slowest to fastest; by default the last is the fastest.
    `scalars_per_access` is a block's shape, and must divide `lengths`. With `snake`, each step
    moves one block along one dimension. Indices and steps count elements, in tensor order.
    """

    def __init__(
        self,
        lengths: Integers,
        access_order: Integers | None = None,
        scalars_per_access: Integers | None = None,
        snake: bool = True,
    ) -> None:
        self._snake = bool(snake)
        self._scan = _core.make_scan(lengths, access_order, scalars_per_access, self._snake)

    @property
    def ndim(self) -> int:
        return len(self.access_lengths)

    @property
    def num_accesses(self) -> int:
        return int(self._scan.num_accesses())

    @property
    def scalars_per_vector(self) -> int:
        """The elements in one access."""
        return int(self._scan.scalars_per_vector())

    @property
    def access_lengths(self) -> Index:
        """The accesses along each dimension."""
        return tuple(self._scan.access_lengths())

    @property
    def dim_access_order(self) -> Index:
        return tuple(self._scan.dim_access_order())

    @property
    def ordered_access_lengths(self) -> Index:
        """`access_lengths`, from the slowest dimension to the fastest."""
        return tuple(self._scan.ordered_access_lengths())

    def index(self, i: int) -> Index:
        """The lowest corner of access i."""
        return tuple(self._scan.index(i))

    def indices(self) -> NDArray[np.int64]:
        """Every access's index, [num_accesses, ndim]."""
        return np.array(np.from_dlpack(self._scan.indices()), np.int64)

    def position(self, index: Integers) -> int:
        """The access whose block holds an element."""
        return int(self._scan.position(index))

    def forward_step(self, i: int) -> Index:
        """index(i + 1) - index(i)."""
        return tuple(self._scan.forward_step(i))

    def backward_step(self, i: int) -> Index:
        """index(i - 1) - index(i)."""
        return tuple(self._scan.backward_step(i))

    def step_between(self, a: int, b: int) -> Index:
        """index(b) - index(a)."""
        return tuple(self._scan.step_between(a, b))

    def to_index_adaptor(self, i: int) -> Index:
        """The digits of access i, slowest first, before any mirroring."""
        return tuple(self._scan.to_index_adaptor(i))

    def _arguments(self) -> tuple[Index, Index, Index, bool]:
        scan = self._scan
        return scan.lengths(), scan.dim_access_order(), scan.scalars_per_access(), self._snake

    def __getstate__(self) -> dict[str, Any]:
        lengths, order, block, snake = self._arguments()
        return state_of(lengths=lengths, access_order=order, scalars_per_access=block, snake=snake)

    def __setstate__(self, state: dict[str, Any]) -> None:
        SpaceFillingCurve.__init__(self, **fields_of("SpaceFillingCurve", state))

    def __repr__(self) -> str:
        return "SpaceFillingCurve({}, {}, {}, snake={})".format(*self._arguments())


def curve_keys(
    coordinates: Array,
    depth: int,
    curve: Curve = "hilbert",
    *,
    batch_dims: Any = None,
    validate: bool = True,
) -> Array:
    """The int64 keys of cells, [N, 2] or [N, 3], from 0 to 2**depth - 1.

    They equal Point Transformer V3's. With `batch_dims`, a row's cloud number sits directly above
    its key, and the two must fit 63 bits.
    """
    keys: Array = _core.curve_keys(coordinates, depth, curve, batch_dims, bool(validate))
    return keys


def curve_coordinates(
    keys: Array, ndim: int, depth: int, curve: Curve = "hilbert", *, validate: bool = True
) -> Array:
    """The inverse of `curve_keys`, int32 [N, ndim]. It ignores the cloud numbers."""
    cells: Array = _core.curve_coordinates(keys, ndim, depth, curve, bool(validate))
    return cells
