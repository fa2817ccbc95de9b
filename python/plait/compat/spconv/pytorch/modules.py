from plait.compat.spconv._modules import *  # noqa: F403
