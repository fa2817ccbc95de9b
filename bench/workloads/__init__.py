"""The inputs of the benchmarks. Real files are found under PLAIT_DATA."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

DATA = Path(os.environ.get("PLAIT_DATA") or Path(__file__).resolve().parents[3] / "shared" / "data")
CACHE = Path("build/workloads")


def cached(folder: Path, name: str, make: Callable[[], tuple[NDArray[Any], ...]]) -> Path:
    """The file in `folder` with the arrays of a workload, which `make` generates if it is new."""
    path = folder / f"{name}.npz"
    if not path.exists():
        arrays, unfinished = make(), folder / f"{name}.{os.getpid()}.npz"
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(unfinished, *arrays)
        unfinished.replace(path)
    return path
