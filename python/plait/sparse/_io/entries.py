"""A tensor's arrays and entries in NumPy, for files, pictures and reports."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait.sparse._named import coo_of_rank
from plait.sparse._tensor import Tensor


def host_array(array: Any) -> NDArray[Any]:
    """Of any library's CPU array. bfloat16, which NumPy lacks, comes as its bits in uint16."""
    if hasattr(array, "detach"):
        array = array.detach()
        if str(array.dtype) == "torch.bfloat16":
            import torch

            return np.asarray(array.view(torch.int16)).view(np.uint16)
    array = np.asarray(array)
    result: NDArray[Any] = array.view(np.uint16) if array.dtype.name == "bfloat16" else array
    return result


def in_numpy(tensor: Tensor) -> Tensor:
    """With bfloat16 widened to float32."""
    tensor = tensor.to("cpu")
    if tensor.dtype == "bfloat16":
        arrays = [None if array is None else host_array(array) for array in tensor._storage.arrays]
        arrays[-1] = (host_array(tensor.val).astype(np.uint32) << 16).view(np.float32)
        return Tensor._of(
            tensor.tensor_format, tensor._storage._replace(arrays=arrays, dtype="float32")
        )
    return tensor._with_arrays(host_array, tensor._storage.device)


def entries_of(tensor: Tensor) -> tuple[list[NDArray[Any]], NDArray[Any]]:
    """Each axis's coordinates, in row-major order, and the values. Padding is left out."""
    tensor, rank = in_numpy(tensor), tensor.num_dimensions
    if rank == 0:
        return [], tensor.val
    if tensor.tensor_format != coo_of_rank(rank):
        tensor = tensor.convert(coo_of_rank(rank), "int64")
    return [tensor.crd(level) for level in range(rank)], tensor.val
