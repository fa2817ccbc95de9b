"""Rivals' times from earlier runs on an H100 80GB HBM3, with CUDA 13.0 and PyTorch 2.11.

Each is a warm median in milliseconds, on these benchmarks' inputs, with the rival's best settings.
A row shows them on that model of GPU only, beside the rivals that are timed in the same run.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

_TIMES: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)


def _add(
    operations: Sequence[str],
    workloads: Sequence[str],
    rivals: Mapping[str, Sequence[float | None]],
) -> None:
    """A rival's times go through the operations for each workload. None is a missing time."""
    keys = [(operation, workload) for workload in workloads for operation in operations]
    for rival, times in rivals.items():
        for key, milliseconds in zip(keys, times, strict=True):
            if milliseconds is not None:
                _TIMES[key][rival] = milliseconds


# fmt: off
# Coordinates. No rival checks its input, and Spira's maps include packing the coordinates.
_CLOUDS = "kitti", "kitti_x8", "indoor", "shell_1m", "shell_10m", "random_1m"
_add(["sort"], _CLOUDS, {
    "Minuet": (0.135, 0.258, 0.125, 0.146, 1.191, 0.146),
    "pack + torch.sort": (0.249, 0.242, 0.222, 0.296, 2.131, 0.292),
})
_add(["sort, bounds given"], _CLOUDS, {"Spira": (0.136, 0.166, 0.095, 0.200, 1.121, 0.202)})
_add(["3x3x3 map"], _CLOUDS, {
    "Spira": (0.030, 0.120, 0.027, 0.161, 1.745, 0.160),
    "Minuet": (0.086, 0.276, 0.084, 0.263, 2.009, 0.262),
    "FlexGEMM": (0.054, 0.289, 0.051, 0.333, 5.182, 0.320),
    "pack + torch.searchsorted": (0.176, 0.952, 0.168, 1.307, 15.9, 1.302),
})
_add(["5x5x5 map"], _CLOUDS, {
    "Spira": (0.051, 0.314, 0.043, 0.439, 4.946, 0.436),
    "Minuet": (0.147, 0.988, 0.137, 0.961, 9.076, 0.961),
    "FlexGEMM": (0.134, 1.061, 0.112, 1.165, 15.8, 1.149),
})

# Convolution, by FlexGEMM 6dd94a8, TorchSparse++ 385f5ce, spconv 2.3.8 and Spira aee69c6.
_WIDTHS = 32, 64, 128, 256
_PRODUCTS = [f"{name} float16 {c}" for c in _WIDTHS for name in ("forward", "d input", "d weight")]
_add(_PRODUCTS, ["kitti_x8"], {
    "FlexGEMM": (0.139, 0.139, 0.155, 0.224, 0.220, 0.243, 0.515, 0.507, 0.495, 1.47, 1.60, 1.40),
    "TorchSparse++": (0.224, 0.227, 0.494, 0.392, 0.396, 0.572, 1.20, 1.20, 1.48, 4.08, 4.09, 4.91),
    "Python loop": (2.15, 2.16, 2.96, 2.74, 2.74, 3.05, 4.17, 4.16, 3.34, 6.83, 6.83, 3.86),
})
_add(_PRODUCTS[::3], ["kitti_x8"], {
    "spconv": (0.192, 0.258, 0.612, 2.85),  # its kernel alone
    "Spira": (0.498, 0.766, 1.36, 2.53),
})
_add(_PRODUCTS, ["shell_1m"], {
    "FlexGEMM": (0.236, 0.236, 0.356, 0.380, 0.378, 0.600, 0.924, 0.907, 1.15, 3.02, 3.36, 3.39),
    "TorchSparse++": (0.449, 0.456, 1.49, 0.681, 0.683, 1.13, 2.18, 2.21, 3.15, 7.85, 8.01, 11.7),
    "Python loop": (7.51, 7.53, 10.4, 10.2, 10.2, 10.8, 15.4, 15.4, 11.6, 25.6, 25.6, 13.3),
})

# Whole networks, by the same versions and WarpConvNet 48c447e. TorchSparse++ was not folded, so its
# plain time stands in both columns, and its MinkUNet gave a wrong answer on kitti_x8. spconv's
# training steps on eight scans are upper bounds. The detectors ran on a coarser grid than this
# benchmark's, with 12% fewer voxels.
_MODES = "inference", "folded", "training step"
_add([f"MinkUNet {mode}" for mode in _MODES], ["kitti", "kitti_x8"], {
    "Spira": (10.3, 9.16, None, 35.4, 35.3, None),
    "TorchSparse++": (12.0, 12.0, 48.9, None, None, None),
    "FlexGEMM": (17.5, 13.1, 52.2, 26.1, 21.5, 77.1),
    "spconv": (17.8, 13.8, 61.8, 30.4, 25.4, 129),
    "WarpConvNet": (60.4, 55.4, 92.0, 136, 119, None),
})
_add([f"detector {mode}" for mode in _MODES], ["scan", "scan_x8"], {
    "TorchSparse++": (5.68, 5.68, 20.2, 11.8, 11.8, 62.8),
    "FlexGEMM": (9.24, 6.94, 28.2, 10.2, 8.54, 32.5),
    "spconv": (9.64, 7.80, 32.7, 12.6, 11.0, 57.6),
})
# Plait's compiled rows stand beside the rivals' folded inference and their training steps.
_COMPILED = {"folded": ("compiled", "Network"), "training step": ("compiled step",)}
for (_operation, _workload), _rivals in list(_TIMES.items()):
    _network, _, _mode = _operation.partition(" ")
    for _row in _COMPILED.get(_mode, ()):
        _TIMES[f"{_network} {_row}", _workload] = _rivals

# Neighbours, by FAISS 1.15 and by FlashLib 0.4.0 on Triton. SciPy ran on the host's 16 cores.
_FEW = "1M-256-4-8", "1M-256-16-16", "1M-1024-32-32", "1M-1024-64-64"
_MANY = "10k-1M-128-10", "10k-1M-128-100", "32k-32k-64-20"
_INSERTION, _BITONIC = (5.38, 25.1, 210, 503), (2.73, 7.06, 91.8, 291)
_add([f"{shape} insertion" for shape in _FEW], ["uniform"], {"BlosSOM": _INSERTION})
_add([f"{shape} bitonic" for shape in _FEW], ["uniform"], {"BlosSOM": _BITONIC})
_add([*_FEW, *_MANY], ["uniform"], {
    "BlosSOM": (*_BITONIC, None, None, None),
    "FAISS": (19.2, 19.5, 26.0, 39.4, 104.8, 106.5, 10.0),
    "PyTorch": (13.8, 14.8, 32.1, 38.2, 184, 184, 17.1),
    "FlashLib": (None, 2.58, 11.0, None, 28.9, 87.2, 4.14),
})
_add(["1M-1M-3-16"], ["uniform"], {"cuBQL": [7.63], "cudaKDTree": [9.16], "cKDTree": [975]})
_add(["124k-124k-3-16"], ["kitti"], {"cuBQL": [1.36], "cudaKDTree": [3.11], "cKDTree": [58.7]})
_add(["farthest_points"], ["kitti-16384", "uniform-32x8192-2048"], {"pointnet2": (321, 3.80)})

# EmbedSOM. The published kernels are the best of Šmelko, Kruliš and Klepl. R ran on the host's 16
# cores, and its last three times are scaled from part of the points.
_MAPS = "256,4,7", "256,16,15", "1024,32,31", "1024,64,63"
_add(["embedsom, uniform"], _MAPS, {
    "published kernels": (3.14, 8.90, 103, 365),
    "R EmbedSOM": (304, 786, 3271, 12632),
})
_add(["train_som, one epoch"], _MAPS[3:], {
    "FlashLib": [0.93], "flash-kmeans": [1.16], "PyTorch": [6.11]
})

# Sparse matrices. SciPy ran on one core of the host. cuSPARSE's products are those of its best
# algorithm for CSR, whatever format Plait's row uses.
_MATRICES = "stencil27", "powerlaw", "uniform", "blocks"
_add(["shuffled COO to CSR"], _MATRICES, {
    "PyTorch": (12.4, 7.43, 7.72, 7.71),
    "cuSPARSE": (24.8, 15.1, 15.8, 15.7),
    "SciPy": (2347, 1484, 1355, 1920),
})
_add(["CSR to CSC"], _MATRICES, {"cuSPARSE": (1.29, 1.03, 1.50, 0.889)})
_add(["CSR to BSR 8x8"], ["blocks"], {"cuSPARSE": [0.242]})
_add(["CSR to DIAI", "CSR to DIAJ"], ["stencil27"], {"CuPy": (2.12, 2.12)})
_add(["dense to CSR"], ["dense_10pct"], {"PyTorch": [0.715]})
_add(["CSR to dense"], ["dense_10pct"], {"cuSPARSE": [0.250]})
for _format in "CSR", "CSR, no plan", "CSC", "DIA", "BSR 8x8":
    _add([f"{_format} @ vector"], _MATRICES, {"cuSPARSE": (0.084, 0.125, 0.151, 0.058)})
    _add([f"{_format} @ 64 columns"], _MATRICES, {"cuSPARSE": (1.25, 1.23, 1.51, 0.605)})
_add(["sampled, 64 columns"], ("stencil27", "powerlaw", "uniform", "blocks"), {
    "cuSPARSE's kernel": (1.30, 2.10, 1.96, 0.598),
})
_add(["A @ A"], ("stencil27", "powerlaw16", "uniform"), {"cuSPARSE": (80.3, 34.9, 63.0)})
_add(["DIA @ vector"], ["stencil27"], {"nvmath": [0.059]})

# fmt: on

# Permutations were recorded for whole suites, as the median and the worst percentage of a copy's
# speed. The columns are `_SUITES`. cuTENSOR is 2.9.0, and XLA left out the two qubit cases.
_SUITES = [
    f"{t} {suite}" for t in ("float32", "float16", "uint8") for suite in ("ttc57", "practical")
]
_PERCENTAGES = {
    "PyTorch": ((33, 8), (42, 9), (18, 4), (25, 6), (11, 3), (18, 4)),
    "XLA": ((97, 71), (98, 51), (88, 55), (95, 31), (76, 15), (77, 24)),
    "cuTENSOR": ((92, 86), (93, 4), (87, 74), (52, 17)),
    "LibreTT": ((84, 61), (63, 7)),
}
PERMUTATION_SHARES = {
    f"{suite}, {rival} of a copy (recorded)": (median / 100, worst / 100)
    for rival, columns in _PERCENTAGES.items()
    for suite, (median, worst) in zip(_SUITES, columns, strict=False)
}


def applies_to(hardware: str) -> bool:
    """Whether `hardware` is the model of GPU on which the times were recorded."""
    return "H100 80GB HBM3" in hardware


def recorded_for(operation: str, workload: str, hardware: str) -> dict[str, float]:
    """The recorded milliseconds of each rival of a row that was measured on `hardware`."""
    return dict(_TIMES.get((operation, workload), {})) if applies_to(hardware) else {}
