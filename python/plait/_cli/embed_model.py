"""The file that `plait embed --save-model` writes: a map, and how data is prepared for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from plait._files import naming, parsing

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
        with path.open("rb") as file, naming("--model", path):
            with parsing("model"):
                saved = np.lib.npyio.NpzFile(file)
                version = int(saved["version"])
            if version != FORMAT_VERSION:
                raise ValueError(
                    f"the model has format version {version}, and this Plait reads {FORMAT_VERSION}"
                )
            with parsing("model"):
                model = cls(
                    saved["landmarks"].astype(np.float32, casting="same_kind"),
                    saved["layout"].astype(np.float32, casting="same_kind"),
                    [str(name) for name in saved["channels"]],
                    float(saved["arcsinh"]) or None,
                    bool(saved["compensate"]),
                )
                count = len(model.landmarks)
                if (
                    model.landmarks.shape != (count, len(model.channels))
                    or model.layout.shape not in ((count, 2), (count, 3))
                    or not (count and np.isfinite(model.layout).all())
                    or not 0 <= (model.arcsinh or 0) < np.inf
                ):
                    raise ValueError("its arrays do not describe a map")
        return model
