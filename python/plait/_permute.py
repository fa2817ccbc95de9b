"""Tensor permutation: B = alpha * op(A) + beta * B, with the axes reordered."""

import ctypes
import numbers
import threading
from collections.abc import Generator, Sequence
from typing import Any, NoReturn

from plait import _core
from plait import _permute_bits as bits
from plait._autograd import wants_operator
from plait._device_names import device_index
from plait._exchange import HOST, dtype_name
from plait._pickled import fields_of, state_of

__all__ = ["Completion", "TensorPermutation", "permute"]

Labels = str | Sequence[int | str]
_PLAN = "TensorPermutation"


def permute(
    a: Any,
    axes: Sequence[int] | str,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    op: str = "identity",
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """Computes `alpha * op(a.transpose(axes))`, and adds `beta * out` to it.

    Args:
        a: An array with any strides.
        axes: The order of the axes, as in NumPy, or text such as "nchw->nhwc".
        alpha: The factor, which is applied after `op`.
        beta: The factor of the old values of `out`. Any value but 0 needs an `out`.
        op: The name of an operator that is applied to each element, such as "relu".
        dtype: The result's type. It defaults to that of `out`, or else to that of `a`.
        out: An array to write to. It may be strided, and must not overlap `a`.

    Returns:
        `out`, or else a new packed array.

    Examples:
        >>> import numpy as np, plait
        >>> plait.permute(np.array([[1.0, 2], [3, 4]]), "ij->ji", alpha=2).tolist()
        [[2.0, 6.0], [4.0, 8.0]]
    """
    if out is None and beta == 0 and wants_operator(a) and a.dtype.itemsize > 1:
        from plait._permute_gradient import permuted

        return permuted(a, axes, alpha, op, dtype)
    try:  # a GPU is idle until the launch, so the rare types are looked for only afterwards
        result = _core.permute(a, axes, alpha=alpha, beta=beta, op=op, dtype=dtype, out=out)
    except Exception:
        if bits.carrier_of(getattr(a, "dtype", None)) is None:
            raise
    else:
        if dtype is not None and dtype_name(getattr(result, "dtype", dtype)) != dtype_name(dtype):
            raise ValueError(f"permute: JAX has {dtype_name(dtype)} only with jax_enable_x64")
        return result
    bits.expect_plain_move("permute", a.dtype, op, alpha, dtype, beta)
    target = None if out is None else bits.as_carrier("permute", "out", out, a.dtype)
    source = bits.as_carrier("permute", "a", a, a.dtype)
    moved = _core.permute(source, axes, alpha=1, beta=0, op=op, dtype=None, out=target)
    return moved.view(a.dtype) if out is None else out


class Completion:
    """The work that `execute_async` has queued, to wait for, poll or await.

    It keeps the arrays alive until the work has finished.
    """

    _arrays: tuple[Any, ...] = ()

    def __init__(self, handle: _core.Completion, arrays: tuple[Any, ...]) -> None:
        """Wraps queued work. Only `TensorPermutation.execute_async` calls this.

        Args:
            handle: The compiled module's record of the work.
            arrays: What must stay alive until the work has finished.
        """
        self._handle = handle
        self._arrays = arrays

    def wait(self) -> None:
        """Blocks until the work has finished."""
        self._handle.wait()
        self._arrays = ()

    def done(self) -> bool:
        """Whether the work has finished or was cancelled."""
        if finished := self._handle.done():
            self._arrays = ()
        return finished

    def cancelled(self) -> bool:
        """Whether the work was cancelled before its launch, which leaves `b` untouched."""
        return self._handle.cancelled()

    def __await__(self) -> Generator[Any, None, None]:
        import asyncio

        if not self.done():
            yield from asyncio.to_thread(self.wait).__await__()
        self.wait()

    def __reduce__(self) -> NoReturn:
        raise TypeError("Completion: it cannot be pickled; wait() and send the array instead")

    def __del__(self) -> None:
        if self._arrays:
            self.wait()  # the arrays must outlive the work


def _labels(argument: str, modes: Labels) -> tuple[Any, bool]:
    """The labels as integers, and whether all were letters."""
    if hasattr(modes, "tolist"):
        modes = modes.tolist()
    if not isinstance(modes, str | list | tuple):
        return modes, False
    letters = [isinstance(label, str) and len(label) == 1 for label in modes]
    if any(isinstance(label, str) and len(label) != 1 for label in modes):
        raise TypeError(f"{_PLAN}: {argument} must hold integers or single letters, got {modes!r}")
    pairs: zip[tuple[Any, bool]] = zip(modes, letters, strict=True)
    return [ord(label) if letter else label for label, letter in pairs], all(letters)


def _stream_handle(stream: Any) -> int | None:
    if stream is None:
        return None
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    handle = _address(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))
    if type(handle) is not int or not 0 <= handle < 2**64:
        raise TypeError(f"{_PLAN}: stream must be a CUDA stream or its handle, got {stream!r}")
    return handle


def _address(operand: Any) -> Any:
    """A raw pointer as an int. Anything else is left as it is."""
    if isinstance(operand, ctypes.c_void_p):
        return operand.value or 0
    is_integer = isinstance(operand, numbers.Integral) and not isinstance(operand, bool)
    return int(operand) if is_integer else operand


class TensorPermutation:
    """B = alpha * op(A) + beta * B with A's axes reordered, planned once for many calls.

    An operand is an array of the tensor's shape, which keeps its own strides, or else a flat array
    or an address, which is laid out by `order`. A plan that is open and has no `stream` can be
    pickled.

    Args:
        extent_a: A's extent along each axis.
        mode_a: A label for each of A's axes, as integers or letters.
        mode_b: The same labels in the order of B's axes.
        dtype: A's type.
        op: The name of an operator that is applied to each element, such as "relu".
        out_dtype: B's type. It defaults to A's.
        order: "F" for column-major, as in cuTENSOR, or "C" for row-major.
        blocking: Whether `execute` waits for the GPU.
        stream: A CUDA stream or its handle. By default arrays run on their library's current
            stream, and addresses on the plan's own.
        device: Where the plan runs. By default the operands decide.

    Examples:
        >>> import numpy as np, plait
        >>> a, b = np.arange(6, dtype=np.float32).reshape(2, 3), np.empty((3, 2), np.float32)
        >>> with plait.TensorPermutation((2, 3), "ij", "ji") as plan:
        ...     plan.execute(a, b, alpha=2)
        >>> b.tolist()
        [[0.0, 6.0], [2.0, 8.0], [4.0, 10.0]]
    """

    def __init__(
        self,
        extent_a: Sequence[int],
        mode_a: Labels,
        mode_b: Labels,
        dtype: Any = "float32",
        op: str = "identity",
        *,
        out_dtype: Any = None,
        order: str = "F",
        blocking: bool = True,
        stream: Any = None,
        device: Any = None,
    ) -> None:
        labels_a, letters_a = _labels("mode_a", mode_a)
        labels_b, letters_b = _labels("mode_b", mode_b)
        index = device_index(_PLAN, device)
        self._arguments: dict[str, Any] = {
            "mode_a": labels_a,
            "mode_b": labels_b,
            "dtype": dtype,
            "op": op,
            "out_dtype": out_dtype,
            "order": order,
            "blocking": bool(blocking),
            "device": "cpu" if index == HOST else index,
        }
        self._closed = False
        self._moved_dtype = None
        if (carrier := bits.carrier_of(dtype)) is not None:
            bits.expect_plain_move(_PLAN, dtype, op, 1, out_dtype)
            self._moved_dtype, dtype, out_dtype = dtype, carrier, None
        self._stream = stream  # kept alive, since only its handle is passed on
        self._pending: list[Completion] = []
        self._lock = threading.Lock()
        self._plan = _core.PermutationPlan(
            extent_a=extent_a,
            mode_a=labels_a,
            mode_b=labels_b,
            letters=letters_a and letters_b,
            dtype=dtype,
            op=op,
            out_dtype=out_dtype,
            order=order,
            blocking=bool(blocking),
            stream=_stream_handle(stream),
            device=index,
        )

    @property
    def extent_a(self) -> tuple[int, ...]:
        """A's extent along each axis."""
        return self._plan.extent_a()

    @property
    def extent_b(self) -> tuple[int, ...]:
        """B's extent along each axis."""
        return self._plan.extent_b()

    def execute(self, a: Any, b: Any, alpha: complex = 1, beta: complex = 0) -> None:
        """Writes `b`. It waits for the GPU if the plan is `blocking`.

        Args:
            a: The input: an array or an address.
            b: The output: an array or an address. It must not overlap `a`.
            alpha: The factor, which is applied after `op`.
            beta: The factor of the old values of `b`. With 0 they are not read.
        """
        a, b = self._operands(a, b, alpha, beta)
        self._plan.execute(a, b, alpha=alpha, beta=beta)

    def execute_async(
        self,
        a: Any,
        b: Any,
        alpha: complex = 1,
        beta: complex = 0,
        *,
        cancel: threading.Event | None = None,
    ) -> Completion:
        """Checks the arguments, queues the work, and returns before it is done.

        Args:
            a: The input: an array or an address.
            b: The output: an array or an address. It must not overlap `a`.
            alpha: The factor, which is applied after `op`.
            beta: The factor of the old values of `b`. With 0 they are not read.
            cancel: An event that is read just before the work is queued. If it is set, `b` is left
                untouched.

        Returns:
            A `Completion`, to wait for or to await.
        """
        if cancel is not None and not hasattr(cancel, "is_set"):
            raise TypeError(f"{_PLAN}: cancel must be a threading.Event, got {cancel!r}")
        a, b = self._operands(a, b, alpha, beta)
        cancelled = cancel is not None and cancel.is_set()
        handle = self._plan.execute_async(a, b, alpha=alpha, beta=beta, cancelled=cancelled)
        completion = Completion(handle, (a, b, self._plan))
        with self._lock:
            while self._pending and self._pending[0].done():
                del self._pending[0]
            self._pending.append(completion)
        return completion

    def close(self) -> None:
        """Waits for the asynchronous calls. After this, the plan cannot be executed."""
        self._closed = True
        self._plan.close()
        with self._lock:
            pending, self._pending = self._pending, []
        for completion in pending:
            completion.wait()

    def __getstate__(self) -> dict[str, Any]:
        if self._closed:
            raise ValueError(f"{_PLAN}: the plan is closed")
        if self._stream is not None:
            raise TypeError(f"{_PLAN}: a plan with a stream cannot be pickled")
        return state_of(extent_a=self.extent_a, **self._arguments)

    def __setstate__(self, state: dict[str, Any]) -> None:
        TensorPermutation.__init__(self, **fields_of(_PLAN, state))

    def __enter__(self) -> "TensorPermutation":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> "TensorPermutation":
        return self

    async def __aexit__(self, *error: object) -> None:
        import asyncio

        await asyncio.to_thread(self.close)

    def _operands(self, a: Any, b: Any, alpha: complex, beta: complex) -> tuple[Any, Any]:
        a, b = _address(a), _address(b)
        if (dtype := self._moved_dtype) is not None:
            bits.expect_plain_move(_PLAN, dtype, "identity", alpha, None, beta)
            a = a if type(a) is int else bits.as_carrier(_PLAN, "a", a, dtype)
            b = b if type(b) is int else bits.as_carrier(_PLAN, "b", b, dtype)
        return a, b
