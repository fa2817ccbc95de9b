"""Minuet's tuning. Plait needs none, and only keeps the settings and their file."""

import json
from pathlib import Path
from typing import Any

import torch

from plait._files import naming
from plait._outputs import replacing
from plait.nn._batch_norm import SYNCHRONIZED


def set_gemm_parallel_level(level: int) -> None:
    """Does nothing, since a convolution runs on the current stream alone.

    Args:
        level: It is accepted, and has no effect.
    """


def dump_tunable_config(module: torch.nn.Module) -> dict[str, Any]:
    """Collects the tuning settings of a model's layers.

    Args:
        module: A model or a layer.

    Returns:
        Dictionaries, nested by the names of the child modules.
    """
    if hasattr(module, "tunable_config"):
        return dict(module.tunable_config)
    children = module.named_children()
    return {
        name: dump_tunable_config(child) for name, child in children if name not in SYNCHRONIZED
    }


def load_tunable_config(module: torch.nn.Module, config: dict[str, Any]) -> torch.nn.Module:
    """Stores tuning settings in a model's layers.

    Args:
        module: A model or a layer.
        config: Settings as `dump_tunable_config` gives them.

    Returns:
        `module`.
    """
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
    """Loads a file of tuning settings, or writes it if it is missing. The model is not run.

    Args:
        model: A model or a layer.
        model_cache: It is accepted, and has no effect.
        data: It is accepted, and has no effect.
        cache_path: The JSON file, or None to do nothing.

    Returns:
        `model`.
    """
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
