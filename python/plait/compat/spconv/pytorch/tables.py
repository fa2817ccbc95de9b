from plait.compat.spconv._tables import *  # noqa: F403
