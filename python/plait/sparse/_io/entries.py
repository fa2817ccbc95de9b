"""A tensor's arrays and entries in NumPy, for files, pictures and reports."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _core
from plait.sparse._arrays import host_array
from plait.sparse._named import coo_of_rank
from plait.sparse._storage import BaseTensor, Storage


def host_storage(operation: str, tensor: BaseTensor) -> Storage:
    """Returns the tensor's storage with NumPy arrays. bfloat16 values come as bits, in uint16."""
    storage = tensor._current(operation)
    _core.sparse_expect_usable(operation, storage)
    on_host = BaseTensor._of(storage).to("cpu")
    return on_host._with_arrays(host_array, on_host._storage.device)._storage


def numeric_storage(operation: str, tensor: BaseTensor) -> Storage:
    """As `host_storage`, but bfloat16 is widened to float32."""
    storage = host_storage(operation, tensor)
    if storage.dtype != "bfloat16":
        return storage
    storage.arrays[-1] = (storage.arrays[-1].astype(np.uint32) << 16).view(np.float32)
    return storage._replace(dtype="float32")


def entries_of(
    tensor: BaseTensor, operation: str = "Tensor"
) -> tuple[list[NDArray[Any]], NDArray[Any]]:
    """Returns each axis's coordinates, in row-major order, and the values.

    Padding is left out, and bfloat16 is widened to float32.
    """
    storage = numeric_storage(operation, tensor)
    rank = len(storage.shape)
    if rank > 0 and storage.tensor_format != coo_of_rank(rank):
        storage = BaseTensor._of(storage).convert(coo_of_rank(rank), "int64")._storage
    return storage.arrays[1::2], storage.arrays[-1]
