"""The language that describes a tensor's format. Its rules and its parser are in C++."""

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
        RANGE: Every place along a diagonal.
        DELTA: As COMPRESSED, but `crd` holds the gaps between coordinates.
    """

    DENSE = 0
    BATCH = 1
    COMPRESSED = 2
    SINGLETON = 3
    RANGE = 4
    DELTA = 5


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


_OPERATORS = {"//": operator.floordiv, "%": operator.mod, "+": operator.add, "-": operator.sub}
_SIGNS = ("", *_OPERATORS)  # in the order of Expression::Kind


def _is_integer(value: Any) -> TypeGuard[int]:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool | enum.Enum)


class _Operand:
    """What the operators of a level's expression apply to."""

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


@dataclass(frozen=True, repr=False)
class _Expression(_Operand):
    """A dimension under `//`, `%`, `+` or `-`. It is checked only when a format is made of it."""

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
    """Returns a level's expression as C++ takes it: its kind, dimension and other operand."""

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
    """Returns a level's format, properties and bits as C++ takes them."""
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
    """Returns an item of `TensorFormat.levels`, from what the two functions above give."""
    kind, left, right, stored, numbers, bits = parts
    level: Any = dimensions[left]
    if sign := _SIGNS[kind]:
        level = _Expression(level, sign, dimensions[right] if sign in "+-" else right)
    properties = [LevelProperty(number) for number in numbers]
    if not (bits or properties):
        return level, LevelFormat(stored)
    return level, (LevelFormat(stored), bits or (properties if properties[1:] else properties[0]))


class TensorFormat:
    """The way a tensor is stored: its dimensions, and the levels that hold them.

    Formats are equal when their structure is, whatever their names and their dimensions' names.

    Args:
        dimensions: The tensor's axes, in the order of its shape.
        levels: Outermost first, a map from each level's expression to its LevelFormat, or to a pair
            of that and a LevelProperty, a list of them, or DELTA's count of bits.
        name: What to call the format in messages.

    Raises:
        TypeError: If the levels break a rule of the format language.

    Examples:
        >>> from plait.sparse import Dimension, LevelFormat, NamedFormats, TensorFormat
        >>> i, j = Dimension("i"), Dimension("j")
        >>> rows = TensorFormat([i, j], {i: LevelFormat.DENSE, j: LevelFormat.COMPRESSED})
        >>> rows == NamedFormats.CSR
        True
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
        self._native = _core.Format.make(dimensions=names, levels=encoded, name=name or "")
        self._levels = {}
        for parts, given in zip(encoded, levels.values(), strict=True):
            level, kind = _decode(parts, self._dimensions)  # with plain integers, not NumPy's
            self._levels[level] = kind if parts[-1] else copy.deepcopy(given)

    @classmethod
    def _of(cls, native: _core.Format) -> TensorFormat:
        """Wraps a format that C++ made."""
        self = cls.__new__(cls)
        names, levels = native.parts()
        self._native = native
        self._dimensions = [Dimension(name) for name in names]
        self._levels = dict(_decode(parts, self._dimensions) for parts in levels)
        return self

    @classmethod
    def parse(cls, text: str) -> TensorFormat:
        """Reads a format from text.

        Args:
            text: What `str` gives for a format, or the short `[i, j] -> (i: dense, j: compressed)`.

        Returns:
            The format.
        """
        if not isinstance(text, str):
            raise TypeError(f"TensorFormat.parse: text must be a string, got {text!r}")
        readable = text.encode(errors="replace").decode().replace("\0", "?")
        return cls._of(_core.Format.parse(readable))

    @property
    def dimensions(self) -> list[Dimension]:
        """The tensor's axes, in the order of its shape."""
        return list(self._dimensions)

    @property
    def levels(self) -> dict[Any, Any]:
        """A map from each level's expression to the way it is stored, outermost first."""
        return dict(self._levels)

    @property
    def name(self) -> str:
        """The name given, or else the levels in braces."""
        return self._native.name()

    @property
    def num_dimensions(self) -> int:
        """The number of dimensions."""
        return len(self._dimensions)

    @property
    def num_levels(self) -> int:
        """The number of levels."""
        return len(self._levels)

    @property
    def is_identity(self) -> bool:
        """Whether the levels are the dimensions, plain and in order."""
        return self._native.is_identity()

    @property
    def is_ordered(self) -> bool:
        """Whether no level is UNORDERED."""
        return self._native.is_ordered()

    @property
    def is_unique(self) -> bool:
        """Whether at least one level is unique."""
        return self._native.is_unique()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorFormat) and self._native.equals(other._native)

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
