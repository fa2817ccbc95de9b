from plait.compat.spconv._conv import *  # noqa: F403
