from plait.compat._unsupported import refusing as _refusing
from plait.compat.spconv._conv import is_sparse_conv as is_sparse_conv
from plait.compat.spconv._modules import *  # noqa: F403

__getattr__ = _refusing(
    "spconv.pytorch.modules",
    {"PrintCurrentTime": "torch.profiler", "PrintTensorMeta": "a forward hook"},
)
