"""The outputs and kernel maps of spconv's layers.

Unlike plait.nn, spconv divides coordinates by the stride, so every set counts in its own units.
"""

from typing import Any

import torch

from plait.compat.spconv._duplicates import paired_map
from plait.compat.spconv._indice_data import IndiceData
from plait.compat.spconv._modules import SparseModule
from plait.compat.spconv._shapes import get_conv_output_size, get_deconv_output_size
from plait.compat.spconv._tensor import SparseConvTensor
from plait.nn._arguments import Axes, axis_count, expect_axes, kernel_extent, per_axis
from plait.nn._coordinate_set import CoordinateSet
from plait.nn._geometry import build_kernel_map, submanifold_map
from plait.nn._window import Window

_COUNT = "max_num_voxels_during_training"


class WindowLayer(SparseModule):
    """The base of convolutions and pools."""

    subm = False  # for the pools in pickles of 0.1.0

    @property
    def record_voxel_count(self) -> bool:
        """Whether a buffer keeps the largest number of output rows so far."""
        return self.get_max_num_voxels() is not None

    def get_max_num_voxels(self) -> torch.Tensor | None:
        """The largest number of output rows so far, [1], or None without `record_voxel_count`."""
        return getattr(self, _COUNT)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        if self.record_voxel_count:  # a checkpoint may come from a model that kept no count
            state_dict.setdefault(prefix + _COUNT, torch.zeros(1, dtype=torch.int32))
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _set_window(self, ndim: int, size: Any, stride: Any, padding: Any, dilation: Any) -> None:
        name = type(self).__name__
        self.ndim = axis_count(name, ndim)
        self.kernel_size = list(kernel_extent(name, size, ndim))
        self.stride = list(per_axis(name, "stride", stride, ndim))
        self.padding = list(per_axis(name, "padding", padding, ndim, least=0))
        self.dilation = list(per_axis(name, "dilation", dilation, ndim))
        if self.subm and any(k % 2 == 0 for k in self.kernel_size):
            raise ValueError(f"{name}: kernel_size must be odd, got {size}")

    def _set_voxel_count(self, record: bool) -> None:
        self.register_buffer(_COUNT, torch.zeros(1, dtype=torch.int32) if record else None)

    def _window(self) -> Window:
        return Window(*map(tuple, (self.kernel_size, self.stride, self.padding, self.dilation)))

    def extra_repr(self) -> str:
        """Returns the settings that a printed model shows for this layer."""
        names = "kernel_size", "stride", "padding", "dilation", "indice_key"
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


def coordinate_set_of(layer: SparseModule, x: SparseConvTensor) -> CoordinateSet:
    name = type(layer).__name__
    if not isinstance(x, SparseConvTensor):
        raise TypeError(f"{name}: the input must be a SparseConvTensor, got {type(x).__name__}")
    coordinate_set = x._coordinate_set()
    axes = len(coordinate_set.stride)
    expect_axes(name, getattr(layer, "ndim", axes), axes)
    return coordinate_set


def _map(sources: CoordinateSet, targets: CoordinateSet, window: Window, up: bool) -> torch.Tensor:
    offsets = window.offsets(transposed=up)
    if up:
        return build_kernel_map(sources, targets, offsets, source_scale=window.stride)
    return build_kernel_map(sources, targets, offsets, target_scale=window.stride)


def _check_shape(
    name: str, inputs: CoordinateSet, shape: Axes, coarse: Axes, window: Window
) -> None:
    if min(shape) < 1:
        raise ValueError(f"{name}: {window} leaves nothing of spatial_shape {inputs.shape}")
    reach = max((n - 1) * s + (k - 1) * d for n, k, s, _, d in zip(coarse, *window, strict=True))
    if reach > torch.iinfo(inputs.sorted.dtype).max:
        raise ValueError(f"{name}: {window} reaches {reach}, outside {inputs.sorted.dtype}")


def _coarser(fine: CoordinateSet, name: str, window: Window) -> CoordinateSet:
    shape = tuple(get_conv_output_size(fine.shape or (), *window))
    _check_shape(name, fine, shape, shape, window)
    return fine.derived(name, window.rule(shape=shape), fine.stride, is_parent=False)


def _finer(coarse: CoordinateSet, name: str, window: Window, extra: Axes) -> CoordinateSet:
    extent = coarse.shape or ()
    shape = tuple(get_deconv_output_size(extent, *window, extra))
    _check_shape(name, coarse, shape, extent, window)
    # The padding moves the rows here, since a mirrored window's own could come out negative.
    shift = tuple(-padding for padding in window.padding)
    spread = window._replace(padding=(0,) * len(shape)).mirrored()
    rule = spread.rule(input_scale=window.stride, input_shift=shift, shape=shape)
    return coarse.derived(name, rule, coarse.stride, is_parent=False)


def submanifold(
    layer: WindowLayer, coordinate_set: CoordinateSet, paired: bool = False
) -> torch.Tensor:
    """The kernel map of a layer that keeps its input's rows, or with `paired` its `paired_map`."""
    window = tuple(layer.kernel_size), tuple(layer.dilation)
    kernel_map = submanifold_map(coordinate_set, *window, "minuet")
    if paired:
        return coordinate_set.cached(("paired", window), paired_map, coordinate_set, kernel_map)
    return kernel_map


def regular(
    layer: WindowLayer, x: SparseConvTensor, inputs: CoordinateSet, up: bool = False
) -> tuple[SparseConvTensor, torch.Tensor]:
    """The output, still with the input's features, and the kernel map."""
    name, window = type(layer).__name__, layer._window()
    rule = (window, tuple(layer.output_padding)) if up else (window,)
    outputs = inputs.child(("spconv", *rule), _finer if up else _coarser, name, *rule)
    result = x._on(x.features, outputs)
    if (count := getattr(layer, _COUNT)) is not None:
        count.clamp_(min=len(outputs))
    if layer.indice_key is not None:
        step = IndiceData(inputs, outputs, window, up)
        result.indice_dict = {**x.indice_dict, layer.indice_key: step}
    return result, outputs.cached("from the parent", _map, inputs, outputs, window, up)


def inverse(
    layer: WindowLayer, x: SparseConvTensor, inputs: CoordinateSet
) -> tuple[SparseConvTensor, torch.Tensor]:
    """As `regular`, back along the step under the layer's indice_key."""
    name, key = type(layer).__name__, layer.indice_key
    step = x.indice_dict.get(key)
    if step is None:
        raise ValueError(
            f"{name}: nothing to return to: no strided layer before it has indice_key {key!r}"
        )
    window, up = Window(*step._window), not step._up
    if window.size != tuple(layer.kernel_size):
        raise ValueError(
            f"{name}: kernel_size must be {window.size}, that of the layer with indice_key "
            f"{key!r}, got {tuple(layer.kernel_size)}"
        )
    if not inputs.same_rows(step._outputs):
        raise ValueError(f"{name}: the input is not on the outputs of indice_key {key!r}")
    kernel_map = step._outputs.cached(
        "to the parent", _map, step._outputs, step._inputs, window, up
    )
    return x._on(x.features, step._inputs), kernel_map
