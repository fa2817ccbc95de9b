"""MinkowskiEngine.modules: ready-made blocks."""

from plait.compat.minkowski.modules import resnet_block as resnet_block
