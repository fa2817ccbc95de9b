"""Defines the operators of pyg-lib that PyTorch Geometric calls for its searches and sampling."""

from collections.abc import Callable
from types import ModuleType

import torch
from torch import Tensor

from plait.compat.torch_cluster import _edges


def _knn(
    x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None, k: int, cosine: bool, _: int
) -> Tensor:
    return _edges.knn(x, y, ptr_x, ptr_y, k, cosine)


def _radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None,
    ptr_y: Tensor | None,
    r: float,
    cap: int,
    _: int,
    ignore_same_index: bool,
) -> Tensor:
    return _edges.radius(x, y, ptr_x, ptr_y, r, cap, ignore_same_index)


_PAIR = "Tensor x, Tensor y, Tensor? ptr_x, Tensor? ptr_y"
_OPERATORS: dict[str, tuple[str, Callable[..., Tensor]]] = {
    "knn": (f"{_PAIR}, int k, bool cosine, int num_workers", _knn),
    "radius": (
        f"{_PAIR}, float r, int max_num_neighbors, int num_workers, bool ignore_same_index",
        _radius,
    ),
    "nearest": (_PAIR, _edges.nearest),
    "fps": ("Tensor src, Tensor ptr, float ratio, bool random_start", _edges.fps),
}


def serve(flags: ModuleType) -> None:
    """Gives PyTorch Geometric each operator that it asks for and lacks.

    `flags` is torch_geometric.typing. Its releases before 2.8 import torch_cluster instead.
    """
    for name, (parameters, function) in _OPERATORS.items():
        flag = f"WITH_{name.upper()}"
        if getattr(flags, flag, True):
            continue
        if not hasattr(torch.ops.pyg, name):
            torch.library.define(f"pyg::{name}", f"({parameters}) -> Tensor")
            torch.library.impl(f"pyg::{name}", ("cpu", "cuda"), function)
        setattr(flags, flag, True)
