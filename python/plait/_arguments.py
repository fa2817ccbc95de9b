"""Checks of the integers and real numbers that callers give.

Each message lacks its subject, such as "must be an integer". The caller adds the argument's name.
"""

import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from plait._tracing import expect_constant

T = TypeVar("T")


def checked(argument: str, convert: Callable[[Any], T], value: Any) -> T:
    """Returns convert(value). If that raises, the message is made to begin with `argument`."""
    try:
        return convert(value)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{argument} {error}") from None


def integer(value: Any) -> int:
    try:
        result = operator.index(value)
    except TypeError:
        raise TypeError(f"must be an integer, got {value!r}") from None
    if not -(2**63) <= result < 2**63:
        raise ValueError(f"must fit int64, got {result}")
    return result


def _listed(values: Any) -> Sequence[Any]:
    if hasattr(values, "tolist"):
        values = values.tolist()
    return values if isinstance(values, list | tuple | range) else [values]


def integers(values: Any) -> list[int]:
    return [integer(value) for value in _listed(values)]


def reals(values: Any) -> list[float]:
    for value in values if isinstance(values, list | tuple) else [values]:
        expect_constant(value)
    listed = [value.tolist() if hasattr(value, "tolist") else value for value in _listed(values)]
    if not all(isinstance(value, numbers.Real) for value in listed):
        raise TypeError(f"must be a number, or a list of numbers, got {values!r}")
    try:
        return [float(value) for value in listed]
    except OverflowError:
        raise ValueError("must fit float64") from None
