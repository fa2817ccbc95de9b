"""For models written for other libraries: `minuet`, `spconv`, and `convert_weights`."""

from plait._pickled import publish as _publish
from plait.compat._weights import convert_weights

__all__ = ["convert_weights"]

_publish(__name__)
