"""The arrays of a saved model: a map, and how data is prepared for it.

A step that a model may lack, such as weights or clusters, is an optional array. A reader refuses
an array or a transform that it does not know, so no step is ever skipped in silence.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait.cytometry._preparation import Channel, Preparation
from plait.cytometry._transforms import Transform
from plait.io._columns import expect_width
from plait.io._numpy_files import Arrays, array_in, expect_version
from plait.io._spillover_file import checked_matrix

FORMAT_VERSION = 2

Fields = dict[str, Any]  # those of a Model

_TEXTS = {"channels": "word", "names": "name", "labels": "label", "transforms": "transform"}
_NUMBERS = {"means": "mean", "deviations": "deviation", "weights": "weight"}
_PROJECTION = {"k": None, "smooth": 0.0, "adjust": 1.0}
_KNOWN = {
    *("version", "landmarks", "layout", "grid", "clusters", *_PROJECTION, *_TEXTS, *_NUMBERS),
    *("scale", "compensate", "arcsinh", "logicle", "source", "spillover", "spillover_channels"),
    *("other_channels", "other_transforms"),
}
_INVALID = "not a valid model file: its arrays do not describe a map"


def _general_transform(saved: Arrays) -> Transform:
    if "logicle" in saved:
        return Transform.parse(Transform("logicle", tuple(array_in(saved, "logicle", "iuf", 1))))
    cofactor = float(array_in(saved, "arcsinh", "iuf", 0))
    return Transform.parse(f"arcsinh {cofactor}" if cofactor else "none")


def _from_version_1(saved: Arrays) -> Arrays:
    """The arrays of version 2 for a model of version 1.

    That version was trained on stored values and on a grid, with one transform, and kept no labels.
    """
    channels = array_in(saved, "channels", "U", 1)
    expect_width(len(channels))
    with np.errstate(over="ignore", invalid="ignore"):
        landmarks = array_in(saved, "landmarks", "iuf", 2).astype(np.float32)
        grid = array_in(saved, "layout", "iuf", 2).max(axis=0, initial=0).astype(np.int64) + 1
    return {key: saved[key] for key in ("layout", "arcsinh", "compensate") if key in saved} | {
        "version": np.array(2),
        "landmarks": landmarks,
        "grid": grid,
        "channels": channels,
        "names": channels,
        "labels": np.full(len(channels), ""),
        "transforms": np.full(len(channels), str(_general_transform(saved))),
        "scale": np.array(False),
        "source": np.array("unknown"),
    }


def to_arrays(model: Mapping[str, Any]) -> Arrays:
    """Returns the arrays that hold the fields of a `model`."""
    channels: list[Channel] = model["channels"]
    steps: Preparation = model["preparation"]
    function, parameters = steps.transform
    arrays = {key: model[key] for key in ("landmarks", "layout", "grid")} | {
        "version": FORMAT_VERSION,
        "scale": steps.scale,
        "compensate": steps.compensate,
        "arcsinh": float(parameters[0]) if function == "arcsinh" else 0.0,
        "source": steps.source,
    }
    arrays |= {key: [str(getattr(c, name)) for c in channels] for key, name in _TEXTS.items()}
    for key, name in _NUMBERS.items():
        if any(getattr(c, name) != Channel._field_defaults[name] for c in channels):
            arrays[key] = [float(getattr(c, name)) for c in channels]
    arrays |= {key: model[key] for key, usual in _PROJECTION.items() if model[key] != usual}
    if model["clusters"] is not None:
        arrays["clusters"] = model["clusters"]
    if function == "logicle":
        arrays["logicle"] = parameters
    if steps.spillover:
        arrays["spillover_channels"], arrays["spillover"] = steps.spillover
    if steps.others:
        arrays["other_channels"] = [word for word, _ in steps.others]
        arrays["other_transforms"] = [str(transform) for _, transform in steps.others]
    return {key: np.asarray(value) for key, value in arrays.items()}


def _listed(saved: Arrays, key: str, kinds: str, count: int | None = None) -> list[Any]:
    array = array_in(saved, key, kinds, 1)
    expect_width(len(array))
    if count not in (None, len(array)):
        raise ValueError(_INVALID)
    return list(array.tolist())


def _channels(saved: Arrays, count: int) -> tuple[Channel, ...]:
    columns = {name: _listed(saved, key, "U", count) for key, name in _TEXTS.items()}
    columns["transform"] = list(map(Transform.parse, columns["transform"]))
    for key in _NUMBERS.keys() & saved.keys():
        columns[_NUMBERS[key]] = numbers = _listed(saved, key, "iuf", count)
        if not np.isfinite(numbers).all() or (key == "deviations" and min(numbers) <= 0):
            raise ValueError(_INVALID)
    rows = zip(*columns.values(), strict=True)
    return tuple(Channel(**dict(zip(columns, row, strict=True))) for row in rows)


def _preparation(saved: Arrays) -> Preparation:
    steps = Preparation(
        scale=bool(array_in(saved, "scale", "biu", 0)),
        compensate=bool(array_in(saved, "compensate", "biu", 0)),
        transform=_general_transform(saved),
        source=str(array_in(saved, "source", "U", 0)),
    )
    if saved.keys() & {"spillover", "spillover_channels"}:
        names, values = _listed(saved, "spillover_channels", "U"), array_in(saved, "spillover", "f")
        steps = steps._replace(spillover=checked_matrix(names, values))
    if saved.keys() & {"other_channels", "other_transforms"}:
        words = _listed(saved, "other_channels", "U")
        transforms = map(Transform.parse, _listed(saved, "other_transforms", "U", len(words)))
        steps = steps._replace(others=tuple(zip(words, transforms, strict=True)))
    return steps


def _clusters(saved: Arrays, count: int) -> NDArray[np.int64] | None:
    if "clusters" not in saved:
        return None
    clusters = array_in(saved, "clusters", "iu", 1).astype(np.int64)
    if len(clusters) != count or not ((clusters >= 0) & (clusters < count)).all():
        raise ValueError(_INVALID)
    return clusters


def from_arrays(saved: Arrays) -> Fields:
    """Returns the fields of the model in `saved`, which may be of any version so far."""
    if array_in(saved, "version", "iu", 0) == 1:
        saved = _from_version_1(saved)
    expect_version(saved, FORMAT_VERSION)
    for key in saved.keys() - _KNOWN:
        raise ValueError(f"the model holds {key[:40]!r}, which needs a later Plait")
    landmarks, layout = (array_in(saved, key, "iuf", 2) for key in ("landmarks", "layout"))
    grid = array_in(saved, "grid", "iu", 1)
    dtype = np.float32 if landmarks.dtype == np.float32 else np.float64
    with np.errstate(over="ignore"):
        landmarks, layout = landmarks.astype(dtype), layout.astype(dtype)
    if (
        layout.shape not in ((len(landmarks), 2), (len(landmarks), 3))
        or len(grid) not in (2, 3)
        or not (landmarks.size and np.isfinite(layout).all())
    ):
        raise ValueError(_INVALID)
    return {
        "landmarks": landmarks,
        "layout": layout,
        "grid": tuple(grid.tolist()),
        "channels": _channels(saved, landmarks.shape[1]),
        "preparation": _preparation(saved),
        "clusters": _clusters(saved, len(landmarks)),
    } | {
        key: array_in(saved, key, "iu" if key == "k" else "iuf", 0).item()
        if key in saved
        else usual
        for key, usual in _PROJECTION.items()
    }
