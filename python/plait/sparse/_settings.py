"""The settings of a sparse product, as the bindings read them."""

import numbers
from typing import Any, NamedTuple

from plait import _tracing
from plait._arguments import checked
from plait.sparse._arrays import package_of


class Settings(NamedTuple):
    """All the arguments of a product that are not operands. The bindings read them by position."""

    alpha: complex = 1 + 0j
    beta: complex = 0j
    transpose_a: bool = False
    conjugate_a: bool = False
    semiring: str = "plus_times"


PLAIN = Settings()


def _factor(operation: str, name: str, value: Any) -> complex:
    """Returns `alpha` or `beta` as a complex number."""
    if type(value) not in (int, float, complex):
        if package_of(value) == "torch":  # whose derivative would be lost with the tensor
            checked(f"{operation}: {name}", _tracing.expect_plain_values, value)
        number = value.item() if getattr(value, "shape", None) == () else value
        if not isinstance(number, numbers.Complex):
            raise TypeError(f"{operation}: {name} must be a number, got {value!r}")
    try:
        return complex(value)
    except OverflowError:
        raise ValueError(f"{operation}: {name} must fit float64") from None


def settings_of(
    operation: str, alpha: Any, beta: Any, transpose_a: Any, conjugate_a: Any, semiring: str
) -> Settings:
    """Returns a caller's arguments as Settings. The bindings check the semiring."""
    alpha, beta = _factor(operation, "alpha", alpha), _factor(operation, "beta", beta)
    return Settings(alpha, beta, bool(transpose_a), bool(conjugate_a), semiring)
