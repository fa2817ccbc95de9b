"""Products of a sparse tensor and a dense array."""

from __future__ import annotations

import numbers
from typing import Any, NoReturn

from plait import _core
from plait.sparse._interop.importing import from_package
from plait.sparse._tensor import Tensor


def _factor(operation: str, name: str, value: Any) -> complex:
    if type(value) not in (int, float):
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
    """alpha * a @ b + beta * c, with numpy.matmul's shapes and types. It repeats bit for bit.

    `a` is a Tensor in any format, or whatever Tensor.from_package takes, and `b` is dense. A given
    `c` is updated in place and returned; with beta=0 it is never read. `transpose_a` swaps the last
    two axes. `semiring` is "plus_times", "min_plus", "max_plus" or "or_and". The last three take
    alpha=1, and beta=0 or 1. `validate` is from_package's.
    """
    factors = _factor("matmul", "alpha", alpha), _factor("matmul", "beta", beta)
    tensor = from_package(a, validate, "matmul: a")
    return _core.matmul(tensor, b, c, *factors, bool(transpose_a), semiring)


def rmatmul(tensor: Tensor, left: Any) -> Any:
    """left @ tensor, as the transpose of a product."""
    if not hasattr(left, "swapaxes"):
        return NotImplemented
    if left.ndim < 2:
        return matmul(tensor, left, transpose_a=True)
    product = matmul(tensor, left.swapaxes(-1, -2), transpose_a=True)
    return product.swapaxes(-1, -2) if tensor.num_dimensions > 1 else product


class Matmul:
    """A `matmul` that is planned once and run many times, one run at a time.

    Each run reads the operands afresh, so their values may change in place. The pattern of `a` may
    change only through `copy_` or `reset_operands`, after which it is planned anew.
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
        factors = _factor("Matmul", "alpha", alpha), _factor("Matmul", "beta", beta)
        self._options = (*factors, bool(transpose_a), semiring)
        self._validate = validate
        self._a: Tensor | None = from_package(a, validate, "Matmul: a")
        self._b, self._c = b, c
        self._plan: Any = None
        self._overwrites = 0  # of a, when it was planned
        _core.check_matmul(self._a, b, c, *self._options)

    def _open(self, method: str) -> Tensor:
        if self._a is None:
            raise ValueError(f"Matmul.{method}: the plan is closed")
        return self._a

    def plan(self) -> None:
        """Studies the pattern of `a`. The first `execute` does it otherwise."""
        a = self._open("plan")
        self._plan = _core.MatmulPlan(a, self._b, *self._options)
        self._overwrites = a._overwrites

    def execute(self) -> Any:
        """The product: `c` if there is one, and otherwise a new array."""
        if self._open("execute")._overwrites != self._overwrites or self._plan is None:
            self.plan()
        return self._plan.execute(self._b, self._c)

    def reset_operands(self, a: Any = None, b: Any = None, c: Any = None) -> None:
        """Replaces those given. A new `a`, or a `b` of another shape or type, is planned anew."""
        old_a, old_b = self._open("reset_operands"), self._b
        new_a = old_a if a is None else from_package(a, self._validate, "Matmul.reset_operands: a")
        new_b = old_b if b is None else b
        new_c = self._c if c is None else c
        _core.check_matmul(new_a, new_b, new_c, *self._options)
        if a is not None or any(
            getattr(new_b, name, None) != getattr(old_b, name, None) for name in ("shape", "dtype")
        ):
            self._plan = None
        self._a, self._b, self._c = new_a, new_b, new_c

    def __enter__(self) -> Matmul:
        return self

    def __exit__(self, *exception: object) -> None:
        """Lets go of the plan's memory and of the operands."""
        self._a = self._b = self._c = self._plan = None

    def __reduce__(self) -> NoReturn:
        raise TypeError("Matmul: a plan cannot be pickled or copied; store its operands instead")
