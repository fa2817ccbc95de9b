from plait.compat._unsupported import refusing as _refusing
from plait.compat.spconv._indice_data import IndiceData
from plait.compat.spconv._tensor import ConvAlgo, SparseConvTensor

__all__ = ["ConvAlgo", "IndiceData", "SparseConvTensor"]
__getattr__ = _refusing(
    "spconv.pytorch.core",
    {
        "ImplicitGemmIndiceData": "IndiceData, which every layer leaves in indice_dict",
        "ThrustSortAllocator": "PyTorch's allocator, from which the layers take their memory",
        "expand_nd": "numpy.broadcast_to(value, ndim).tolist()",
        "scatter_nd": "SparseConvTensor.dense",
    },
)
