"""Rival permutations of a PyTorch tensor, compiled or planned beforehand."""

import os
from functools import cache, partial
from typing import Any

import numpy as np

from bench.harness import Call

XLA_MOST_AXES = 8
"""XLA is timed on tensors of at most this many axes, as in its recorded run."""


def xla(source: Any, axes: tuple[int, ...]) -> Call:
    """XLA's transpose through JAX, which compiles each shape in its first call."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # it shares the GPU
    import jax

    return partial(jax.jit(lambda x: x.transpose(axes)), jax.numpy.from_dlpack(source))


@cache
def _cutensor_handle() -> Any:
    from nvmath.bindings import cutensor

    return cutensor.create()


def cutensor(source: Any, axes: tuple[int, ...], target: Any) -> Call:
    """cutensorPermute through nvmath's bindings, from float32 or float16 `source` to `target`."""
    import torch
    from nvmath import CudaDataType
    from nvmath.bindings import cutensor as library

    handle, single = _cutensor_handle(), source.dtype == torch.float32
    data_type = CudaDataType.CUDA_R_32F if single else CudaDataType.CUDA_R_16F
    compute = library.ComputeDesc.COMPUTE_32F() if single else library.ComputeDesc.COMPUTE_16F()
    a, b = (
        library.create_tensor_descriptor(handle, x.ndim, list(x.shape), x.stride(), data_type, 256)
        for x in (source, target)
    )
    identity, labels = library.Operator.OP_IDENTITY, list(range(source.ndim))
    operation = library.create_permutation(handle, a, labels, identity, b, list(axes), compute)
    preference = library.create_plan_preference(handle, library.Algo.DEFAULT, library.JitMode.NONE)
    plan = library.create_plan(handle, operation, preference, 0)
    scalar, attribute = np.zeros(1, np.int32), library.OperationDescriptorAttribute.SCALAR_TYPE
    library.operation_descriptor_get_attribute(handle, operation, attribute, scalar.ctypes.data, 4)
    alpha = np.ones(1, np.float16 if scalar[0] == CudaDataType.CUDA_R_16F else np.float32)
    pointers = source.data_ptr(), target.data_ptr(), torch.cuda.current_stream().cuda_stream
    target.zero_()  # it holds Plait's answer

    def permute() -> Any:
        library.permute(handle, plan, alpha.ctypes.data, *pointers)
        return target

    return permute
