"""Runs `install` as Python starts, if `python -m plait.compat` put this folder on PYTHONPATH.

It imports neither Plait nor PyTorch, so a child that uses no served library stays as it was.
"""

import importlib
import importlib.util
import sys
from pathlib import Path

_HERE = Path(__file__).parent
_spec = importlib.util.spec_from_file_location("_plait_install", _HERE.with_name("_install.py"))
assert _spec is not None
assert _spec.loader is not None
_module = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_module)
_module.install()

# Hands over to the sitecustomize that this one hides. If there is none, `site` ignores the error.
sys.path[:] = [entry for entry in sys.path if Path(entry) != _HERE]
del sys.modules[__name__]
importlib.import_module(__name__)
