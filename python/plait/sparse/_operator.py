"""The methods that make a tensor an operator for SciPy's solvers, and give it other values."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait._autograd import is_compiling
from plait.sparse._arguments import array_of
from plait.sparse._arrays import Array, package_of, widened
from plait.sparse._kept_plans import drop_plans
from plait.sparse._matmul import matmul, multiply
from plait.sparse._named import NamedFormats
from plait.sparse._settings import PLAIN, Settings
from plait.sparse._spgemm import is_sparse
from plait.sparse._storage import BaseTensor, Storage
from plait.sparse._values import expect_indices_can_become, on_pattern_of

_ADJOINT = Settings(transpose_a=True, conjugate_a=True)
_WITH_VALUES = "Tensor.with_values"


def _checked_values(storage: Storage, values: Any) -> Array:
    """Returns `values` as a packed array that suits `storage`. A gradient passes through."""
    own = storage.arrays[-1]
    if not is_compiling():
        values = widened(
            f"{_WITH_VALUES}: values", array_of("with_values: values", values, storage.dtype)
        )
        if (library := package_of(own)) != package_of(values):
            got = type(values).__name__
            raise TypeError(f"{_WITH_VALUES}: values must be a {library} array, got {got}")
    shape = storage.shapes[-1]
    if tuple(getattr(values, "shape", shape)) != shape:
        raise ValueError(
            f"{_WITH_VALUES}: values must have shape {shape}, got {tuple(values.shape)}"
        )
    if hasattr(values, "requires_grad"):  # which no native call may see
        if values.device != own.device:
            raise ValueError(f"{_WITH_VALUES}: values must be on the tensor's device")
        return values.contiguous()
    packed = BaseTensor._borrowing(NamedFormats.DenseVector, shape, {}, {}, values)._storage
    if packed.device != storage.device:
        raise ValueError(f"{_WITH_VALUES}: values must be on the tensor's device")
    return packed.arrays[-1]


class _TypeName(str):
    """The name of a type, which also tells SciPy's `eigs` what it asks of NumPy's types."""

    @property
    def char(self) -> str:
        return np.dtype(str(self)).char

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class LinearOperator(BaseTensor):
    """The part of `Tensor` that solvers and training loops use."""

    @property
    def ndim(self) -> int:
        """The length of the shape."""
        return len(self.shape)

    @property
    def dtype(self) -> str:
        """The name of the values' type, such as "float32"."""
        return _TypeName(self._described.dtype)

    def matvec(self, x: Array) -> Array:
        """Multiplies by a vector. A product that is repeated keeps its plan.

        Args:
            x: A dense array of the tensor's library and device.

        Returns:
            `self @ x`.

        Examples:
            >>> import numpy as np
            >>> from scipy.sparse.linalg import cg
            >>> from plait.sparse import Tensor
            >>> a = Tensor.from_coo([[0, 0], [1, 1]], [2.0, 4.0], (2, 2))
            >>> cg(a, np.array([2.0, 8.0]))[0].round(6).tolist()
            [1.0, 2.0]
        """
        return self._apply(x, PLAIN)

    def matmat(self, x: Array) -> Array:
        """Multiplies by a matrix. A product that is repeated keeps its plan.

        Args:
            x: A dense array of the tensor's library and device.

        Returns:
            `self @ x`.
        """
        return self._apply(x, PLAIN)

    def rmatvec(self, x: Array) -> Array:
        """Multiplies the conjugate transpose by a vector, as `matvec` does.

        Args:
            x: A dense array of the tensor's library and device.

        Returns:
            `matmul(self, x, transpose_a=True, conjugate_a=True)`.
        """
        return self._apply(x, _ADJOINT)

    def rmatmat(self, x: Array) -> Array:
        """Multiplies the conjugate transpose by a matrix, as `matmat` does.

        Args:
            x: A dense array of the tensor's library and device.

        Returns:
            `matmul(self, x, transpose_a=True, conjugate_a=True)`.
        """
        return self._apply(x, _ADJOINT)

    def _apply(self, x: Array, settings: Settings) -> Array:
        if is_sparse(x):
            return matmul(self, x, **settings._asdict())
        return multiply(self, x, None, settings, validate=True, keep_plan=True)

    def with_values(self, values: Array) -> Any:
        """Puts other values on this tensor's pattern. It reads none of them.

        Args:
            values: `nse` values in the order of `val`, of the tensor's library and device. They may
                have another type, and in PyTorch they may require a gradient.

        Returns:
            A tensor of the same format that shares `values`, unless they are strided or have a type
            that tensors lack. It keeps the indices that this tensor has now.

        Examples:
            >>> import numpy as np
            >>> from plait.sparse import Tensor
            >>> a = Tensor.from_coo([[0, 1], [1, 0]], [2, 3], (2, 2))
            >>> a.with_values(np.array([0.5, 7])).to_dense().tolist()
            [[0.0, 0.5], [7.0, 0.0]]
        """
        return on_pattern_of(self, _checked_values(self._current(_WITH_VALUES), values))

    def _prepare_to_take(self, new: Storage) -> None:
        """Is called before `copy_` overwrites the arrays with those of `new`."""
        expect_indices_can_become(self._storage, new)
        drop_plans(self)
