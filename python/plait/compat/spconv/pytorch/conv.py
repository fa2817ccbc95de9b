from plait.compat.spconv._conv_kinds import *  # noqa: F403
