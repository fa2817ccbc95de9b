"""MinkowskiEngine.modules.resnet_block: residual blocks."""

from plait._pickled import publish as _publish
from plait.compat.minkowski.modules._residual import BasicBlock, Bottleneck

__all__ = ["BasicBlock", "Bottleneck"]

_publish(__name__)
