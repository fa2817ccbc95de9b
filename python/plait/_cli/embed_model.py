"""The file that `plait embed --save-model` writes: a map, and how data is prepared for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from plait._files import naming
from plait.io._columns import expect_width
from plait.io._numpy_files import array_in, expect_version, read_npz

FORMAT_VERSION = 1


@dataclass
class Model:
    landmarks: NDArray[Any]
    layout: NDArray[Any]
    channels: list[str]
    arcsinh: float | None
    compensate: bool

    def save(self, file: BinaryIO) -> None:
        np.savez(
            file,
            version=FORMAT_VERSION,
            landmarks=self.landmarks,
            layout=self.layout,
            channels=np.array(self.channels, str),
            arcsinh=self.arcsinh or 0.0,
            compensate=self.compensate,
        )

    @classmethod
    def load(cls, path: Path) -> "Model":
        with naming("--model", path):
            saved = read_npz(path, "model")
            expect_version(saved, FORMAT_VERSION)
            landmarks, layout = (array_in(saved, key, "iuf", 2) for key in ("landmarks", "layout"))
            channels = array_in(saved, "channels", "U", 1)
            arcsinh = float(array_in(saved, "arcsinh", "iuf", 0))
            expect_width(len(channels))
            with np.errstate(over="ignore"):
                landmarks, layout = landmarks.astype(np.float32), layout.astype(np.float32)
            if (
                landmarks.shape != (len(layout), len(channels))
                or layout.shape[1] not in (2, 3)
                or not (landmarks.size and np.isfinite(layout).all() and 0 <= arcsinh < np.inf)
            ):
                raise ValueError("not a valid model file: its arrays do not describe a map")
            compensate = bool(array_in(saved, "compensate", "biu", 0))
        return cls(landmarks, layout, channels.tolist(), arcsinh or None, compensate)
