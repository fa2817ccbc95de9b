"""MinkowskiEngine.utils: quantization, collation and initialisation."""

from plait._pickled import publish as _publish
from plait.compat._unsupported import refusing as _refusing
from plait.compat.minkowski.utils._collation import (
    SparseCollation,
    batch_sparse_collate,
    batched_coordinates,
    sparse_collate,
)
from plait.compat.minkowski.utils._initialisation import kaiming_normal_
from plait.compat.minkowski.utils._quantization import fnv_hash_vec, ravel_hash_vec, sparse_quantize

__all__ = [
    "SparseCollation",
    "batch_sparse_collate",
    "batched_coordinates",
    "fnv_hash_vec",
    "kaiming_normal_",
    "ravel_hash_vec",
    "sparse_collate",
    "sparse_quantize",
]

__getattr__ = _refusing(
    "MinkowskiEngine.utils",
    {"unique_coordinate_map": "sparse_quantize with return_maps_only", "summary": "print(model)"},
)

_publish(__name__)
