"""The file that `plait embed --save-model` writes: a map, and how data is prepared for it.

A further step, such as weights or clusters, is an optional array of the same version. A reader
refuses an array or a transform that it does not know, so no step is ever skipped in silence.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._cli.preparation import Preparation
from plait._cli.transforms import Transform
from plait._files import naming
from plait.io._columns import expect_width
from plait.io._numpy_files import Arrays, array_in, expect_version, read_npz

FORMAT_VERSION = 2

_CHANNEL_ARRAYS = ("channels", "names", "labels", "transforms")
_MAP_ARRAYS = ("version", "landmarks", "layout", "grid")
_PREPARATION_ARRAYS = ("scale", "compensate", "arcsinh", "source")


class Channel(NamedTuple):
    """One column of a map's landmarks.

    Attributes:
        word: The name or label by which the channel is found in each file.
        name: Its name in the first file.
        label: Its label, or "" if no file had one.
        transform: What is applied to its values.
    """

    word: str
    name: str
    label: str
    transform: Transform


def _general_transform(saved: Arrays) -> Transform:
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


@dataclass
class Model:
    """A trained map.

    Attributes:
        landmarks: Their values, [G, D], as float32 or float64.
        layout: Their positions, [G, 2 or 3], in the same type.
        grid: The shape of the map that was trained.
        channels: What each of the D columns is.
        preparation: The steps that come before the channels' own transforms.
    """

    landmarks: NDArray[Any]
    layout: NDArray[Any]
    grid: tuple[int, ...]
    channels: list[Channel]
    preparation: Preparation

    def save(self, file: BinaryIO) -> None:
        """Writes the model to the open `file`, as an .npz."""
        np.savez(
            file,
            version=FORMAT_VERSION,
            landmarks=self.landmarks,
            layout=self.layout,
            grid=np.array(self.grid, np.int64),
            channels=[channel.word for channel in self.channels],
            names=[channel.name for channel in self.channels],
            labels=[channel.label for channel in self.channels],
            transforms=[str(channel.transform) for channel in self.channels],
            scale=self.preparation.scale,
            compensate=self.preparation.compensate,
            arcsinh=float(self.preparation.transform.cofactor),
            source=self.preparation.source,
        )

    @classmethod
    def load(cls, path: Path) -> "Model":
        """Returns the model in the file `path`, which may be of any version so far."""
        with naming("--model", path):
            saved = read_npz(path, "model")
            if array_in(saved, "version", "iu", 0) == 1:
                saved = _from_version_1(saved)
            expect_version(saved, FORMAT_VERSION)
            for key in saved.keys() - {*_MAP_ARRAYS, *_CHANNEL_ARRAYS, *_PREPARATION_ARRAYS}:
                raise ValueError(f"the model holds {key[:40]!r}, which needs a later Plait")
            landmarks, layout = (array_in(saved, key, "iuf", 2) for key in ("landmarks", "layout"))
            grid = array_in(saved, "grid", "iu", 1)
            texts = [array_in(saved, key, "U", 1) for key in _CHANNEL_ARRAYS]
            expect_width(len(texts[0]))
            dtype = np.float32 if landmarks.dtype == np.float32 else np.float64
            with np.errstate(over="ignore"):
                landmarks, layout = landmarks.astype(dtype), layout.astype(dtype)
            if (
                any(landmarks.shape != (len(layout), len(text)) for text in texts)
                or layout.shape[1] not in (2, 3)
                or len(grid) not in (2, 3)
                or not (landmarks.size and np.isfinite(layout).all())
            ):
                raise ValueError("not a valid model file: its arrays do not describe a map")
            channels = [
                Channel(word, name, label, Transform.parse(transform))
                for word, name, label, transform in zip(*(t.tolist() for t in texts), strict=True)
            ]
            preparation = Preparation(
                scale=bool(array_in(saved, "scale", "biu", 0)),
                compensate=bool(array_in(saved, "compensate", "biu", 0)),
                transform=_general_transform(saved),
                source=str(array_in(saved, "source", "U", 0)),
            )
        return cls(landmarks, layout, tuple(grid.tolist()), channels, preparation)
