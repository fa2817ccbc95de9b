from collections.abc import Iterable
from typing import TypeAlias, TypeVar

__all__ = ["ScalarOrIterable", "ScalarOrTuple"]

_T = TypeVar("_T")
ScalarOrTuple: TypeAlias = _T | tuple[_T, ...]
ScalarOrIterable: TypeAlias = _T | Iterable[_T]
