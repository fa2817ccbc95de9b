"""Tensors that have values of their own on the indices of another."""

from __future__ import annotations

from typing import TypeVar
from weakref import WeakValueDictionary

from plait._autograd import is_compiling
from plait.sparse._arrays import Array
from plait.sparse._sharing import Snapshot
from plait.sparse._storage import BaseTensor, Storage

_Class = TypeVar("_Class", bound=type[BaseTensor])
_result_class = BaseTensor


def gives_results(cls: _Class) -> _Class:
    """Makes `cls` the class of results, which no operand can tell if all are another library's."""
    global _result_class
    _result_class = cls
    return cls


def result_of(storage: Storage) -> BaseTensor:
    """Returns a public tensor that takes the arrays of `storage` for its own."""
    return _result_class._of(storage)


class Loan:
    """Marks index arrays that several tensors read. It lives as long as one that borrowed them."""

    def __init__(self, indices: list[Array]) -> None:
        self.indices = indices  # which keeps their id from being reused


_LOANS: WeakValueDictionary[int, Loan] = WeakValueDictionary()


def indices_of(storage: Storage) -> list[Array]:
    """Returns the `pos` and `crd` arrays that the format has."""
    return [array for array in storage.arrays[:-1] if array is not None]


def loan_of(storage: Storage) -> Loan | None:
    """Returns what keeps `copy_` from changing the indices of `storage` while it is held."""
    indices = indices_of(storage)
    return _LOANS.setdefault(id(indices[-1]), Loan(indices)) if indices else None


def expect_indices_can_become(storage: Storage, new: Storage) -> None:
    """Refuses a `copy_` that would change the indices under another tensor's values."""
    indices = indices_of(storage)
    if not indices or id(indices[-1]) not in _LOANS or new.tensor_format != storage.tensor_format:
        return
    pairs = zip(indices, indices_of(new), strict=True)
    if not all(Snapshot(own, other).holds("Tensor.copy_") for own, other in pairs):
        raise ValueError(
            "Tensor.copy_: other must have the same indices, since the tensor shares its own with "
            "a result of with_values, softmax or a plan; copy into a clone() instead"
        )


def unwatched_indices(tensor: BaseTensor) -> dict[int, Array]:
    """Returns, by place, the caller's index arrays that the tensor reads, and has no copy of."""
    arrays = tensor._storage.arrays
    return {place: array for place, array in tensor._shared.items() if array is arrays[place]}


def storage_with(storage: Storage, val: Array) -> Storage:
    """Returns `storage` with other values, which are packed and of the right length."""
    dtype = str(getattr(val, "dtype", storage.dtype)).removeprefix("torch.")
    return storage._replace(arrays=[*storage.arrays[:-1], val], dtype=dtype)


def on_pattern_of(tensor: BaseTensor, val: Array) -> BaseTensor:
    """Returns a tensor that has `val` on the indices that `tensor` had when it was last used."""
    result = result_of(storage_with(tensor._storage, val))
    result._shared = unwatched_indices(tensor)
    if not is_compiling():
        vars(result)["_loan"] = loan_of(tensor._storage)
    return result
