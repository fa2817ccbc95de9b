"""Checkpoints of MinkowskiEngine and TorchSparse, for plait.nn."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from plait import kernel_offsets
from plait.nn import SparseConv

if TYPE_CHECKING:  # if PyTorch is missing, plait.nn says how to install it
    import torch

_WRAPPED = ("bn", "linear")  # MinkowskiEngine keeps PyTorch's layers under these names


def _kernel(key: str, stored: torch.Tensor, layer: SparseConv, source: Any) -> torch.Tensor:
    size, shape = layer.kernel_size, layer.kernel.shape
    if source == "minkowski" and any(k % 2 == 0 and k > 2 for k in size):
        raise ValueError(
            f"convert_weights: {key} has kernel_size {size}; MinkowskiEngine's even kernels start "
            "at the output cell, which equals Plait's rule only for size 2"
        )
    if source == "torchsparse" and max(layer.dilation) > 1:
        raise ValueError(
            f"convert_weights: {key} has dilation {layer.dilation}, which TorchSparse ignores; "
            "build the layer without it"
        )
    # A 1x1 kernel is stored without its tap axis, and a channelwise one without its middle axis.
    forms = [shape, *(shape[:i] + shape[i + 1 :] for i in (0, 1) if shape[i] == 1)]
    if stored.shape not in forms:
        raise ValueError(
            f"convert_weights: {key} has shape {tuple(stored.shape)}, "
            f"but the model's layer needs {tuple(shape)}"
        )
    theirs = kernel_offsets(layer.ndim, size, layout=source).tolist()
    ours = kernel_offsets(layer.ndim, size, layout=layer.layout).tolist()
    taps = {tuple(offset): tap for tap, offset in enumerate(theirs)}
    return stored.reshape(shape)[[taps[tuple(offset)] for offset in ours]]


def convert_weights(
    state_dict: Mapping[str, torch.Tensor],
    model: torch.nn.Module,
    source: Literal["minkowski", "torchsparse"],
) -> dict[str, torch.Tensor]:
    """A state_dict for `model`, from that of the same network in another library.

    `model` is built from plait.nn with the original's attribute names. It supplies the kernel
    sizes, which a checkpoint lacks. Neither argument is changed.
    """
    if source not in ("minkowski", "torchsparse"):
        raise ValueError(
            f'convert_weights: source must be "minkowski" or "torchsparse", got {source!r}'
        )
    layers = dict(model.named_modules(remove_duplicate=False))
    converted = {}
    for key, value in state_dict.items():
        path, _, name = key.rpartition(".")
        outer, _, inner = path.rpartition(".")
        if source == "minkowski" and inner in _WRAPPED and path not in layers:
            path = outer
        layer = layers.get(path)
        if isinstance(layer, SparseConv) and name == "kernel":
            value = _kernel(key, value, layer, source)
        elif isinstance(layer, SparseConv) and name == "bias":
            value = value.reshape(-1)
        elif name == "kernel":
            raise ValueError(f"convert_weights: the model has no SparseConv for {key}")
        converted[f"{path}.{name}" if path else name] = value
    return converted
