"""The words of the format language: dimensions, expressions, and kinds and properties of levels."""

from __future__ import annotations

import enum
import operator
from dataclasses import dataclass
from typing import Any

from plait._pickled import fields_of, state_of


class _Printed(enum.IntEnum):
    """An enumeration whose members print as they do within a format."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}.{self.name}>"

    __str__ = __repr__


class LevelFormat(_Printed):
    """How a level is stored.

    Attributes:
        DENSE: Every coordinate, with no array.
        BATCH: As DENSE, but the arrays of later levels have a row for each batch.
        COMPRESSED: The coordinates that occur, in `crd`, with each parent's range in `pos`.
        SINGLETON: One coordinate for each parent, in `crd`.
        RANGE: Every place along a diagonal. `(RANGE, False)` leaves out those outside the tensor,
            and `pos` says where each diagonal's coordinate 0 would be.
        DELTA: As COMPRESSED, but `crd` holds the gaps between coordinates.
        STRUCTURED: `(STRUCTURED, n)` has n ascending coordinates for each parent, in `crd`.
        CONST_OFFSET: `(CONST_OFFSET, k)` has each parent's coordinates from k to its last entry,
            with each parent's range in `pos`.
        VAR_OFFSET: As CONST_OFFSET, but from each parent's first entry, which is in `crd`.
    """

    DENSE = 0
    BATCH = 1
    COMPRESSED = 2
    SINGLETON = 3
    RANGE = 4
    DELTA = 5
    STRUCTURED = 6
    CONST_OFFSET = 7
    VAR_OFFSET = 8


class LevelProperty(_Printed):
    """What holds for the coordinates of a level. By default they are unique and ordered.

    Attributes:
        UNIQUE: No coordinate repeats under one parent.
        NONUNIQUE: A coordinate may repeat, as the rows of COO do.
        ORDERED: The coordinates ascend under each parent.
        UNORDERED: They may come in any order.
    """

    UNIQUE = 0
    NONUNIQUE = 1
    ORDERED = 2
    UNORDERED = 3


def _holds(prop: Any, wanted: LevelProperty) -> bool:
    if isinstance(prop, list | tuple):
        return any(_holds(item, wanted) for item in prop)
    return prop is wanted  # a level's number may equal a property


def is_ordered(prop: Any) -> bool:
    """Says whether a level with this property keeps its coordinates in order.

    Args:
        prop: A LevelProperty, a list of them, or any value of `TensorFormat.levels`.

    Returns:
        False if it is or holds UNORDERED, and otherwise True.
    """
    return not _holds(prop, LevelProperty.UNORDERED)


def is_unique(prop: Any) -> bool:
    """Says whether a level with this property never repeats a coordinate under one parent.

    Args:
        prop: A LevelProperty, a list of them, or any value of `TensorFormat.levels`.

    Returns:
        False if it is or holds NONUNIQUE, and otherwise True.
    """
    return not _holds(prop, LevelProperty.NONUNIQUE)


OPERATORS = {"//": operator.floordiv, "%": operator.mod, "+": operator.add, "-": operator.sub}


class _Operand:
    """What the operators of a level's expression apply to."""

    def __floordiv__(self, divisor: int) -> LevelExpr:
        return _Expression(self, "//", divisor)

    def __mod__(self, divisor: int) -> LevelExpr:
        return _Expression(self, "%", divisor)

    def __add__(self, other: Dimension) -> LevelExpr:
        return _Expression(self, "+", other)

    def __sub__(self, other: Dimension) -> LevelExpr:
        return _Expression(self, "-", other)


@dataclass(frozen=True, repr=False)
class Dimension(_Operand):
    """An axis of a tensor. `i // 2`, `i % 2`, `i + j` and `i - j` make the expressions of levels.

    Args:
        name: What the axis is called. Dimensions with the same name are equal.
    """

    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise TypeError(f"Dimension: name must be a string, got {self.name!r}")

    def __getstate__(self) -> dict[str, Any]:
        return state_of(name=self.name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        Dimension.__init__(self, **fields_of("Dimension", state))

    def __repr__(self) -> str:
        return self.name


class LevelExpr(_Operand):
    """A level's expression, such as `i // 2` or `j - i` gives for dimensions `i` and `j`.

    The rules for its operands are checked when a format is made of it.

    Attributes:
        expression1: The dimension on the left.
        operator: "//", "%", "+" or "-".
        expression2: The divisor, or the dimension on the right.
    """

    expression1: Any
    operator: str
    expression2: Any

    def __init__(self) -> None:
        raise TypeError("LevelExpr: apply //, %, + or - to a Dimension")

    def __reduce__(self) -> tuple[Any, ...]:
        return OPERATORS[self.operator], (self.expression1, self.expression2)

    def __repr__(self) -> str:
        return f"({self.expression1!r} {self.operator} {self.expression2!r})"


@dataclass(frozen=True, repr=False)
class _Expression(LevelExpr):
    """What the operators make: an expression that is immutable, and equal to any of equal parts."""

    expression1: Any
    operator: str
    expression2: Any
