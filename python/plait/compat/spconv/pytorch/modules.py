from plait.compat.spconv._conv import is_sparse_conv as is_sparse_conv
from plait.compat.spconv._modules import *  # noqa: F403
