"""Adapters for the array libraries: NumPy, PyTorch, CuPy and JAX.

bindings/call.cpp calls them, and puts the operation's and the argument's names before each
TypeError and ValueError raised here. No library is imported: one whose array we are given is
already loaded.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait import _core, _tracing
from plait._arguments import checked, integer, integers, reals  # noqa: F401  # for the bindings

HOST = -1


class Description(NamedTuple):
    """Where an array's elements lie in memory. `owner` keeps that memory alive."""

    owner: Any
    address: int
    dtype: str
    shape: Sequence[int]
    strides: Sequence[int]  # in elements
    device: int


class Library:
    """The base of the adapters. Its defaults suit any array that has `__dlpack__`."""

    name: str
    empty: Callable[[list[int], str, int], tuple[Any, int]] | None = None
    """Makes an array from (shape, dtype, device), and gives its address too. Without it, results
    come from Plait's allocator, finished, through `adopt`."""
    direct_empty: tuple[Any, Any] = (None, None)
    """Built-in functions for the host and the current GPU, which make an array from (shape,
    strides, `element_type`) sooner than `empty`. They serve arrays that have an exchange table."""
    eager_probes: tuple[_tracing.Probe, ...] = ()
    """While each of these holds, `expect_eager` has nothing to refuse."""

    def expect_eager(self, _: None) -> None:
        """Refuses a call that the library is tracing."""

    def describe(self, array: Any) -> Any:
        """Returns where the array lies, as a Description or a DLPack capsule."""
        return array.__dlpack__()

    def expect_writable(self, array: Any) -> None:
        """Refuses an array that `describe` would copy, or that must not change."""

    def wrote(self, array: Any) -> None:
        """Tells the library that Plait has written to the array."""

    def exchange_table(self, kind: type) -> Any:
        """Returns the capsule of DLPack's C functions for arrays of this type, or None."""
        return None

    def stream(self, device: int) -> int:
        """Returns the handle of the library's current CUDA stream on a GPU."""
        return 0

    def has_int64(self) -> bool:
        """Returns whether the library can hold int64 results."""
        return True

    def adopt(self, exported: Any) -> Any:
        """Returns a result that Plait allocated as an array of the library."""
        return DeviceArray(exported)


class DeviceArray:
    """A finished array in Plait's own GPU memory, for callers with no GPU array library."""

    def __init__(self, exported: Any) -> None:
        self.__dlpack__ = exported.__dlpack__
        self.__dlpack_device__ = exported.__dlpack_device__

    @classmethod
    def of(cls, array: NDArray[Any], device: int = 0) -> "DeviceArray":
        return cls(_core.upload(array, device=device))

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return np.asarray(np.from_dlpack(_core.download(self)), dtype)


class Native(Library):
    """The adapter for DeviceArray."""

    name = "Plait"


class NumPy(Library):
    name = "NumPy"

    def __init__(self) -> None:
        self.empty = self._empty

    def describe(self, array: Any) -> Description:
        size = array.itemsize or 1
        if not (array.dtype.isnative and array.flags.aligned) or any(
            s % size for s in array.strides
        ):
            array = array.astype(array.dtype.newbyteorder("="), order="C")
        strides = [stride // size for stride in array.strides]
        return Description(array, array.ctypes.data, _name(array.dtype), array.shape, strides, HOST)

    def expect_writable(self, array: Any) -> None:
        if not array.flags.writeable:
            raise ValueError("must be writable, got a read-only array")
        if self.describe(array).owner is not array:
            raise ValueError("must be aligned and in native byte order, to be written to")

    def _empty(self, shape: list[int], dtype: str, device: int) -> tuple[Any, int]:
        array = np.empty(shape, dtype)  # ml_dtypes has registered "bfloat16" if an input had it
        return array, array.ctypes.data


class PyTorch(Library):
    name = "PyTorch"

    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        self.device_of = cache(lambda i: self.torch.device("cpu" if i == HOST else f"cuda:{i}"))
        self.empty = self._empty
        try:
            self.eager_probes = _tracing.eager_probes(self.torch)
            inductors = self.torch._C._dynamo.guards  # they bypass the parser and the dispatcher
            self.direct_empty = inductors._empty_strided_cpu, inductors._empty_strided_cuda
        except AttributeError as error:
            version = self.torch.__version__
            raise ImportError(f"Plait needs PyTorch 2.4 or later, got {version}") from error

    def expect_eager(self, _: None) -> None:
        _tracing.expect_eager(self.torch)

    def element_type(self, name: str) -> Any:
        return getattr(self.torch, name)

    def exchange_table(self, kind: type) -> Any:
        plain = kind is self.torch.Tensor
        return getattr(kind, "__dlpack_c_exchange_api__", None) if plain else None

    def describe(self, array: Any) -> Description:
        if array.layout != self.torch.strided or array.is_nested:
            raise TypeError(f"must be a dense tensor, got the layout {array.layout}")
        if array.device.type not in ("cpu", "cuda"):
            raise ValueError(f"must be on the CPU or a CUDA device, got {array.device}")
        _tracing.expect_plain_values(array)
        array = array.detach().resolve_conj().resolve_neg()
        if array._is_zerotensor():  # autograd's lazy zeros, which have no memory
            array = array.clone()
        return Description(
            array,
            array.data_ptr(),
            dtype_name(array.dtype),
            array.shape,
            array.stride(),
            array.get_device(),
        )

    def expect_writable(self, array: Any) -> None:
        if array.is_neg() or array.is_conj() or array._is_zerotensor():
            raise ValueError("must not be lazily negated, conjugated or zero, to be written to")

    def wrote(self, array: Any) -> None:
        """Lets autograd notice if it saved the old values."""
        self.torch.autograd.graph.increment_version(array)

    def stream(self, device: int) -> int:
        return int(self.torch.cuda.current_stream(device).cuda_stream)

    def _empty(self, shape: list[int], dtype: str, device: int) -> tuple[Any, int]:
        torch = self.torch
        try:
            # PyTorch reads a named size about 2 microseconds sooner than a positional one.
            tensor = torch.empty(
                size=shape, dtype=getattr(torch, dtype), device=self.device_of(device)
            )
        except RuntimeError as error:
            if device == HOST or isinstance(error, torch.cuda.OutOfMemoryError):
                raise MemoryError from error
            raise
        return tensor, tensor.data_ptr()


class CuPy(Library):
    name = "CuPy"

    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]
        self.empty = self._empty

    def describe(self, array: Any) -> Description:
        if any(stride % array.itemsize for stride in array.strides):
            raise ValueError(f"must have strides of whole elements, got {array.strides} bytes")
        strides = [stride // array.itemsize for stride in array.strides]
        name = _name(array.dtype)
        return Description(array, array.data.ptr, name, array.shape, strides, array.device.id)

    def stream(self, device: int) -> int:
        with self.cupy.cuda.Device(device):  # before CuPy 13, the function takes no device
            return int(self.cupy.cuda.get_current_stream().ptr)

    def _empty(self, shape: list[int], dtype: str, device: int) -> tuple[Any, int]:
        if device == HOST:  # a step that runs on the host needs a copy there
            copy = np.empty(shape, dtype)
            return copy, copy.ctypes.data
        with self.cupy.cuda.Device(device):
            array = self.cupy.empty(shape, dtype)
        return array, array.data.ptr


class Jax(Library):
    name = "JAX"

    def __init__(self) -> None:
        self.jax = sys.modules["jax"]

    def describe(self, array: Any) -> Any:
        if isinstance(array, self.jax.core.Tracer):
            raise TypeError("must be an eager JAX array; Plait cannot run under jit, vmap or grad")
        if len(array.devices()) > 1:
            raise ValueError(f"must be on one device, got an array on {len(array.devices())}")
        return array.block_until_ready().__dlpack__()

    def expect_writable(self, array: Any) -> None:
        raise TypeError("must be writable, but JAX arrays are immutable")

    def has_int64(self) -> bool:
        return bool(self.jax.config.jax_enable_x64)

    def adopt(self, exported: Any) -> Any:
        return self.jax.numpy.from_dlpack(exported)


@cache
def _name(dtype: np.dtype[Any]) -> str:
    return dtype.name


def _is_a(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


_KINDS = (
    ("numpy", "ndarray", NumPy),
    ("torch", "Tensor", PyTorch),
    ("cupy", "ndarray", CuPy),
    ("jax", "Array", Jax),
    (__name__, "DeviceArray", Native),
)
_LIBRARIES: dict[type[Library], Library] = {}


def library_of(array: Any) -> Library | None:
    """Returns the one adapter of the array's library, or None if it is no array that we know."""
    if _is_a(array, "numpy.ma", "MaskedArray"):
        raise TypeError("must not be a masked array, whose mask would be ignored")
    for module, name, kind in _KINDS:
        if _is_a(array, module, name):
            return _LIBRARIES.get(kind) or _LIBRARIES.setdefault(kind, kind())
    return None


def expect_constant(argument: str, value: Any) -> None:
    """Refuses a tensor whose derivative would be lost if it were read as a number."""
    checked(argument, _tracing.expect_constant, value)


def host_array(values: Any) -> NDArray[Any]:
    try:
        return np.asarray(values)
    except ValueError:
        raise ValueError("must be an array, or a list whose rows have one length") from None


def dtype_name(dtype: Any) -> str:
    if _is_a(dtype, "torch", "dtype"):
        return str(dtype).removeprefix("torch.")
    if isinstance(dtype, str) and dtype == "bfloat16":  # NumPy knows it only through ml_dtypes
        return dtype
    try:
        return _name(np.dtype(dtype))
    except (SyntaxError, TypeError):  # NumPy parses a name that has commas
        raise TypeError(f"must be a type of NumPy or PyTorch, got {dtype!r}") from None
