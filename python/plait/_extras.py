"""Optional dependencies."""

import importlib
from types import ModuleType

_PIP_NAMES = {"sklearn": "scikit-learn"}


def require(module: str, extra: str | None = None) -> ModuleType:
    """Imports a module, or says how to install it: by `extra`, if one of Plait's has it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = (error.name or module).partition(".")[0]
        way = f"Plait's extra [{extra}], or with " if extra else ""
        raise ModuleNotFoundError(
            f"this needs the package {package}; install it with {way}"
            f"pip install {_PIP_NAMES.get(package, package)}"
        ) from None
