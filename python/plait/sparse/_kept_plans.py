"""The plans that a tensor keeps, so that a solver's products need not study it again and again."""

from __future__ import annotations

from threading import get_ident
from typing import Any, NamedTuple

from plait import _core
from plait._exchange import HOST
from plait.sparse._settings import Settings
from plait.sparse._storage import BaseTensor, Storage
from plait.sparse._values import unwatched_indices


class _LastProduct(NamedTuple):
    """A tensor's last product in one direction. It gets a plan once it is repeated."""

    storage: Storage
    key: tuple[Any, ...]
    plan: _core.MatmulPlan | None


def multiply_keeping_plan(tensor: BaseTensor, storage: Storage, b: Any, settings: Settings) -> Any:
    """Returns the product of `tensor`, whose current storage is given, and a dense `b`."""
    # Runs of one plan must not overlap, so it serves only the thread and stream that made it.
    stream = 0 if storage.device == HOST else _core.uncaptured_stream(storage.arrays[-1])
    if stream is None:
        return _core.matmul(storage, b, None, settings)
    form = type(b), getattr(b, "shape", None), getattr(b, "dtype", None)
    key = (get_ident(), stream, form, settings)
    kept: dict[bool, _LastProduct] = vars(tensor).setdefault("_products", {})
    last = kept.get(settings.transpose_a)
    if last is not None and last.storage is storage and last.key == key:
        if last.plan is None:
            last = last._replace(plan=_core.MatmulPlan(storage, b, settings))
            kept[settings.transpose_a] = last
        if last.plan is not None and (result := last.plan.execute(b, None)) is not None:
            return result
    result = _core.matmul(storage, b, None, settings)
    if not unwatched_indices(tensor):  # which could change under a plan
        kept[settings.transpose_a] = _LastProduct(storage, key, None)
    return result


def drop_plans(tensor: BaseTensor) -> None:
    """Lets go of the plans that `tensor` keeps."""
    vars(tensor).pop("_products", None)
