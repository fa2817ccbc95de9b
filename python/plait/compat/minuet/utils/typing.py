from collections.abc import Iterable
from typing import TypeVar

__all__ = ["ScalarOrIterable", "ScalarOrTuple"]

_T = TypeVar("_T")
ScalarOrTuple = _T | tuple[_T, ...]
ScalarOrIterable = _T | Iterable[_T]
