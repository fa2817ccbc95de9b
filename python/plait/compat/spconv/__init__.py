"""spconv 2's interface over plait.nn. The names of `pytorch` are here too."""

from importlib import import_module as _import_module

from plait._pickled import publish as _publish
from plait.compat._unsupported import refusing as _refusing
from plait.compat.spconv import constants as constants
from plait.compat.spconv.pytorch import *  # noqa: F403

__version__ = "2.3.8"  # the release whose interface this is, which programs test
SPCONV_VERSION_NUMBERS = [int(number) for number in __version__.split(".")]

# Importing it puts this package's own `utils` in the place of that of `pytorch`.
_import_module(f"{__name__}.utils")

__getattr__ = _refusing(
    "spconv",
    {
        "AlgoHint algo algocore core_cc cppconstants csrc": (
            "the layers of spconv.pytorch, which choose their own kernels"
        ),
        "benchmark tools": "torch.profiler",
    },
)

_publish(__name__)
