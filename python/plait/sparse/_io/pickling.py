"""A tensor's pickled state. Its arrays are pickled by their own library."""

from __future__ import annotations

from typing import Any

from plait import _core
from plait._exchange import DeviceArray
from plait._pickled import fields_of, state_of
from plait.sparse._storage import BaseTensor


def _loadable(crd: Any) -> Any:
    """Widens DELTA's gaps where PyTorch could not unpickle their type. Loading narrows them."""
    return crd.long() if str(getattr(crd, "dtype", "")) in ("torch.uint16", "torch.uint32") else crd


def state_of_tensor(tensor: BaseTensor) -> dict[str, Any]:
    """Returns what a pickle holds. `move_to` is the GPU of arrays that belong to no library."""
    storage = tensor._current("Tensor")
    move_to = storage.device if isinstance(storage.arrays[-1], DeviceArray) else None
    *levels, val = (tensor if move_to is None else tensor.to("cpu"))._storage.arrays
    return state_of(
        tensor_format=tensor.tensor_format,
        shape=tensor.shape,
        dtype=tensor.dtype,
        index_type=tensor.index_type,
        pos=levels[0::2],
        crd=[_loadable(crd) for crd in levels[1::2]],
        val=val,
        move_to=move_to,
    )


def tensor_of_state(state: dict[str, Any]) -> BaseTensor:
    """Returns the tensor that a pickle holds, once its arrays are checked."""
    fields = fields_of("Tensor", state)
    dtype, index_type, move_to = (fields.pop(key) for key in ("dtype", "index_type", "move_to"))
    tensor = BaseTensor._borrowing(**fields)
    arrays = tensor._storage.arrays
    # Another object in the same pickle may hold the index arrays too.
    arrays[:-1] = [a if a is None else _core.sparse_copy_array("Tensor", a) for a in arrays[:-1]]
    if all(array is None for array in arrays[:-1]):
        tensor._storage = tensor._storage._replace(index_type=index_type)  # no array tells it
    if (tensor.dtype, tensor.index_type) != (dtype, index_type):
        raise ValueError(
            f"Tensor: the pickle has {dtype} values and {index_type} indices, but they loaded as "
            f"{tensor.dtype} and {tensor.index_type}; JAX needs jax_enable_x64"
        )
    return tensor if move_to is None else tensor.to(move_to)
