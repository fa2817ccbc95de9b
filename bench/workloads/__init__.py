"""The inputs of the benchmarks. Real files are found under PLAIT_DATA."""

import os
from pathlib import Path

DATA = Path(os.environ.get("PLAIT_DATA") or Path(__file__).resolve().parents[3] / "shared" / "data")
