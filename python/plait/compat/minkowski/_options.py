"""MinkowskiEngine's enumerations."""

from enum import Enum


class MinkowskiAlgorithm(Enum):
    """How MinkowskiEngine trades memory for speed. It has no effect here."""

    DEFAULT = 0
    MEMORY_EFFICIENT = 1
    SPEED_OPTIMIZED = 2


class ConvolutionMode(Enum):
    """Which of MinkowskiEngine's kernels multiplies. It has no effect here."""

    DEFAULT = 0
    DIRECT_GEMM = 1
    COPY_GEMM = 2


class RegionType(Enum):
    """The shape of a kernel: a box, or a line along each axis. `CUSTOM` is refused on use."""

    HYPER_CUBE = 0
    HYPER_CROSS = 1
    CUSTOM = 2


class SparseTensorQuantizationMode(Enum):
    """How the rows in one cell are merged. `RANDOM_SUBSAMPLE` keeps the first.

    Under `NO_QUANTIZATION` such rows are an error. `SPLAT_LINEAR_INTERPOLATION` is refused on use.
    """

    RANDOM_SUBSAMPLE = 0
    UNWEIGHTED_AVERAGE = 1
    UNWEIGHTED_SUM = 2
    NO_QUANTIZATION = 3
    MAX_POOL = 4
    SPLAT_LINEAR_INTERPOLATION = 5


_REDUCTIONS = {
    SparseTensorQuantizationMode.RANDOM_SUBSAMPLE: "first",
    SparseTensorQuantizationMode.UNWEIGHTED_AVERAGE: "mean",
    SparseTensorQuantizationMode.UNWEIGHTED_SUM: "sum",
    SparseTensorQuantizationMode.NO_QUANTIZATION: None,
    SparseTensorQuantizationMode.MAX_POOL: "max",
}


def reduction_of(owner: str, mode: SparseTensorQuantizationMode) -> str | None:
    """The segment reduction that merges rows under `mode`, or None if none may be merged."""
    if not isinstance(mode, SparseTensorQuantizationMode):
        raise TypeError(
            f"{owner}: quantization_mode must be a SparseTensorQuantizationMode, got {mode!r}"
        )
    if mode not in _REDUCTIONS:
        raise ValueError(f"{owner}: Plait does not support {mode.name}; use UNWEIGHTED_AVERAGE")
    return _REDUCTIONS[mode]
