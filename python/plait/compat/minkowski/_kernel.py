"""A layer's kernel, and the output set and kernel map that MinkowskiEngine's rules give it."""

import math
from functools import lru_cache
from typing import Any

import torch

from plait._coordinates import Integers
from plait._pickled import Versioned
from plait.compat.minkowski._manager import CoordinateMapKey
from plait.compat.minkowski._options import RegionType
from plait.compat.minkowski._tensors import SparseTensor, expect_sparse
from plait.nn._arguments import Axes, expect_axes, kernel_extent, per_axis, times
from plait.nn._coordinate_set import CoordinateSet
from plait.nn._geometry import layer_map, submanifold_map
from plait.nn._sets import Offsets, map_between, pruned
from plait.nn._window import Window


class KernelGenerator(Versioned):
    """Describes a kernel. A layer that is given one ignores its own size, stride and dilation.

    Args:
        kernel_size: The number of taps, for all axes or for each. An odd size is centred, and an
            even one starts at the cell.
        stride: The factor between the input's and the output's strides.
        dilation: The spacing of the taps.
        is_transpose: The layer decides this, so it has no effect.
        region_type: `HYPER_CUBE`, or `HYPER_CROSS`, which needs odd sizes.
        region_offsets: It must be None. `plait.nn.OffsetConv` takes any offsets.
        expand_coordinates: Whether a pool makes every cell that a tap joins to an input. A
            convolution sets this from its own argument.
        axis_types: It must be None.
        dimension: The number of spatial axes, from 1 to 8.
    """

    def __init__(
        self,
        kernel_size: Integers = -1,
        stride: Integers = 1,
        dilation: Integers = 1,
        is_transpose: bool = False,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offsets: Any = None,
        expand_coordinates: bool = False,
        axis_types: Any = None,
        dimension: int = -1,
    ) -> None:
        name = "KernelGenerator"
        if not isinstance(region_type, RegionType):
            raise TypeError(f"{name}: region_type must be a RegionType, got {region_type!r}")
        if region_type is RegionType.CUSTOM or region_offsets is not None or axis_types is not None:
            raise ValueError(
                f"{name}: Plait does not support CUSTOM, region_offsets or axis_types; "
                "use plait.nn.OffsetConv"
            )
        self.dimension = checked_dimension(name, dimension)
        self.kernel_size = list(kernel_extent(name, kernel_size, self.dimension))
        self.kernel_stride = list(per_axis(name, "stride", stride, self.dimension))
        self.kernel_dilation = list(per_axis(name, "dilation", dilation, self.dimension))
        self.region_type = region_type
        self.expand_coordinates = bool(expand_coordinates)
        self.kernel_volume = math.prod(self.kernel_size)
        if region_type is RegionType.HYPER_CROSS:
            if self.kernel_volume % 2 == 0:
                raise ValueError(f"{name}: HYPER_CROSS needs odd sizes, got {self.kernel_size}")
            self.kernel_volume = 1 + sum(size - 1 for size in self.kernel_size)

    def __repr__(self) -> str:
        return (
            f"kernel_size={self.kernel_size}, stride={self.kernel_stride}, "
            f"dilation={self.kernel_dilation}, region_type={self.region_type.name}"
        )


def checked_dimension(owner: str, dimension: Any) -> int:
    if dimension not in range(1, 9):
        raise ValueError(f"{owner}: dimension must be given, from 1 to 8, got {dimension}")
    return int(dimension)


def kernel_of(owner: str, given: Any, dimension: Any, *window: Integers) -> KernelGenerator:
    """A layer's `kernel_generator`, or else one of its size, stride and dilation."""
    axes = checked_dimension(owner, dimension)
    if given is None:
        size, stride, dilation = window
        return KernelGenerator(kernel_extent(owner, size, axes), stride, dilation, dimension=axes)
    if not isinstance(given, KernelGenerator) or given.dimension != axes:
        raise TypeError(f"{owner}: kernel_generator must be a KernelGenerator of {axes} axes")
    return given


@lru_cache(maxsize=256)
def _offsets(window: Window, is_cross: bool, sign: int) -> Offsets:
    """The taps in MinkowskiEngine's order, times `sign`."""
    taps = [[0] * len(window.size)] if is_cross else window.offsets("minkowski").tolist()
    for axis, size in enumerate(window.size if is_cross else ()):
        for step in (*range(1, size // 2 + 1), *range(-(size // 2), 0)):
            taps.append([0] * len(window.size))
            taps[-1][axis] = step * window.dilation[axis]
    return tuple(tuple(sign * step for step in tap) for tap in taps)


@lru_cache(maxsize=256)
def _window(size: Axes, stride: Axes, dilation: Axes) -> Window:
    padding = (k // 2 * d if k % 2 else 0 for k, d in zip(size, dilation, strict=True))
    return Window(size, stride, tuple(padding), dilation)


def _shape_of(kernel: KernelGenerator, is_pool: bool) -> tuple[Window, bool]:
    """The kernel's window, and whether it has only the taps of a cross."""
    size, stride = tuple(kernel.kernel_size), tuple(kernel.kernel_stride)
    if is_pool and size == stride:  # each row goes to its block
        return Window(size, stride, (0,) * len(size), (1,) * len(size)), False
    is_cross = kernel.region_type is RegionType.HYPER_CROSS
    return _window(size, stride, tuple(kernel.kernel_dilation)), is_cross


def _is_centred_cube(kernel: KernelGenerator) -> bool:
    """Whether the kernel has stride 1 and the window of plait.nn, as most layers' kernels do."""
    is_cube = kernel.region_type is RegionType.HYPER_CUBE
    return is_cube and kernel.kernel_volume % 2 == 1 and max(kernel.kernel_stride) == 1


def _output_stride(owner: str, stride: Axes, window: Window, transposed: bool) -> Axes:
    if not any(stride):
        raise ValueError(f"{owner}: a global pool's result takes only kernels of size and stride 1")
    if max(window.stride) == 1:
        return stride
    if not transposed:
        return times(stride, window.stride)
    if any(have % step for have, step in zip(stride, window.stride, strict=True)):
        raise ValueError(
            f"{owner}: the input's stride, {list(stride)}, must be a multiple of the layer's, "
            f"{list(window.stride)}"
        )
    return tuple(have // step for have, step in zip(stride, window.stride, strict=True))


def _given_key(owner: str, x: SparseTensor, coordinates: Any, stride: Axes) -> CoordinateMapKey:
    if isinstance(coordinates, torch.Tensor):
        return x._manager._insert(owner, coordinates.to(x.device), stride)[0]
    if isinstance(coordinates, CoordinateMapKey):
        return coordinates
    x._expect_same_manager(owner, coordinates)
    key: CoordinateMapKey = coordinates._key
    return key


def kernel_map_of(
    owner: str,
    x: SparseTensor,
    kernel: KernelGenerator,
    coordinates: Any,
    *,
    transposed: bool,
    expand: bool,
    is_pool: bool = False,
) -> tuple[CoordinateMapKey, torch.Tensor]:
    """The key of a layer's output, and its kernel map. `coordinates` are given outputs."""
    expect_sparse(owner, x)
    manager = x._manager
    expect_axes(owner, kernel.dimension, manager.D)
    sources = manager._set(x._key)
    is_plain = coordinates is None and not (transposed or expand or is_pool)
    if is_plain and _is_centred_cube(kernel) and any(sources.stride):
        size, dilation = tuple(kernel.kernel_size), tuple(kernel.kernel_dilation)
        return x._key, submanifold_map(sources, size, dilation, "minkowski")
    window, is_cross = _shape_of(kernel, is_pool)
    stride = _output_stride(owner, sources.stride, window, transposed)

    def onto(targets: CoordinateSet) -> torch.Tensor:
        offsets = _offsets(window, is_cross, -1 if transposed else 1)
        unit = targets.stride if transposed else sources.stride
        pair = manager._in_all_clouds(sources), manager._in_all_clouds(targets)
        return map_between(*pair, offsets, unit)

    if coordinates is not None:
        key = _given_key(owner, x, coordinates, stride)
        return key, onto(manager._set(key))
    tagged = None if transposed else x._key._family
    family = manager._untagged if tagged is None else tagged
    if not expand and stride == sources.stride and not (transposed or is_cross):
        return x._key, layer_map(owner, (sources,), window, "minkowski")[1]
    if not expand and stride in family:
        return manager._key(stride, tagged), onto(family[stride])

    generative = expand or transposed
    levels, kernel_map = layer_map(owner, (sources,), window, "minkowski", transposed, generative)
    targets = levels[-1]
    if is_cross:
        if generative:
            targets, _ = pruned(owner, targets, (onto(targets) >= 0).any(dim=0))
        kernel_map = onto(targets)
    if generative:
        return manager._add(targets), kernel_map
    family[stride] = targets
    return manager._key(stride, tagged), kernel_map
