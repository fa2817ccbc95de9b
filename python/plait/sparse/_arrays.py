"""What a tensor needs of one array, in whichever library: to move it, view it or widen it."""

import importlib
import importlib.util
import sys
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _core, _exchange
from plait._device_names import device_index
from plait._exchange import HOST
from plait._extras import require

Array = Any

_OTHER_INTEGERS = {"bool", "int8", "int16", "uint8", "uint16", "uint32", "uint64"}


@cache
def _count_gpus() -> int:
    return len(_core.cuda_inventory()[1])


def device_number(device_id: Any) -> int:
    """Returns HOST, or the number of the GPU that `device_id` names."""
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


def moved(array: Array, device: int) -> Array:
    """Returns a copy of `array` on `device`, in its own library if that has both devices."""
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
        return torch.from_dlpack(_core.upload(host, device=device))
    return _exchange.DeviceArray.of(host, device)


def package_of(array: Array) -> str:
    """Returns the name of the module that `array` belongs to, such as "numpy" or "torch"."""
    library = _exchange.library_of(array)
    return library.name.lower().removeprefix("py") if library else ""


def viewed_as(package: str, array: Array) -> Array:
    """Returns the memory of `array` as an array of `package`. SciPy's arrays are NumPy's."""
    module, own = "numpy" if package == "scipy" else package, package_of(array)
    if module == own:
        return array
    if (own, module) == ("numpy", "torch"):
        torch = importlib.import_module("torch")
        if array.dtype.name == "bfloat16":
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)
    if (own, module) == ("torch", "numpy"):
        if type_name(array) != "bfloat16":
            return array.detach().numpy()
        return host_array(array).view(require("ml_dtypes").bfloat16)
    if module == "numpy":
        return np.asarray(array)
    library = importlib.import_module(module)
    if module != "jax":
        return library.from_dlpack(array)
    if own == "numpy":  # DLPack would refuse bfloat16
        return library.device_put(array, library.devices("cpu")[0])
    return library.numpy.from_dlpack(array)


def host_array(array: Array) -> NDArray[Any]:
    """Returns a NumPy view of any library's CPU array. bfloat16 comes as its bits, in uint16."""
    if hasattr(array, "detach"):
        array = array.detach()
        if type_name(array) == "bfloat16":
            return np.asarray(array.view(sys.modules["torch"].int16)).view(np.uint16)
    array = np.asarray(array)
    result: NDArray[Any] = array.view(np.uint16) if array.dtype.name == "bfloat16" else array
    return result


def reshaped(array: Array, shape: tuple[int, ...]) -> Array:
    """Returns `array` itself if it has that shape, and otherwise a view that has."""
    return array if getattr(array, "shape", shape) == shape else array.reshape(shape)


def type_name(array: Array) -> str:
    """Returns NumPy's name for the type of `array`, or "" if the array does not tell it."""
    return _exchange.dtype_name(array.dtype) if hasattr(array, "dtype") else ""


def widened(argument: str, values: Array) -> Array:
    """Returns boolean, short or unsigned `values` as int64, and any others as they are.

    JAX without jax_enable_x64 gets int32.
    """
    name, library = type_name(values), _exchange.library_of(values)
    if library is None or name not in _OTHER_INTEGERS:
        return values
    target = "int64" if library.has_int64() else "int32"
    wide = values.long() if isinstance(library, _exchange.PyTorch) else values.astype(target)
    if name == f"u{target}" and (wide < 0).any():
        raise ValueError(f"{argument} has a {name} value that does not fit {target}")
    return wide


def is_mutable(array: Array) -> bool:
    """Returns whether the library of `array` lets a program write to its arrays."""
    return package_of(array) in ("numpy", "torch", "cupy")


def address_of(array: Array) -> int:
    """Returns the address of the first element of a NumPy, PyTorch or CuPy array."""
    if isinstance(array, np.ndarray):
        return array.ctypes.data
    return int(array.data_ptr() if hasattr(array, "data_ptr") else array.data.ptr)
