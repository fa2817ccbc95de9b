"""Minuet's tuning. Plait needs none, and only keeps the settings and their file."""

import json
from pathlib import Path
from typing import Any

import torch

from plait._files import naming
from plait._outputs import replacing
from plait.nn._batch_norm import SYNCHRONIZED


def set_gemm_parallel_level(level: int) -> None:
    """Has no effect: a convolution runs on the current stream alone."""


def dump_tunable_config(module: torch.nn.Module) -> dict[str, Any]:
    """Nested by the names of child modules."""
    if hasattr(module, "tunable_config"):
        return dict(module.tunable_config)
    children = module.named_children()
    return {
        name: dump_tunable_config(child) for name, child in children if name not in SYNCHRONIZED
    }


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
