import typing as _typing
from collections.abc import Iterable as _Iterable

__all__ = ["ScalarOrIterable", "ScalarOrTuple"]

_T = _typing.TypeVar("_T")
ScalarOrTuple: _typing.TypeAlias = _T | tuple[_T, ...]
ScalarOrIterable: _typing.TypeAlias = _T | _Iterable[_T]
