"""spconv.pytorch: `import plait.compat.spconv.pytorch as spconv`."""

from torch.nn import Identity as Identity

from plait._pickled import publish as _publish
from plait.compat._unsupported import refusing as _refusing
from plait.compat.spconv.pytorch import conv as conv
from plait.compat.spconv.pytorch import core as core
from plait.compat.spconv.pytorch import functional as functional
from plait.compat.spconv.pytorch import identity as identity
from plait.compat.spconv.pytorch import modules as modules
from plait.compat.spconv.pytorch import ops as ops
from plait.compat.spconv.pytorch import pool as pool
from plait.compat.spconv.pytorch import tables as tables
from plait.compat.spconv.pytorch import utils as utils
from plait.compat.spconv.pytorch.conv import *  # noqa: F403
from plait.compat.spconv.pytorch.core import ConvAlgo as ConvAlgo
from plait.compat.spconv.pytorch.core import SparseConvTensor as SparseConvTensor
from plait.compat.spconv.pytorch.modules import *  # noqa: F403
from plait.compat.spconv.pytorch.pool import *  # noqa: F403
from plait.compat.spconv.pytorch.tables import *  # noqa: F403
from plait.compat.spconv.pytorch.utils import *  # noqa: F403

__getattr__ = _refusing(
    "spconv.pytorch",
    {
        "hash": "plait.unique_coordinates and plait.query_sorted_index_with_offsets",
        "quantization": "float16 or bfloat16, through torch.autocast",
        "spatial": "functional.sparse_add(x), which leaves one row in each cell",
    },
)

_publish(__name__)
