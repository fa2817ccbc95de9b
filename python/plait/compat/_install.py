"""Serves Plait's interfaces under the names of the libraries that they replace.

This file imports nothing of Plait, since `_startup` loads it by itself into every child process.
"""

import importlib
import importlib.util
import sys
import warnings
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Each library's name, and the package that stands for it. Submodules follow by their own names.
SERVED = {
    "MinkowskiEngine": "plait.compat.minkowski",
    "cumm": "plait.compat.cumm",
    "minuet": "plait.compat.minuet",
    "spconv": "plait.compat.spconv",
    "torch_cluster": "plait.compat.torch_cluster",
}
# The module in which PyTorch Geometric notes which searches it has.
_PYG_FLAGS = "torch_geometric.typing"


def _target(name: str) -> str:
    library, dot, rest = name.partition(".")
    return SERVED[library] + dot + rest


def _serve_pyg(flags: ModuleType) -> None:
    importlib.import_module("plait.compat._pyg").serve(flags)


class _PygLoader:
    """Loads PyTorch Geometric's flags with their own loader, and then serves what is missing."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        # It would take Plait's torch_cluster for the real one, and advise removing it.
        warnings.filterwarnings("ignore", "'torch-cluster' is no longer necessary")
        self._loader.exec_module(module)
        _serve_pyg(module)


class _AliasImporter:
    """Finds and loads a served name as Plait's own module, so that no class exists twice."""

    serves_plait = True

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == _PYG_FLAGS and (spec := PathFinder.find_spec(name, path)):
            spec.loader = _PygLoader(spec.loader)  # type: ignore[assignment]
            return spec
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
    """Makes the imports of `spconv`, `MinkowskiEngine`, `minuet` and `torch_cluster` give Plait's.

    That holds for their submodules too, for the part of `cumm` that spconv's voxel generator needs,
    and whether or not the real libraries are installed. It affects this process and its forks.
    `python -m plait.compat train.py` does the same for a program and all its children.
    PyTorch Geometric gets the neighbour searches that it would otherwise need pyg-lib for.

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
    if _PYG_FLAGS in sys.modules:
        _serve_pyg(sys.modules[_PYG_FLAGS])
