"""Helpers that keep pickles opening in later releases.

A pickle names only public paths, and its state holds a version. A named tuple has no state: its
pickle is a call of its constructor, whose fields never change.
"""

import sys
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import Any

State = dict[str, Any]

_VERSION = 1


def publish(package: str) -> None:
    """Makes `package`, or else a public module below it, the home of what it exports. A pickle
    names a class or function by its home, and private modules may move."""
    exported = {name: value for name, value in vars(sys.modules[package]).items() if name[0] != "_"}
    for value in exported.values():
        home = value.__module__ if isinstance(value, type | FunctionType) else ""
        if home.startswith("plait.") and "._" in home:
            value.__module__ = package
    for name, value in exported.items():
        if isinstance(value, ModuleType) and value.__name__ == f"{package}.{name}":
            publish(value.__name__)


def state_of(**fields: Any) -> State:
    """Returns the state for a pickle: the fields, and the format's version."""
    return {"version": _VERSION, **fields}


def fields_of(owner: str, state: Mapping[str, Any], key: str = "version") -> State:
    """Returns the fields that `state_of` was given, and refuses a version that it does not know."""
    fields = dict(state)
    if (version := fields.pop(key, None)) != _VERSION:
        raise ValueError(f"{owner}: version {version} needs a later release of Plait")
    return fields


class Versioned:
    """A base that adds a version to a class that is pickled by its attributes.

    List it before any base from another library.
    """

    def __getstate__(self) -> State:
        attributes = getattr(super(), "__getstate__", vars(self).copy)()
        return {**attributes, "_plait_version": _VERSION}

    def __setstate__(self, state: State) -> None:
        restore = getattr(super(), "__setstate__", vars(self).update)
        restore(fields_of(type(self).__name__, state, "_plait_version"))
