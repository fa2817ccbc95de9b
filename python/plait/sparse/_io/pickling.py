"""A tensor's pickled state. Its arrays are pickled by their own library."""

from __future__ import annotations

from typing import Any

from plait._exchange import DeviceArray
from plait._pickled import fields_of, state_of
from plait.sparse._tensor import Tensor


def _loadable(crd: Any) -> Any:
    """PyTorch cannot unpickle the wider unsigned types of DELTA's gaps. Loading narrows them."""
    return crd.long() if str(getattr(crd, "dtype", "")) in ("torch.uint16", "torch.uint32") else crd


def state_of_tensor(tensor: Tensor) -> dict[str, Any]:
    """`move_to` is the GPU of arrays that have no library to put them back there."""
    move_to = tensor.device_id if isinstance(tensor.val, DeviceArray) else None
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


def tensor_of_state(state: dict[str, Any]) -> Tensor:
    fields = fields_of("Tensor", state)
    dtype, index_type, move_to = (fields.pop(key) for key in ("dtype", "index_type", "move_to"))
    tensor = Tensor.from_levels(**fields)
    if all(array is None for array in tensor._storage.arrays[:-1]):
        tensor._storage = tensor._storage._replace(index_type=index_type)  # no array tells it
    if (tensor.dtype, tensor.index_type) != (dtype, index_type):
        raise ValueError(
            f"Tensor: the pickle has {dtype} values and {index_type} indices, but they loaded as "
            f"{tensor.dtype} and {tensor.index_type}; JAX needs jax_enable_x64"
        )
    return tensor if move_to is None else tensor.to(move_to)
