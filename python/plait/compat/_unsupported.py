"""Errors for the names of a library that Plait does not have."""

from collections.abc import Callable, Mapping
from typing import NoReturn


def refusing(module: str, advice: Mapping[str, str]) -> Callable[[str], NoReturn]:
    """Makes a module's `__getattr__`.

    `advice` says what to use for each group of names that the real module has, split by spaces.
    These raise ImportError, since `from module import name` would drop an AttributeError's message.
    Any other name is an AttributeError, as there, so that programs can test for it.
    """
    remedies = {name: remedy for names, remedy in advice.items() for name in names.split()}

    def refuse(name: str) -> NoReturn:
        problem = f"Plait does not support {module}.{name}"
        if name in remedies:
            raise ImportError(f"{problem}; use {remedies[name]}")
        raise AttributeError(f"{problem}; help({module}) lists what it has")

    return refuse
