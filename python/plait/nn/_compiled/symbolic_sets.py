"""Stand-ins for a set of coordinates and for its number of rows, while a model is recorded."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import torch
from numpy.typing import NDArray

from plait.nn._arguments import Axes
from plait.nn._coordinate_set import CoordinateSet, VersionGuard
from plait.nn._symbol import Symbol
from plait.nn._window import LevelRule

SAMPLE_ROWS = 7
"""The rows of a symbol's sample. Any number above 1 would do."""


class RowCount:
    """A number of rows. It equals the same set's, and refuses every other use."""

    def __init__(self, recorder: Any, rows: Any) -> None:
        self.recorder, self.rows = recorder, rows

    def _refuse(self, *_: Any) -> NoReturn:
        raise self.recorder.refusal("depends on a count of rows")

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, RowCount) and other.rows == self.rows):
            self._refuse()
        return True

    def __repr__(self) -> str:
        return "N"

    __hash__ = __index__ = __int__ = __float__ = __bool__ = __neg__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __add__ = __radd__ = __sub__ = __rsub__ = _refuse
    __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = _refuse
    __mod__ = __rmod__ = __pow__ = __rpow__ = _refuse


class Indices(NamedTuple):
    """What a symbol of integers stands for: a set's "coordinates", "indices", "clouds" or
    "boundaries"."""

    coordinate_set: "SymbolicSet"
    part: str


class SymbolicMap(NamedTuple):
    number: int
    sources: int
    targets: int


class _Unchanging(VersionGuard):
    """The recorder refuses any change to coordinates, so there is none to notice."""

    def differs(self, wait: bool = False) -> bool:
        return False


class SetForm(NamedTuple):
    """All that a model may depend on of a set, but for its number of clouds."""

    stride: Axes
    shape: Axes | None
    dtype: torch.dtype
    is_batch: bool
    interleaved: bool
    distinct: bool


def form_of(given: CoordinateSet) -> SetForm:
    if isinstance(given, SymbolicSet):
        return given.form
    is_batch = given.boundaries is not None
    return SetForm(
        given.stride, given.shape, given.sorted.dtype, is_batch, given.interleaved, given.distinct
    )


class SymbolicSet(CoordinateSet):
    """A level of the graph. Layers use it as a real set, and it writes down what they ask for."""

    def __init__(self, recorder: Any, form: SetForm, declare: Callable[[], int]) -> None:
        """`declare` writes the level's line. It is called when the level is first used."""
        self.recorder, self.form, self._declare = recorder, form, declare
        self._number: int | None = None
        self.stride, self.shape = form.stride, form.shape
        self.interleaved, self.distinct = form.interleaved, form.distinct
        self.order, self.guard, self.cache = None, _Unchanging(), {}
        self.rounded_from: SymbolicSet | None = None
        axes = len(form.stride)
        self.coordinates = self.sorted = self._symbol("coordinates", SAMPLE_ROWS, axes)
        self._indices = self._symbol("indices", SAMPLE_ROWS, 1 + axes)
        self._clouds = self._symbol("clouds", SAMPLE_ROWS)
        self.boundaries = self._symbol("boundaries", SAMPLE_ROWS) if form.is_batch else None
        self.public_coordinates, self.public_boundaries = self.coordinates, self.boundaries
        self.set_parent(None)
        self.publish()

    def _symbol(self, part: str, *shape: int) -> Symbol:
        with torch._C.DisableTorchFunction():
            sample = torch.empty(shape, dtype=self.form.dtype, device=self.recorder.device)
            return Symbol(self.recorder, sample, Indices(self, part))

    @property
    def number(self) -> int:
        if self._number is None:
            self._number = self._declare()
        return self._number

    def __len__(self) -> int:
        return int(RowCount(self.recorder, self))

    @property
    def batch_size(self) -> int:
        return int(self.recorder.read_batch_size()) if self.form.is_batch else 1

    def clouds(self) -> torch.Tensor:
        return self._clouds

    def indices(self) -> torch.Tensor:
        return self._indices

    def same_rows(self, other: CoordinateSet) -> bool:
        if not isinstance(other, SymbolicSet) or other.recorder is not self.recorder:
            return False
        return self.number == other.number

    def derived(
        self, owner: str, rule: LevelRule, stride: Axes, is_parent: bool = True
    ) -> "SymbolicSet":
        rounds, source = rule.size is None, self
        if rounds and self.rounded_from is not None:
            # Two roads to one stride give one level, so that their tensors can be joined.
            source = self.rounded_from
        key = (source.number, rule) if rounds else (self.number, rule)

        def declare() -> int:
            levels = self.recorder.levels
            if key not in levels:
                kind = "downsample" if rounds else "windows"
                levels[key] = self.recorder.graph.add(kind, from_=self.number, **rule._asdict())
            return int(levels[key])

        shape = self.shape if rounds else rule.shape
        made = self._made(declare, stride, shape)
        made.rounded_from = source if rounds else None
        made.set_parent(self if is_parent else None)
        return made

    def united(self, other: Any, stride: Axes, shape: Axes | None) -> "SymbolicSet":
        """The cells that are in this set or in the other."""
        fields = {"from_": self.number, "other": self._own(other).number}
        made = self._made(
            lambda: self.recorder.graph.add("union", once=True, **fields), stride, shape
        )
        made.set_parent(self)
        return made

    def voxels(self, level: int) -> "SymbolicSet":
        """The set of a level that voxelize has made, with this one's axes and clouds."""
        return self._made(lambda: level, (1,) * len(self.stride), None, dtype=torch.int32)

    def _made(
        self, declare: Callable[[], int], stride: Axes, shape: Axes | None, **changes: Any
    ) -> "SymbolicSet":
        form = self.form._replace(stride=stride, shape=shape, interleaved=False, distinct=True)
        made = SymbolicSet(self.recorder, form._replace(**changes), declare)
        self.recorder.sets.append(made)
        return made

    def _own(self, other: CoordinateSet) -> "SymbolicSet":
        if not isinstance(other, SymbolicSet):
            raise self.recorder.refusal("uses coordinates that do not come from its input")
        return other

    def map_from(
        self,
        sources: CoordinateSet,
        offsets: NDArray[Any],
        source_scale: Axes | None = None,
        target_scale: Axes | None = None,
    ) -> Any:
        sources = self._own(sources)
        number = self.recorder.graph.add(
            "map",
            once=True,
            sources=sources.number,
            targets=self.number,
            offsets=offsets.ravel().tolist(),
            source_scale=source_scale,
            target_scale=target_scale,
        )
        return SymbolicMap(number, sources.number, self.number)
