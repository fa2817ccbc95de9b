"""The interface of `nvmath.sparse`: its products, with its defaults."""

from plait._pickled import publish as _publish
from plait.compat._unsupported import refusing as _refusing
from plait.compat.nvmath.sparse import ust
from plait.compat.nvmath.sparse._matmul import Matmul, matmul
from plait.compat.nvmath.sparse._options import (
    ComputeType,
    ExecutionCUDA,
    MatmulOptions,
    matmul_matrix_qualifiers_dtype,
)

__all__ = [
    "ComputeType",
    "ExecutionCUDA",
    "Matmul",
    "MatmulOptions",
    "matmul",
    "matmul_matrix_qualifiers_dtype",
    "ust",
]

__getattr__ = _refusing(
    __name__,
    {
        "compile_matmul_prolog compile_matmul_epilog": "your array library on the operands",
        "compile_matmul_add compile_matmul_atomic_add compile_matmul_mul": (
            "the semirings of plait.sparse.matmul"
        ),
        "advanced": "SciPy's solvers, which take a Tensor",
    },
)

_publish(__name__)
