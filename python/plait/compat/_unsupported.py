"""Errors for the names of a library that Plait does not have."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn


def _remedies(advice: Mapping[str, str]) -> dict[str, str]:
    return {name: remedy for names, remedy in advice.items() for name in names.split()}


def refusing(module: str, advice: Mapping[str, str]) -> Callable[[str], NoReturn]:
    """Makes a module's `__getattr__`.

    `advice` says what to use for each group of names that the real module has, split by spaces.
    These raise ImportError, since `from module import name` would drop an AttributeError's message.
    Any other name is an AttributeError, as there, so that programs can test for it.
    """
    remedies = _remedies(advice)

    def refuse(name: str) -> NoReturn:
        problem = f"Plait does not support {module}.{name}"
        if name in remedies:
            raise ImportError(f"{problem}; use {remedies[name]}")
        raise AttributeError(f"{problem}; help({module}) lists what it has")

    return refuse


def lacking(advice: Mapping[str, str]) -> Callable[[Any, str], NoReturn]:
    """Makes a class's `__getattr__`, which says what to use for each group of missing members."""
    remedies = _remedies(advice)

    def refuse(self: Any, name: str) -> NoReturn:
        kind = type(self).__name__
        if name in remedies:
            raise AttributeError(f"Plait does not support {kind}.{name}; use {remedies[name]}")
        raise AttributeError(f"{kind!r} object has no attribute {name!r}")

    return refuse
