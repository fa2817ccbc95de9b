"""Products of a sparse tensor and a dense array."""

from __future__ import annotations

import numbers
from typing import Any, NoReturn

from plait import _core, _tracing
from plait._arguments import checked
from plait.sparse._arrays import package_of
from plait.sparse._interop.importing import borrow, planned_operand
from plait.sparse._storage import BaseTensor, Storage


def _factor(operation: str, name: str, value: Any) -> complex:
    """Returns `alpha` or `beta` as a complex number."""
    if type(value) not in (int, float):
        if package_of(value) == "torch":  # whose derivative would be lost with the tensor
            checked(f"{operation}: {name}", _tracing.expect_plain_values, value)
        number = value.item() if getattr(value, "shape", None) == () else value
        if not isinstance(number, numbers.Complex):
            raise TypeError(f"{operation}: {name} must be a number, got {value!r}")
    try:
        return complex(value)
    except OverflowError:
        raise ValueError(f"{operation}: {name} must fit float64") from None


def matmul(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    transpose_a: bool = False,
    semiring: str = "plus_times",
    validate: bool = True,
) -> Any:
    """Computes alpha * a @ b + beta * c for a sparse `a`. The result repeats bit for bit.

    Args:
        a: A Tensor in any format, or anything that `Tensor.from_package` takes.
        b: A dense array of the library and device of `a`. Shapes follow `numpy.matmul`.
        c: An array of the result's shape and type, to update in place. It may be `b` itself.
        alpha: The factor of the product.
        beta: The factor of `c`. With 0, `c` is never read.
        transpose_a: Whether to swap the last two axes of `a`.
        semiring: "plus_times", "min_plus", "max_plus" or "or_and". The last three take an `alpha`
            of 1, and a `beta` of 0 or 1.
        validate: Whether to check the indices of another library's matrix, and to look for changes
            to indices that a Tensor shares.

    Returns:
        `c` if it was given, and otherwise a new array. Types promote as in NumPy.

    Examples:
        >>> import numpy as np
        >>> from plait.sparse import Tensor, matmul
        >>> a = Tensor.from_coo([[0, 1], [1, 0]], [2.0, 3.0], (2, 2))
        >>> matmul(a, np.array([1.0, 10.0])).tolist()
        [20.0, 3.0]
    """
    alpha, beta = _factor("matmul", "alpha", alpha), _factor("matmul", "beta", beta)
    if not isinstance(a, BaseTensor):
        a = borrow(BaseTensor, a, validate, "matmul: a", keep_order=True)
    return _core.matmul(
        a._current("matmul", validate),
        b,
        c,
        alpha=alpha,
        beta=beta,
        transpose_a=bool(transpose_a),
        semiring=semiring,
    )


def rmatmul(tensor: BaseTensor, left: Any) -> Any:
    """Returns left @ tensor, as the transpose of a product."""
    if not hasattr(left, "swapaxes"):
        return NotImplemented
    if left.ndim < 2:
        return matmul(tensor, left, transpose_a=True)
    product = matmul(tensor, left.swapaxes(-1, -2), transpose_a=True)
    return product.swapaxes(-1, -2) if tensor.num_dimensions > 1 else product


class Matmul:
    """A `matmul` that is planned once and run many times, one run at a time.

    Each run reads the operands afresh, so their values may change in place. If the indices of `a`
    have changed, the run plans again. As a context manager, it frees the plan at the block's end.

    Args:
        a: A Tensor in any format, or anything that `Tensor.from_package` takes.
        b: A dense array of the library and device of `a`. Shapes follow `numpy.matmul`.
        c: An array of the result's shape and type, to update in place. It may be `b` itself.
        alpha: The factor of the product.
        beta: The factor of `c`. With 0, `c` is never read.
        transpose_a: Whether to swap the last two axes of `a`.
        semiring: "plus_times", "min_plus", "max_plus" or "or_and". The last three take an `alpha`
            of 1, and a `beta` of 0 or 1.
        validate: Whether to check the indices of another library's matrix, and to look at each run
            for changes to indices that `a` shares. With False, call `reset_operands` after one.

    Examples:
        >>> import numpy as np
        >>> from plait.sparse import Matmul, Tensor
        >>> a = Tensor.from_coo([[0, 1], [1, 0]], [2.0, 3.0], (2, 2))
        >>> product = Matmul(a, np.array([1.0, 10.0]))
        >>> product.execute().tolist()
        [20.0, 3.0]
        >>> a.val *= 2
        >>> product.execute().tolist()
        [40.0, 6.0]
    """

    def __init__(
        self,
        a: Any,
        b: Any,
        c: Any = None,
        *,
        alpha: complex = 1,
        beta: complex = 0,
        transpose_a: bool = False,
        semiring: str = "plus_times",
        validate: bool = True,
    ) -> None:
        self._alpha, self._beta = _factor("Matmul", "alpha", alpha), _factor("Matmul", "beta", beta)
        self._transpose_a, self._semiring = bool(transpose_a), semiring
        self._validate = validate
        operand = planned_operand(a, validate, "Matmul: a")
        self._check(operand._current("Matmul", validate=False), b, c)
        self._a: BaseTensor | None = operand
        self._b, self._c = b, c
        self._plan: _core.MatmulPlan | None = None
        self._planned: Storage | None = None  # what the plan was made for

    def _open(self, operation: str) -> BaseTensor:
        if self._a is None:
            raise ValueError(f"{operation}: the plan is closed")
        return self._a

    def _check(self, a: Storage, b: Any, c: Any) -> None:
        """Raises the errors that a product of these operands would raise."""
        _core.check_matmul(
            a,
            b,
            c,
            alpha=self._alpha,
            beta=self._beta,
            transpose_a=self._transpose_a,
            semiring=self._semiring,
        )

    def _plan_for(self, storage: Storage) -> _core.MatmulPlan:
        self._plan = _core.MatmulPlan(
            storage,
            self._b,
            alpha=self._alpha,
            beta=self._beta,
            transpose_a=self._transpose_a,
            semiring=self._semiring,
        )
        self._planned = storage
        return self._plan

    def plan(self) -> None:
        """Studies the pattern of `a` now. The first `execute` does it otherwise."""
        self._plan_for(self._open("Matmul.plan")._current("Matmul.plan", self._validate))

    def execute(self) -> Any:
        """Computes the product from the operands as they are now.

        Returns:
            `c` if there is one, and otherwise a new array.
        """
        storage = self._open("Matmul.execute")._current("Matmul.execute", self._validate)
        if self._plan is not None and storage is self._planned:
            result = self._plan.execute(self._b, self._c)
            if result is not None:  # it is None if the values have moved in memory
                return result
        return self._plan_for(storage).execute(self._b, self._c)

    def reset_operands(self, a: Any = None, b: Any = None, c: Any = None) -> None:
        """Replaces the operands that are given. After an error, all stay as they were.

        Args:
            a: The new sparse operand, which is planned anew.
            b: The new dense operand, which is planned anew if its shape or type differs.
            c: The new array to update.
        """
        name = "Matmul.reset_operands"
        old_a, old_b = self._open(name), self._b
        new_a = old_a if a is None else planned_operand(a, self._validate, f"{name}: a")
        new_b = old_b if b is None else b
        new_c = self._c if c is None else c
        storage = new_a._current(name, validate=a is new_a)  # a Tensor given again has changed
        self._check(storage, new_b, new_c)
        if a is not None or any(
            getattr(new_b, key, None) != getattr(old_b, key, None) for key in ("shape", "dtype")
        ):
            self._plan = self._planned = None
        self._a, self._b, self._c = new_a, new_b, new_c

    def __enter__(self) -> Matmul:
        return self

    def __exit__(self, *exception: object) -> None:
        """Lets go of the plan's memory and of the operands."""
        self._a = self._b = self._c = self._plan = self._planned = None

    def __reduce__(self) -> NoReturn:
        raise TypeError("Matmul: a plan cannot be pickled or copied; store its operands instead")
