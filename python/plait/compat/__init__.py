"""For models written for other libraries: their interfaces, `install`, and `convert_weights`."""

from plait._pickled import publish as _publish
from plait.compat._install import install
from plait.compat._weights import convert_weights

__all__ = ["convert_weights", "install"]

_publish(__name__)
