"""spconv 2's interface over plait.nn. The names of `pytorch` are here too."""

from plait.compat.spconv.pytorch import *  # noqa: F403
