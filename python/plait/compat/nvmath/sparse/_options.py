"""nvmath's options of a product."""

import enum
from dataclasses import dataclass
from typing import Any

import numpy as np

matmul_matrix_qualifiers_dtype = np.dtype([("is_transpose", "<i4"), ("is_conjugate", "<i4")])


class ComputeType(enum.IntEnum):
    """The types that a product may be summed in, with CUDA's names and numbers."""

    CUDA_R_32F = 0
    CUDA_R_64F = 1
    CUDA_C_32F = 4
    CUDA_C_64F = 5


@dataclass
class MatmulOptions:
    """The options of a product.

    Args:
        codegen: Ignored, since Plait's kernels are compiled beforehand.
        compute_type: None, or the type that Plait sums in: the operands', or float32 for 16 bits.
        logger: Ignored.
        memory_limit: Ignored.
        blocking: True to wait for the GPU at the end of each run.
        allocator: Ignored. Memory comes from the operands' library.
    """

    codegen: bool = False
    compute_type: int | None = None
    logger: Any = None
    memory_limit: int | str | None = "80%"
    blocking: bool | str = "auto"
    allocator: Any = None

    def __post_init__(self) -> None:
        if self.blocking not in (True, "auto"):
            raise ValueError(
                f"MatmulOptions: blocking must be True or 'auto', got {self.blocking!r}"
            )


@dataclass(frozen=True, kw_only=True)
class ExecutionCUDA:
    """Where nvmath would multiply operands that lie on the CPU. Plait multiplies them there.

    Args:
        device_id: Ignored.
    """

    device_id: int = 0
