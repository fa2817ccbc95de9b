"""The format language. Its rules and its parser are in C++."""

from __future__ import annotations

import copy
import enum
import numbers
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

from plait import _core
from plait._pickled import fields_of, state_of


class _Printed(enum.IntEnum):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}.{self.name}>"

    __str__ = __repr__


class LevelFormat(_Printed):
    """How a level is stored."""

    DENSE = 0
    BATCH = 1
    COMPRESSED = 2
    SINGLETON = 3
    RANGE = 4
    DELTA = 5


class LevelProperty(_Printed):
    """A level is unique and ordered unless it says otherwise."""

    UNIQUE = 0
    NONUNIQUE = 1
    ORDERED = 2
    UNORDERED = 3


_OPERATORS = {"//": operator.floordiv, "%": operator.mod, "+": operator.add, "-": operator.sub}
_SIGNS = ("", *_OPERATORS)  # in the order of Expression::Kind


def _is_integer(value: Any) -> TypeGuard[int]:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool | enum.Enum)


class _Operand:
    def __floordiv__(self, divisor: int) -> _Expression:
        return _Expression(self, "//", divisor)

    def __mod__(self, divisor: int) -> _Expression:
        return _Expression(self, "%", divisor)

    def __add__(self, other: Dimension) -> _Expression:
        return _Expression(self, "+", other)

    def __sub__(self, other: Dimension) -> _Expression:
        return _Expression(self, "-", other)


@dataclass(frozen=True, repr=False)
class Dimension(_Operand):
    """A logical axis, known by its name."""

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


@dataclass(frozen=True, repr=False)
class _Expression(_Operand):
    """What `//`, `%`, `+` and `-` make of dimensions. A format checks it."""

    _left: Any
    _sign: str
    _right: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _OPERATORS[self._sign], (self._left, self._right)

    def __repr__(self) -> str:
        return f"({self._left!r} {self._sign} {self._right!r})"


def _refuse(level: Any, rule: str) -> TypeError:
    return TypeError(f"TensorFormat: level {level!r}: {rule}")


def _encode_expression(level: Any, dimensions: list[Dimension]) -> tuple[int, int, int]:
    def number(operand: Any) -> int:
        if isinstance(operand, _Expression):
            raise _refuse(level, "expressions do not nest")
        if operand not in dimensions:
            raise _refuse(level, f"{operand!r} is not a declared dimension")
        return dimensions.index(operand)

    if not isinstance(level, _Expression):
        return 0, number(level), 0
    kind, left = _SIGNS.index(level._sign), number(level._left)
    if level._sign in "+-":
        return kind, left, number(level._right)
    if not _is_integer(level._right) or not 0 < level._right < 2**63:
        raise _refuse(level, "// and % take an integer above 0")
    return kind, left, int(level._right)


def _encode_kind(level: Any, kind: Any) -> tuple[int, list[int], int]:
    stored, extra = kind if isinstance(kind, tuple) and len(kind) == 2 else (kind, [])
    if not isinstance(stored, LevelFormat):
        raise _refuse(level, f"expected a LevelFormat, or one and its property, got {kind!r}")
    if _is_integer(extra):
        return int(stored), [], int(extra) if 0 < extra < 64 else -1
    properties = extra if isinstance(extra, list | tuple) else [extra]
    if not all(isinstance(item, LevelProperty) for item in properties):
        raise _refuse(level, f"expected a LevelProperty, a list of them or bits, got {extra!r}")
    return int(stored), [int(item) for item in properties], 0


def _decode(parts: Any, dimensions: list[Dimension]) -> tuple[Any, Any]:
    kind, left, right, stored, numbers, bits = parts
    level: Any = dimensions[left]
    if sign := _SIGNS[kind]:
        level = _Expression(level, sign, dimensions[right] if sign in "+-" else right)
    properties = [LevelProperty(number) for number in numbers]
    if not (bits or properties):
        return level, LevelFormat(stored)
    return level, (LevelFormat(stored), bits or (properties if properties[1:] else properties[0]))


class TensorFormat:
    """Dimensions, and the levels that store them, outermost first.

    `levels` maps each level's expression to its LevelFormat, or to a pair of that and a
    LevelProperty, a list of them, or DELTA's count of bits. A broken rule is a TypeError.
    Formats are equal when their structure is: no name counts.
    """

    def __init__(
        self, dimensions: Sequence[Dimension], levels: Mapping[Any, Any], name: str | None = None
    ) -> None:
        if not isinstance(dimensions, Sequence) or not all(
            isinstance(dimension, Dimension) for dimension in dimensions
        ):
            raise TypeError(f"TensorFormat: expected a list of Dimension, got {dimensions!r}")
        if not isinstance(levels, Mapping):
            raise TypeError(f"TensorFormat: levels must be a dict, got {levels!r}")
        if not isinstance(name, str | None):
            raise TypeError(f"TensorFormat: name must be a string, got {name!r}")
        self._dimensions = list(dimensions)
        encoded = [
            _encode_expression(level, self._dimensions) + _encode_kind(level, kind)
            for level, kind in levels.items()
        ]
        names = [dimension.name for dimension in dimensions]
        "".join([*names, name or ""]).encode()  # refuses lone surrogates
        self._native = _core.Format.make(names, encoded, name or "")
        self._levels = {}
        for parts, given in zip(encoded, levels.values(), strict=True):
            level, kind = _decode(parts, self._dimensions)  # with plain integers, not NumPy's
            self._levels[level] = kind if parts[-1] else copy.deepcopy(given)

    @classmethod
    def _of(cls, native: Any) -> TensorFormat:
        self = cls.__new__(cls)
        names, levels = native.parts()
        self._native = native
        self._dimensions = [Dimension(name) for name in names]
        self._levels = dict(_decode(parts, self._dimensions) for parts in levels)
        return self

    @classmethod
    def parse(cls, text: str) -> TensorFormat:
        """Reads the printed form, or a short one: `[i, j] -> (i: dense, j: compressed)`."""
        if not isinstance(text, str):
            raise TypeError(f"TensorFormat.parse: text must be a string, got {text!r}")
        readable = text.encode(errors="replace").decode().replace("\0", "?")
        return cls._of(_core.Format.parse(readable))

    @property
    def dimensions(self) -> list[Dimension]:
        return list(self._dimensions)

    @property
    def levels(self) -> dict[Any, Any]:
        return dict(self._levels)

    @property
    def name(self) -> str:
        """The name given, or else the levels in braces."""
        return str(self._native.name())

    @property
    def num_dimensions(self) -> int:
        return len(self._dimensions)

    @property
    def num_levels(self) -> int:
        return len(self._levels)

    @property
    def is_identity(self) -> bool:
        """The levels are the dimensions, plain and in order."""
        return bool(self._native.is_identity())

    @property
    def is_ordered(self) -> bool:
        """No level is UNORDERED."""
        return bool(self._native.is_ordered())

    @property
    def is_unique(self) -> bool:
        """At least one level is unique."""
        return bool(self._native.is_unique())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorFormat) and bool(self._native.equals(other._native))

    def __hash__(self) -> int:
        return hash(tuple(parts[:4] for parts in self._native.parts()[1]))

    def __getstate__(self) -> dict[str, Any]:
        return state_of(dimensions=self._dimensions, levels=self._levels, name=self.name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        TensorFormat.__init__(self, **fields_of("TensorFormat", state))

    def __repr__(self) -> str:
        # As in C++, but a list or tuple of properties prints as it was given.
        levels = ", ".join(f"{level!r}: {kind!r}" for level, kind in self._levels.items())
        return f"{self._dimensions} -> ({levels})"
