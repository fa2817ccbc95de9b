"""Finds the columns that a network takes among a scan's fields, for `plait run`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait.io import PointCloud


def _sources(wanted: list[str], held: list[str], asked: list[str] | None) -> list[str]:
    """The names in the scan of the network's fields other than x, y and z."""
    if asked is not None:
        if len(asked) != len(wanted):
            raise ValueError(
                f"--fields needs one for each of the network's {len(wanted)} fields other than "
                f"x, y and z, got {len(asked)}"
            )
        return asked
    if not all(wanted):
        raise ValueError(
            f"the network does not name its {len(wanted)} features; give the scan's columns for "
            "them with --fields, or save it with fields"
        )
    is_unnamed = all(name.isdecimal() and name not in wanted for name in held)
    return held if is_unnamed and len(held) == len(wanted) else wanted


def _column(columns: dict[str, NDArray[Any]], name: str) -> NDArray[Any]:
    alike = [name] if name in columns else [k for k in columns if k.lower() == name.lower()]
    if len(alike) != 1:
        raise ValueError(
            f"the network needs the field {name!r}, but the scan has {[*columns]}; "
            "name the columns to use with --fields"
        )
    if columns[alike[0]].dtype.kind not in "biuf":
        raise ValueError(f"the field {name!r} must hold numbers")
    return columns[alike[0]]


def network_input(
    cloud: PointCloud, names: Sequence[str], asked: list[str] | None
) -> NDArray[np.floating[Any]]:
    """Gathers the rows that `Network.run_points` takes.

    Args:
        cloud: The scan.
        names: The network's columns.
        asked: The value of --fields.

    Returns:
        A row for each point. One with any value that is not finite is all NaN, and so gets no
        voxel: that value would otherwise spread to the scores of its neighbours.
    """
    axes = dict(zip("xyz", cloud.points.T, strict=True))
    others = iter(_sources([n for n in names if n not in axes], [*cloud.fields], asked))
    held = {**axes, **cloud.fields}
    columns = [axes[name] if name in axes else _column(held, next(others)) for name in names]
    rows = np.stack(columns, axis=1, dtype=np.result_type(np.float32, *columns))
    rows[~np.isfinite(rows).all(axis=1)] = np.nan
    return rows
