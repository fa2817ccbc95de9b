from plait.compat._unsupported import refusing as _refusing
from plait.compat.cumm._tensor import Tensor, from_numpy

__all__ = ["Tensor", "from_numpy"]
__getattr__ = _refusing(
    "cumm.tensorview",
    {
        "empty from_blob full zeros": "NumPy or PyTorch, and from_numpy",
        "gemm": "a PyTorch activation after the layer",
    },
)
