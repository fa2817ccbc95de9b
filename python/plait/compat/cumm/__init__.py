"""The part of cumm that programs need to call spconv's voxel generator."""

from plait._pickled import publish as _publish
from plait.compat._unsupported import refusing as _refusing
from plait.compat.cumm import tensorview

__all__ = ["tensorview"]
__getattr__ = _refusing("cumm", {})

_publish(__name__)
