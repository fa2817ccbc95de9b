"""Checkpoints of MinkowskiEngine and TorchSparse, for plait.nn."""

from collections.abc import Mapping
from typing import Any, Literal

from plait import kernel_offsets
from plait.nn import AvgPool, MaxPool, Pointwise, SparseConv, SumPool

# isort: split
import torch  # after plait.nn, which says how to install it

_WRAPPED = ("bn", "linear", "module")  # MinkowskiEngine keeps PyTorch's layers under these names
_PARTIAL = "pass strict=False to load only a part"


def _minkowski_difference(layer: torch.nn.Module) -> str | None:
    """Why MinkowskiEngine's layer of the same arguments computes something else, if it does."""
    if not isinstance(layer, SparseConv | AvgPool | MaxPool | SumPool):
        return None
    size, stride = layer.kernel_size, layer.stride
    if not isinstance(layer, SparseConv):
        if size == stride and max(layer.dilation) == 1:  # both pool whole blocks
            return None
        if any(k == s > 2 for k, s in zip(size, stride, strict=True)):
            return (
                f"kernel_size {size} and stride {stride}; MinkowskiEngine pools whole blocks "
                "only where the two are equal on every axis"
            )
    if any(k % 2 == 0 and k > 2 for k in size):
        return (
            f"kernel_size {size}; MinkowskiEngine's even kernels start at the output cell, "
            "which equals Plait's rule only for size 2"
        )
    return None


def _torchsparse_difference(layer: torch.nn.Module) -> str | None:
    """Why TorchSparse's layer of the same arguments computes something else, if it does."""
    if not isinstance(layer, SparseConv):
        return None
    size, stride = layer.kernel_size, layer.stride
    if max(layer.dilation) > 1:
        return f"dilation {layer.dilation}, which TorchSparse ignores; build the layer without it"
    if any(k % 2 == 0 and k > 2 for k in size):
        return (
            f"kernel_size {size}; TorchSparse's versions place an even kernel above 2 differently"
        )
    floors = max(stride) > 1 and not (layer.transposed or layer.generative)
    if floors and (size != stride or max(size) > 2):
        return (
            f"kernel_size {size} and stride {stride}, where TorchSparse has other outputs; they "
            "equal Plait's only if the size equals a stride of 1 or 2 on each axis. "
            "plait.compat.spconv has layers that keep every output whose window touches an input"
        )
    return None


def _expect_same_rule(path: str, layer: torch.nn.Module, source: str) -> None:
    difference = _minkowski_difference if source == "minkowski" else _torchsparse_difference
    if (reason := difference(layer)) is not None:
        raise ValueError(f"convert_weights: {path or 'the layer'} has {reason}")


def _wrong_shape(key: str, stored: Any, wanted: torch.Tensor) -> ValueError:
    return ValueError(
        f"convert_weights: {key} has shape {tuple(getattr(stored, 'shape', ()))}, "
        f"but the model's layer needs {tuple(wanted.shape)}"
    )


def _expect_shape(key: str, stored: Any, wanted: Any) -> None:
    """Refuses a value of another shape than the model's.

    A lazy parameter has no shape yet, and a module's extra state may be any object, so both pass.
    """
    if type(wanted) is torch.Tensor and getattr(stored, "shape", None) != wanted.shape:
        raise _wrong_shape(key, stored, wanted)


def _path_in_model(path: str, name: str, layers: Mapping[str, torch.nn.Module], source: str) -> str:
    """The path of the module that holds the value `name` of the checkpoint's module `path`."""
    outer, _, inner = path.rpartition(".")
    if source == "minkowski" and inner in _WRAPPED and path not in layers:
        path = outer
    if isinstance(layer := layers.get(path), Pointwise):
        holders = [child for child, module in layer.named_children() if name in module.state_dict()]
        if len(holders) == 1:
            return _joined(path, holders[0])
    return path


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _kernel(key: str, stored: torch.Tensor, layer: SparseConv, source: Any) -> torch.Tensor:
    size, shape = layer.kernel_size, layer.kernel.shape
    # A 1x1 kernel is stored without its tap axis, and a channelwise one without its middle axis.
    forms = [shape, *(shape[:i] + shape[i + 1 :] for i in (0, 1) if shape[i] == 1)]
    if stored.shape not in forms:
        raise _wrong_shape(key, stored, layer.kernel)
    theirs = kernel_offsets(layer.ndim, size, layout=source).tolist()
    ours = kernel_offsets(layer.ndim, size, layout=layer.layout).tolist()
    taps = {tuple(offset): tap for tap, offset in enumerate(theirs)}
    return stored.reshape(shape)[[taps[tuple(offset)] for offset in ours]]


def convert_weights(
    state_dict: Mapping[str, torch.Tensor],
    model: torch.nn.Module,
    source: Literal["minkowski", "torchsparse"],
    *,
    strict: bool = True,
) -> dict[str, torch.Tensor]:
    """Converts the checkpoint of a network from another library. Neither argument is changed.

    Args:
        state_dict: The other library's checkpoint.
        model: The same network, built from plait.nn with the original's attribute names. It
            supplies the kernel sizes, which a checkpoint lacks.
        source: The library that wrote the checkpoint.
        strict: Whether the checkpoint and the model must have the same keys, as in
            `load_state_dict`. With False, keys that the model lacks are passed on.

    Returns:
        A state_dict that `model.load_state_dict` accepts under the same `strict`.

    Raises:
        ValueError: If a key or a shape does not match, or a layer of the model would compute
            something else than the original did.
    """
    if source not in ("minkowski", "torchsparse"):
        raise ValueError(
            f'convert_weights: source must be "minkowski" or "torchsparse", got {source!r}'
        )
    layers = dict(model.named_modules(remove_duplicate=False))
    wanted = model.state_dict()
    converted: dict[str, torch.Tensor] = {}
    for key, value in state_dict.items():
        path, _, name = key.rpartition(".")
        path = _path_in_model(path, name, layers, source)
        layer, new_key = layers.get(path), _joined(path, name)
        if isinstance(layer, SparseConv) and name == "kernel":
            _expect_same_rule(path, layer, source)
            value = _kernel(key, value, layer, source)
        elif isinstance(layer, SparseConv) and name == "bias":
            value = value.reshape(-1)
        elif name == "kernel" and new_key not in wanted:
            raise ValueError(f"convert_weights: the model has no SparseConv for {key}")
        if new_key in converted:
            raise ValueError(f"convert_weights: {key} is the second value for {new_key}")
        if new_key in wanted:
            _expect_shape(key, value, wanted[new_key])
        elif strict:
            raise ValueError(f"convert_weights: the model has no place for {key}; {_PARTIAL}")
        converted[new_key] = value
    # PyTorch itself fills in the counter, which old checkpoints lack.
    missing = [k for k in wanted if k not in converted and not k.endswith("num_batches_tracked")]
    if strict and missing:
        raise ValueError(f"convert_weights: the checkpoint has no {missing[0]}; {_PARTIAL}")
    for path, layer in layers.items():
        if not isinstance(layer, SparseConv):  # a pool has no key
            _expect_same_rule(path, layer, source)
    return converted
