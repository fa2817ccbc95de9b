from plait.compat.spconv._pool import *  # noqa: F403
