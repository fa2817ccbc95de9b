"""Times of rivals that do not install beside Plait, recorded on an H100 80GB HBM3 with CUDA 13.0.

Each is a warm median in milliseconds, on these benchmarks' inputs, with the rival's best settings.
"""

from collections.abc import Sequence

from bench.harness import Row

_TIMES: dict[tuple[str, str], tuple[str, float]] = {}


def _add(rival: str, operations: Sequence[str], workloads: Sequence[str], *times: float) -> None:
    keys = [(operation, workload) for workload in workloads for operation in operations]
    _TIMES.update((key, (f"{rival}, recorded", ms)) for key, ms in zip(keys, times, strict=True))


_CLOUDS = "kitti", "kitti_x8", "indoor", "shell_1m", "shell_10m", "random_1m"
_add("Minuet", ["sort"], _CLOUDS, 0.135, 0.258, 0.125, 0.146, 1.191, 0.146)
_add("Spira", ["3x3x3 map"], _CLOUDS, 0.030, 0.120, 0.027, 0.161, 1.745, 0.160)
_add("Spira", ["5x5x5 map"], _CLOUDS, 0.051, 0.314, 0.043, 0.439, 4.946, 0.436)

for _width, _times in {
    32: (0.139, 0.139, 0.155, 0.236, 0.236, 0.356),
    64: (0.224, 0.220, 0.243, 0.380, 0.378, 0.600),
    128: (0.515, 0.507, 0.495, 0.924, 0.907, 1.15),
    256: (1.47, 1.60, 1.40, 3.02, 3.36, 3.39),
}.items():
    _products = [f"{name} float16 {_width}" for name in ("forward", "d input", "d weight")]
    _add("FlexGEMM 6dd94a8", _products, ["kitti_x8", "shell_1m"], *_times)

_FEW = "1M-256-4-8", "1M-256-16-16", "1M-1024-32-32", "1M-1024-64-64"
_MANY = "10k-1M-128-10", "10k-1M-128-100", "32k-32k-64-20"
_add("BlosSOM", [f"{shape} insertion" for shape in _FEW], ["uniform"], 5.38, 25.1, 210, 503)
_add("BlosSOM", [f"{shape} bitonic" for shape in _FEW], ["uniform"], 2.73, 7.06, 91.8, 291)
_add("BlosSOM", _FEW[:2], ["uniform"], 2.73, 7.06)
_add("FAISS 1.15", [_FEW[2], *_MANY], ["uniform"], 26.0, 104.8, 106.5, 10.0)
_add("PyTorch", _FEW[3:], ["uniform"], 38.2)
_add("cuBQL", ["1M-1M-3-16"], ["uniform"], 7.63)
_add("cuBQL", ["124k-124k-3-16"], ["kitti"], 1.36)

# The best kernels of Šmelko, Kruliš and Klepl.
_MAPS = "256,4,7", "256,16,15", "1024,32,31", "1024,64,63"
_add("published kernels", ["embedsom, uniform"], _MAPS, 3.14, 8.90, 103.0, 365.0)

_MATRICES = "stencil27", "powerlaw", "uniform", "blocks"
_add("cuSPARSE", ["CSR to CSC"], _MATRICES, 1.29, 1.03, 1.50, 0.889)
_add("cuSPARSE", ["CSR @ vector"], _MATRICES, 0.084, 0.125, 0.151, 0.058)
_add("cuSPARSE", ["CSR @ 64 columns"], _MATRICES, 1.25, 1.23, 1.51, 0.605)
_add("cuSPARSE", ["CSR to BSR 8x8"], ["blocks"], 0.242)
_add("cuSPARSE", ["CSR to dense"], ["dense_10pct"], 0.250)
_add("CuPy", ["CSR to DIAI", "CSR to DIAJ"], ["stencil27"], 2.12, 2.12)
_add("nvmath", ["DIA @ vector"], ["stencil27"], 0.059)


def with_recorded(row: Row, hardware: str) -> Row:
    """The row, with a recorded rival where that is the best one."""
    rival, milliseconds = _TIMES.get((row.operation, row.workload), (None, 0.0))
    if rival and "H100" in hardware and (row.rival_ms is None or milliseconds < row.rival_ms):
        row.rival, row.rival_ms = rival, milliseconds
    return row
