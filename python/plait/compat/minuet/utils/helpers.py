"""Minuet's helpers. Those for tuning keep its settings and its file, which Plait does not need."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import plait
from plait._coordinates import Integers
from plait._files import naming, replacing

__all__ = [
    "as_tuple",
    "autotune",
    "dump_tunable_config",
    "generate_kernel_offsets",
    "load_tunable_config",
    "set_kernel_map_cache",
]


def as_tuple(value: Any, *, size: int = 3, name: str | None = None) -> tuple[Any, ...]:
    values = tuple(value) if isinstance(value, Iterable) else (value,) * size
    if len(values) != size:
        raise ValueError(
            f"as_tuple: {name or 'value'} must be one value or {size}, got {len(values)}"
        )
    return values


def generate_kernel_offsets(
    ndim: int,
    kernel_size: Integers,
    source_stride: Integers,
    dilation: Integers,
    layout: Any = "minuet",
) -> NDArray[np.int32]:
    return plait.kernel_offsets(
        ndim, kernel_size, stride=source_stride, dilation=dilation, layout=layout
    )


def set_kernel_map_cache(module: torch.nn.Module, cache: Any) -> torch.nn.Module:
    for layer in module.modules():
        if hasattr(layer, "set_kernel_map_cache"):
            layer.set_kernel_map_cache(cache)
    return module


def dump_tunable_config(module: torch.nn.Module) -> dict[str, Any]:
    """Nested by the names of child modules."""
    if hasattr(module, "tunable_config"):
        return dict(module.tunable_config)
    return {name: dump_tunable_config(child) for name, child in module.named_children()}


def load_tunable_config(module: torch.nn.Module, config: dict[str, Any]) -> torch.nn.Module:
    if not isinstance(config, dict):
        raise ValueError(f"load_tunable_config: config must be nested dicts, got {config!r:.40}")
    if hasattr(module, "tunable_config"):
        module.tunable_config.update(config)
    for name, child in module.named_children():
        load_tunable_config(child, config.get(name, {}))
    return module


def autotune(
    model: torch.nn.Module, model_cache: Any, data: Any, cache_path: str | Path | None = None
) -> torch.nn.Module:
    """Loads `cache_path`, or writes it if it is missing. The model is not run."""
    if cache_path is None:
        return model
    path = Path(cache_path)
    if path.exists():
        with naming("autotune", path):
            return load_tunable_config(model, json.loads(path.read_bytes()))
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(json.dumps(dump_tunable_config(model), indent=2).encode())
    return model
