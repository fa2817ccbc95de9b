"""nvmath's `matmul` and `Matmul`, on those of `plait.sparse`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from plait import sparse
from plait._permute import _stream_handle
from plait.compat.nvmath.sparse._options import (
    ComputeType,
    MatmulOptions,
    matmul_matrix_qualifiers_dtype,
)
from plait.sparse._arrays import package_of, type_name
from plait.sparse._spgemm import is_sparse

_SUMMED_IN = {
    "float16": ComputeType.CUDA_R_32F,
    "bfloat16": ComputeType.CUDA_R_32F,
    "float32": ComputeType.CUDA_R_32F,
    "float64": ComputeType.CUDA_R_64F,
    "complex64": ComputeType.CUDA_C_32F,
    "complex128": ComputeType.CUDA_C_64F,
}


class _Operands(NamedTuple):
    """What `reset_operands` can replace, as the caller gave it."""

    a: Any
    b: Any
    c: Any
    alpha: Any
    beta: Any


def _dense(name: str, operand: Any) -> Any:
    """Returns an array as it is, and a Tensor of a dense format as a view of its values."""
    if isinstance(operand, sparse.Tensor):
        kinds = list(operand.tensor_format.levels.values())
        if len(kinds) == operand.ndim and all(kind == sparse.LevelFormat.DENSE for kind in kinds):
            return operand.to_package()
    if is_sparse(operand):
        raise ValueError(f"Matmul: {name} must be dense; plait.sparse.matmul takes a sparse b")
    return operand


def _checked_qualifiers(qualifiers: Any) -> Any:
    if qualifiers is None:
        return np.zeros(3, matmul_matrix_qualifiers_dtype)
    form = getattr(qualifiers, "shape", None), getattr(qualifiers, "dtype", None)
    if form != ((3,), matmul_matrix_qualifiers_dtype):
        raise ValueError(
            "Matmul: qualifiers must be a NumPy array of matmul_matrix_qualifiers_dtype, with one "
            "element for each of a, b and c"
        )
    if any(qualifiers[2].tolist()):
        raise NotImplementedError("Matmul: c cannot be transposed or conjugated")
    return qualifiers.copy()


@contextmanager
def _running_on(stream: Any, array: Any, blocking: bool = False) -> Iterator[None]:
    """Makes `stream` the current one of the array's library. A CPU has none, and JAX waits."""
    package = package_of(array)
    if not (package == "cupy" or getattr(array, "is_cuda", False)):
        yield
        return
    cuda, handle = sys.modules[package].cuda, _stream_handle(stream)
    if package == "torch":
        chosen = cuda.current_stream(array.device)
        if handle is not None:
            default = cuda.default_stream(array.device)
            chosen = cuda.ExternalStream(handle, array.device) if handle else default
        with cuda.stream(chosen):
            yield
    else:
        with array.device:
            chosen = cuda.get_current_stream() if handle is None else cuda.ExternalStream(handle)
            with chosen:
                yield
    if blocking:
        chosen.synchronize()


class Matmul:
    """A planned `c = alpha * op(a) @ op(b) + beta * c`. It adds to `c` by default.

    Args:
        a: A Tensor, or a sparse array of SciPy, CuPy or PyTorch.
        b: A dense array, or a Tensor of a dense format.
        c: The same, to update in place. Without it, each run returns a new array.
        alpha: The factor of the product, 1 by default.
        beta: The factor of `c`, 1 by default.
        qualifiers: Three elements of `matmul_matrix_qualifiers_dtype`, which say whether to
            transpose or conjugate `a` and `b`. That of `c` must be zero.
        options: A MatmulOptions, or a dict of its fields.
        execution: Ignored. The product runs where its operands lie.
        stream: The CUDA stream for checking the operands. By default it is the current one.
    """

    def __init__(
        self,
        a: Any,
        b: Any,
        /,
        c: Any = None,
        *,
        alpha: complex | None = None,
        beta: complex | None = None,
        qualifiers: Any = None,
        options: MatmulOptions | dict[str, Any] | None = None,
        execution: Any = None,
        stream: Any = None,
    ) -> None:
        self.options = (
            options if isinstance(options, MatmulOptions) else MatmulOptions(**options or {})
        )
        self.qualifiers = _checked_qualifiers(qualifiers)
        self._product: sparse.Matmul | None = None
        self._is_freed = False
        beta = int(c is not None) if beta is None else beta
        self._take(_Operands(a, b, c, 1 if alpha is None else alpha, beta), stream, anew=True)

    def _right(self, b: Any) -> Any:
        """Returns op(b). NumPy's conjugate is a copy, so each run asks again."""
        transpose, conjugate = self.qualifiers[1].tolist()
        b = b.swapaxes(-1, -2) if transpose and b.ndim > 1 else b
        return b.conj() if conjugate and "complex" in type_name(b) else b

    def _take(self, new: _Operands, stream: Any, anew: bool) -> None:
        """Checks the operands and makes them this product's. Without `anew` the plan is kept."""
        b, c = _dense("b", new.b), _dense("c", new.c)
        wanted = self.options.compute_type
        if wanted is not None and wanted != _SUMMED_IN.get(type_name(b if c is None else c)):
            raise NotImplementedError(
                "Matmul: compute_type must be the operands' type, or float32 for 16-bit operands; "
                "convert the operands instead"
            )
        with _running_on(stream, b):
            if anew or self._product is None:
                transpose, conjugate = self.qualifiers[0].tolist()
                self._product = sparse.Matmul(
                    new.a,
                    self._right(b),
                    c,
                    alpha=new.alpha,
                    beta=new.beta,
                    transpose_a=transpose,
                    conjugate_a=conjugate,
                )
            else:
                self._product.reset_operands(b=self._right(b), c=c)
        self._operands, self._b = new, b

    def _open(self, method: str) -> sparse.Matmul:
        if self._product is None:
            reason = "the object was freed" if self._is_freed else "the operands were released"
            raise RuntimeError(f"Matmul.{method}: {reason}")
        return self._product

    def plan(
        self, *, prologs: Any = None, compute_capability: Any = None, stream: Any = None
    ) -> None:
        """Studies the pattern of `a` now. The first `execute` does it otherwise.

        Args:
            prologs: Must be None.
            compute_capability: Ignored.
            stream: The CUDA stream. By default it is the current one.
        """
        if prologs is not None:
            raise NotImplementedError(
                "Matmul.plan: Plait has no prologs; apply them to the operands"
            )
        with _running_on(stream, self._b):
            self._open("plan").plan()

    def execute(self, *, release_workspace: bool = False, stream: Any = None) -> Any:
        """Computes the product from the operands as they are now.

        Args:
            release_workspace: Ignored. A run frees its scratch in any case.
            stream: The CUDA stream. By default it is the current one.

        Returns:
            `c` as it was given, or without it a new array.
        """
        product = self._open("execute")
        with _running_on(stream, self._b, self.options.blocking is True):
            result = product.execute(self._right(self._b))
        return result if self._operands.c is None else self._operands.c

    def reset_operands(
        self,
        *,
        a: Any = None,
        b: Any = None,
        c: Any = None,
        alpha: complex | None = None,
        beta: complex | None = None,
        stream: Any = None,
    ) -> None:
        """Replaces the operands and factors that are given. After an error, all stay as they were.

        Args:
            a: The new sparse operand, which is planned anew.
            b: The new dense operand.
            c: The new array to update.
            alpha: The new factor of the product. The product is planned anew.
            beta: The new factor of `c`. The product is planned anew.
            stream: The CUDA stream. By default it is the current one.
        """
        if self._is_freed or (a is None or b is None):
            self._open("reset_operands")
        given = _Operands(a, b, c, alpha, beta)._asdict()
        changes = {name: value for name, value in given.items() if value is not None}
        anew = bool(changes.keys() - {"b", "c"})
        self._take(self._operands._replace(**changes), stream, anew)

    reset_operands_unchecked = reset_operands

    def release_operands(self) -> None:
        """Lets go of the operands and the plan, until `reset_operands` gives new ones."""
        self._operands = self._operands._replace(a=None, b=None, c=None)
        self._product = self._b = None

    def free(self) -> None:
        """Lets go of the operands and the plan for good."""
        self.release_operands()
        self._is_freed = True

    def __enter__(self) -> Matmul:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()


def matmul(
    a: Any,
    b: Any,
    /,
    c: Any = None,
    *,
    alpha: complex | None = None,
    beta: complex | None = None,
    qualifiers: Any = None,
    prologs: Any = None,
    compute_capability: Any = None,
    options: MatmulOptions | dict[str, Any] | None = None,
    execution: Any = None,
    stream: Any = None,
) -> Any:
    """Computes `c = alpha * op(a) @ op(b) + beta * c`. It adds to `c` by default.

    Args:
        a, b, c, alpha, beta, qualifiers, options, execution: As for `Matmul`.
        prologs, compute_capability: As for `Matmul.plan`.
        stream: The CUDA stream. By default it is the current one.

    Returns:
        `c` as it was given, or without it a new array.
    """
    with Matmul(
        a, b, c, alpha=alpha, beta=beta, qualifiers=qualifiers, options=options, stream=stream
    ) as product:
        product.plan(prologs=prologs, stream=stream)
        return product.execute(stream=stream)
