"""Moving one array between devices, within its library where that has both."""

import importlib
import importlib.util
import sys
from functools import cache
from typing import Any

import numpy as np

from plait import _core, _exchange
from plait._device_names import device_index
from plait._exchange import HOST


@cache
def _count_gpus() -> int:
    return len(_core.cuda_inventory()[1])


def device_number(device_id: Any) -> int:
    """HOST, or a GPU's number."""
    device = device_index("Tensor.to", device_id)
    if device is None:
        raise ValueError("Tensor.to: device_id must be 'cpu' or a GPU's number, got None")
    if device == HOST:
        return HOST
    if reason := _core.cuda_unavailable_reason():
        raise ValueError(f"Tensor.to: CUDA device {device_id} cannot be used: {reason}")
    if device >= _count_gpus():
        raise ValueError(f"Tensor.to: device_id must be below {_count_gpus()}, got {device}")
    return device


def moved(array: Any, device: int) -> Any:
    library = _exchange.library_of(array)
    if isinstance(library, _exchange.PyTorch):
        return array.to(library.device_of(device))
    if isinstance(library, _exchange.Jax):
        jax = sys.modules["jax"]
        return jax.device_put(
            array, jax.devices("cpu" if device == HOST else "cuda")[max(device, 0)]
        )
    host = array.get() if isinstance(library, _exchange.CuPy) else np.asarray(array)
    if device == HOST:
        return host
    if importlib.util.find_spec("cupy"):
        cupy = importlib.import_module("cupy")
        with cupy.cuda.Device(device):
            return cupy.asarray(host)
    if importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        return torch.from_dlpack(_core.upload(host, device))
    return _exchange.DeviceArray.of(host, device)
