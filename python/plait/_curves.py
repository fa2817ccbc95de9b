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

    Indices and steps count elements, and list the dimensions in the order of `lengths`.

    Args:
        lengths: The box's extent along each dimension.
        access_order: The dimensions from slowest to fastest. By default the last is the fastest.
        scalars_per_access: A block's shape, which must divide `lengths`. It defaults to one
            element.
        snake: Whether each step moves one block along one dimension. Otherwise the faster
            dimensions jump back to 0.

    Examples:
        >>> import plait
        >>> plait.SpaceFillingCurve((2, 2)).indices().tolist()
        [[0, 0], [0, 1], [1, 1], [1, 0]]
    """

    def __init__(
        self,
        lengths: Integers,
        access_order: Integers | None = None,
        scalars_per_access: Integers | None = None,
        snake: bool = True,
    ) -> None:
        self._snake = bool(snake)
        self._scan = _core.make_scan(
            lengths=lengths,
            access_order=access_order,
            scalars_per_access=scalars_per_access,
            snake=self._snake,
        )

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.access_lengths)

    @property
    def num_accesses(self) -> int:
        """The number of blocks in the box."""
        return self._scan.num_accesses()

    @property
    def scalars_per_vector(self) -> int:
        """The elements in one access."""
        return self._scan.scalars_per_vector()

    @property
    def access_lengths(self) -> Index:
        """The accesses along each dimension."""
        return self._scan.access_lengths()

    @property
    def dim_access_order(self) -> Index:
        """The dimensions from slowest to fastest."""
        return self._scan.dim_access_order()

    @property
    def ordered_access_lengths(self) -> Index:
        """`access_lengths`, from the slowest dimension to the fastest."""
        return self._scan.ordered_access_lengths()

    def index(self, i: int) -> Index:
        """Locates an access.

        Args:
            i: The number of an access, from 0.

        Returns:
            The lowest corner of its block.
        """
        return self._scan.index(i)

    def indices(self) -> NDArray[np.int64]:
        """Locates every access.

        Returns:
            Each block's lowest corner, [num_accesses, ndim].
        """
        return np.array(np.from_dlpack(self._scan.indices()), np.int64)

    def position(self, index: Integers) -> int:
        """Finds the access whose block holds an element.

        Args:
            index: The element's place along each dimension.

        Returns:
            The number of that access.
        """
        return self._scan.position(index)

    def forward_step(self, i: int) -> Index:
        """Gives the move to the next access.

        Args:
            i: The number of an access, from 0.

        Returns:
            `index(i + 1) - index(i)`.
        """
        return self._scan.forward_step(i)

    def backward_step(self, i: int) -> Index:
        """Gives the move to the previous access.

        Args:
            i: The number of an access, from 0.

        Returns:
            `index(i - 1) - index(i)`.
        """
        return self._scan.backward_step(i)

    def step_between(self, a: int, b: int) -> Index:
        """Gives the move from one access to another.

        Args:
            a: The access to start from.
            b: The access to end at.

        Returns:
            `index(b) - index(a)`.
        """
        return self._scan.step_between(a, b)

    def to_index_adaptor(self, i: int) -> Index:
        """Splits an access's number into one digit for each dimension.

        Args:
            i: The number of an access, from 0.

        Returns:
            The digits, slowest first, before a snake mirrors any.
        """
        return self._scan.to_index_adaptor(i)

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
    """Gives each cell's place along a Hilbert or Morton curve, as Point Transformer V3 does.

    Args:
        coordinates: [N, 2] or [N, 3], int32 or int64, from 0 to 2**depth - 1.
        depth: The number of bits of each coordinate.
        curve: "hilbert" or "morton".
        batch_dims: The B + 1 row boundaries of B clouds. A row's cloud number then sits directly
            above its key, and the two must fit 63 bits.
        validate: Whether to run the checks that read the data, which wait for a GPU.

    Returns:
        The keys, int64 [N].

    Examples:
        >>> import numpy as np, plait
        >>> plait.curve_keys(np.array([[0, 1], [1, 0], [1, 1]]), 1, "morton").tolist()
        [1, 2, 3]
    """
    return _core.curve_keys(
        coordinates, depth=depth, curve=curve, batch_dims=batch_dims, validate=bool(validate)
    )


def curve_coordinates(
    keys: Array, ndim: int, depth: int, curve: Curve = "hilbert", *, validate: bool = True
) -> Array:
    """Inverts `curve_keys`. It ignores the cloud numbers.

    Args:
        keys: [N], not negative.
        ndim: The number of axes, 2 or 3.
        depth: The number of bits of each coordinate.
        curve: "hilbert" or "morton".
        validate: Whether to run the checks that read the data, which wait for a GPU.

    Returns:
        The cells, int32 [N, ndim].
    """
    return _core.curve_coordinates(
        keys, ndim=ndim, depth=depth, curve=curve, validate=bool(validate)
    )
