"""Which columns of a file are x, y and z."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from plait.io._columns import Columns

_AXES = (
    ("x", "easting", "east"),
    ("y", "northing", "north"),
    ("z", "elevation", "height", "altitude"),
)
_ASK = "choose three with axes (--axes)"


def _bare(name: str) -> str:
    """Without its case, or a unit as in "X (m)"."""
    return re.sub(r"\s*[(\[].*[)\]]$", "", name.strip()[:80]).lower()


def _bearers(names: Iterable[str], asked: Sequence[str] | None) -> list[list[str]]:
    """For each axis, the columns that bear the asked name, or else the best of its usual ones."""
    names, found = [*names], dict[str, list[str]]()
    for name in names:
        found.setdefault(_bare(name), []).append(name)
    if asked is not None:
        return [[name] if name in names else found.get(name.strip().lower(), []) for name in asked]
    return [next((found[word] for word in words if word in found), []) for words in _AXES]


def names_axes(names: Iterable[str], axes: Sequence[str | int] | None) -> bool:
    """Returns whether `names` has the `axes` that were asked for by name, or else x, y and z."""
    asked = [axis for axis in axes or () if isinstance(axis, str)]
    return all(_bearers(names, asked or None))


def _asked_for(columns: Columns, axis: str | int) -> str:
    names = [*columns]
    if isinstance(axis, int):
        found = names[axis : axis + 1] if axis >= 0 else []
    else:
        (found,) = _bearers(names, [axis])
    if len(found) != 1:
        listed = ", ".join(names)[:200]
        raise ValueError(f"axes asks for {axis!r}, which is not one of the columns {listed}")
    return found[0]


def _numbers_the_points(columns: Columns, numeric: list[str]) -> bool:
    """Whether the first of over three columns looks like a survey's point numbers."""
    if len(numeric) < 4:
        return False
    first, *others = (columns[name][:10_000] for name in numeric[:3])
    with np.errstate(invalid="ignore"):
        if len(first) < 2 or not (first % 1 == 0).all():
            return False
        if len(first) >= 10 and (np.diff(first) == 1).all():
            return True
        distinct = len(np.unique(first)) > len(first) / 2
        return distinct and all((values % 1 > 0).any() for values in others)


def pick_axes(columns: Columns, axes: Sequence[str | int] | None, is_table: bool) -> list[str]:
    """Finds the coordinates among a file's columns.

    Args:
        columns: The file's columns. Those without names are called "0", "1" and so on.
        axes: The names or numbers of x, y and z, or None to go by the columns' own names.
        is_table: Whether the file is a table, whose rows may begin with a point's number.

    Returns:
        The names of the three columns.
    """
    if axes is not None:
        chosen = [_asked_for(columns, axis) for axis in axes]
        if len(set(chosen)) < 3:
            raise ValueError(f"axes must be three different columns, got {', '.join(chosen)}")
        return chosen
    named = _bearers(columns, None)
    if all(len(names) == 1 for names in named):
        return [names[0] for names in named]
    numeric = [name for name, values in columns.items() if values.dtype.kind in "iuf"]
    if any(name != str(number) for number, name in enumerate(columns)):
        if len(numeric) == 3 and not any(named):
            return numeric
        listed = ", ".join(columns)[:200]
        raise ValueError(f"one column each must be named x, y and z, got {listed}; or {_ASK}")
    if len(numeric) < 3:
        raise ValueError(f"points need 3 columns of numbers, got {len(numeric)}")
    if is_table and _numbers_the_points(columns, numeric):
        raise ValueError(
            f"column {numeric[0]} has whole numbers, so it may be x or the points' numbers; "
            f"add a line of names, such as id x y z, or {_ASK}, such as {','.join(numeric[1:4])}"
        )
    return numeric[:3]
