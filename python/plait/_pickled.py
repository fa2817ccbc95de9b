"""The version in pickled state. A pickle also stores its class's module, which must stay put."""

from typing import Any

VERSION = 1


def state_of(**fields: Any) -> dict[str, Any]:
    return {"version": VERSION, **fields}


def fields_of(name: str, state: dict[str, Any]) -> dict[str, Any]:
    """What `state_of` was given."""
    fields = dict(state)
    if (version := fields.pop("version")) != VERSION:
        raise ValueError(f"{name}: version {version} needs a later release of Plait")
    return fields
