"""Serves Plait's interfaces under the names of the libraries that they replace.

This file imports nothing of Plait, since `_startup` loads it by itself into every child process.
"""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each library's name, and the package that stands for it. Submodules follow by their own names.
SERVED = {
    "MinkowskiEngine": "plait.compat.minkowski",
    "cumm": "plait.compat.cumm",
    "minuet": "plait.compat.minuet",
    "spconv": "plait.compat.spconv",
}


def _target(name: str) -> str:
    library, dot, rest = name.partition(".")
    return SERVED[library] + dot + rest


class _AliasImporter:
    """Finds and loads a served name as Plait's own module, so that no class exists twice."""

    serves_plait = True

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in SERVED:
            return None
        parent, _, child = name.rpartition(".")
        if parent and importlib.util.find_spec(_target(name)) is None:
            getattr(sys.modules[parent], child, None)  # which may raise, with better advice
            raise ModuleNotFoundError(
                f"Plait does not support the module {name}; help({parent!r}) lists what it has",
                name=name,
            )
        return ModuleSpec(name, self)  # type: ignore[arg-type]  # importlib.abc is slow to import

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        alias, package = module.__name__, _target(module.__name__)
        importlib.import_module(package)
        # An import returns whatever it then finds in sys.modules. Submodules are entered now, since
        # importing one later would replace a class or function of the same name in its package.
        for name, loaded in sys.modules.copy().items():
            if name == package or name.startswith(f"{package}."):
                sys.modules[alias + name.removeprefix(package)] = loaded


def install() -> None:
    """Makes `import spconv`, `import MinkowskiEngine` and `import minuet` give Plait's.

    That holds for their submodules too, for the part of `cumm` that spconv's voxel generator needs,
    and whether or not the real libraries are installed. It affects this process and its forks.
    `python -m plait.compat train.py` does the same for a program and all its children.

    Raises:
        RuntimeError: One of the real libraries is imported already.
    """
    for library, package in SERVED.items():
        module = sys.modules.get(library)
        if module is not None and getattr(module, "__name__", None) != package:
            raise RuntimeError(
                f"install: the real {library} is imported already; call install() before the "
                "imports of your model, or start the program with python -m plait.compat"
            )
    others = [finder for finder in sys.meta_path if not hasattr(finder, "serves_plait")]
    sys.meta_path[:] = [_AliasImporter(), *others]
