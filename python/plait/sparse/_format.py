"""The language that describes a tensor's format. Its rules and its parser are in C++."""

from __future__ import annotations

import copy
import enum
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np

from plait import _core
from plait._pickled import fields_of, state_of
from plait.sparse._levels import OPERATORS, Dimension, LevelExpr, LevelFormat, LevelProperty

__all__ = ["Dimension", "LevelFormat", "LevelProperty", "TensorFormat", "stored_version"]

_SIGNS = ("", *OPERATORS)  # in the order of Expression::Kind
_NUMBERED = (LevelFormat.DELTA, LevelFormat.STRUCTURED, LevelFormat.CONST_OFFSET)


def _is_integer(value: Any) -> TypeGuard[int]:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool | enum.Enum)


def _refuse(level: Any, rule: str) -> TypeError:
    return TypeError(f"TensorFormat: level {level!r}: {rule}")


def _encode_expression(level: Any, dimensions: list[Dimension]) -> tuple[int, int, int]:
    """Returns a level's expression as C++ takes it: its kind, dimension and other operand."""

    def number(operand: Any) -> int:
        if isinstance(operand, LevelExpr):
            raise _refuse(level, "expressions do not nest")
        if operand not in dimensions:
            raise _refuse(level, f"{operand!r} is not a declared dimension")
        return dimensions.index(operand)

    if not isinstance(level, LevelExpr):
        return 0, number(level), 0
    kind, left = _SIGNS.index(level.operator), number(level.expression1)
    if level.operator in "+-":
        return kind, left, number(level.expression2)
    if not _is_integer(level.expression2) or not 0 < level.expression2 < 2**63:
        raise _refuse(level, "// and % take an integer above 0")
    return kind, left, int(level.expression2)


def _encode_kind(level: Any, kind: Any) -> tuple[int, list[int], int]:
    """Returns a level's format, properties and number as C++ takes them."""
    stored, extra = kind if isinstance(kind, tuple) and len(kind) == 2 else (kind, [])
    if not isinstance(stored, LevelFormat):
        raise _refuse(level, f"expected a LevelFormat, or one and its property, got {kind!r}")
    if stored is LevelFormat.RANGE and isinstance(extra, bool | np.bool_):
        return int(stored), [], int(not extra)
    if _is_integer(extra):
        if stored is LevelFormat.RANGE:
            raise _refuse(level, f"RANGE takes True or False, got {extra!r}")
        return int(stored), [], int(extra) if stored in _NUMBERED and 0 <= extra < 2**63 else -1
    properties = extra if isinstance(extra, list | tuple) else [extra]
    if not all(isinstance(item, LevelProperty) for item in properties):
        raise _refuse(level, f"expected a LevelProperty, a list of them or a number, got {extra!r}")
    return int(stored), [int(item) for item in properties], 0


def _decode(parts: Any, dimensions: list[Dimension]) -> tuple[Any, Any]:
    """Returns an item of `TensorFormat.levels`, from what the two functions above give."""
    kind, left, right, stored, listed, number = parts
    level: Any = dimensions[left]
    if sign := _SIGNS[kind]:
        level = OPERATORS[sign](level, dimensions[right] if sign in "+-" else right)
    stored, properties = LevelFormat(stored), [LevelProperty(item) for item in listed]
    if properties:
        return level, (stored, properties if properties[1:] else properties[0])
    if stored in _NUMBERED:
        return level, (stored, number)
    return level, (stored, False) if number else stored


def stored_version(tensor_format: TensorFormat) -> int:
    """Returns the lowest version of a file or a pickle that can hold the format.

    Version 2 adds STRUCTURED, the offset levels and the compact RANGE. Other formats are stored as
    version 1, which more releases read.
    """
    levels = tensor_format._native.parts()[1]
    added = (
        stored > LevelFormat.DELTA or (stored == LevelFormat.RANGE and compact)
        for *_, stored, _, compact in levels
    )
    return 2 if any(added) else 1


class TensorFormat:
    """The way a tensor is stored: its dimensions, and the levels that hold them.

    Formats are equal when their structure is, whatever their names and their dimensions' names.

    Args:
        dimensions: The tensor's axes, in the order of its shape.
        levels: Outermost first, a map from each level's expression to its LevelFormat, or to a pair
            of that and a LevelProperty, a list of them, or what the kind takes: DELTA's bits,
            STRUCTURED's count, CONST_OFFSET's offset, or False for a compact RANGE.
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
        self._text = self._native.text()
        self._levels = {}
        for parts, given in zip(encoded, levels.values(), strict=True):
            level, kind = _decode(parts, self._dimensions)  # with plain integers, not NumPy's
            self._levels[level] = copy.deepcopy(given) if parts[3] < LevelFormat.RANGE else kind

    @classmethod
    def _of(cls, native: _core.Format) -> TensorFormat:
        """Wraps a format that C++ made."""
        self = cls.__new__(cls)
        names, levels = native.parts()
        self._native, self._text = native, native.text()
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

    def dim2lvl(self, indices: Sequence[int], as_size: bool = False) -> list[int]:
        """Evaluates each level's expression.

        Args:
            indices: A coordinate for each dimension, or with `as_size` an extent.
            as_size: Whether to map a shape to the extents of the levels.

        Returns:
            A coordinate or an extent for each level.

        Examples:
            >>> from plait.sparse import NamedFormats
            >>> NamedFormats.BSRRight((2, 2)).dim2lvl([2, 1])
            [1, 0, 0, 1]
            >>> NamedFormats.DIAI.dim2lvl([4, 8], as_size=True)
            [11, 4]
        """
        return list(self._native.dim2lvl(indices, as_size=bool(as_size)))

    def lvl2dim(self, indices: Sequence[int]) -> list[int]:
        """Inverts `dim2lvl`.

        Args:
            indices: A coordinate for each level.

        Returns:
            A coordinate for each dimension. Those of a padding slot may lie outside the tensor.
        """
        return list(self._native.lvl2dim(indices))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorFormat) and self._native.equals(other._native)

    def __hash__(self) -> int:
        return hash(tuple(parts[:4] for parts in self._native.parts()[1]))

    def __getstate__(self) -> dict[str, Any]:
        if stored_version(self) == 1:
            return state_of(dimensions=self._dimensions, levels=self._levels, name=self.name)
        # Kinds go by name, so that a release that lacks one still reaches the check of the version.
        pairs = [kind if isinstance(kind, tuple) else (kind,) for kind in self._levels.values()]
        kinds = [(stored.name, *extra) for stored, *extra in pairs]
        levels = dict(zip(self._levels, kinds, strict=True))
        return {"version": 2, "dimensions": self._dimensions, "levels": levels, "name": self.name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("version") == 2:
            levels = {
                level: (LevelFormat[name], *extra) if extra else LevelFormat[name]
                for level, (name, *extra) in state["levels"].items()
            }
            state = state | {"version": 1, "levels": levels}
        TensorFormat.__init__(self, **fields_of("TensorFormat", state))

    def __repr__(self) -> str:
        # As in C++, but a list or tuple of properties prints as it was given.
        levels = ", ".join(f"{level!r}: {kind!r}" for level, kind in self._levels.items())
        return f"{self._dimensions} -> ({levels})"
