"""The native pools, segment reductions and dense form, as operators with derivatives.

Each takes the arguments that `linear_operator` describes. Their tables are trusted.
"""

from collections.abc import Sequence
from typing import Any

import torch

from plait import _core
from plait.nn._linear import linear_operator


def _at_rows(values: torch.Tensor, rows: torch.Tensor) -> list[torch.Tensor]:
    """Takes each channel from the row that `rows` names for it, or 0 for -1."""
    padded = torch.nn.functional.pad(values, (0, 0, 1, 0))
    return [padded.gather(0, rows.long() + 1)]


def _listed(values: torch.Tensor, argmax: torch.Tensor | None) -> list[torch.Tensor]:
    return [values] if argmax is None else [values, argmax]


def _empty(like: torch.Tensor, rows: int, with_argmax: bool) -> list[torch.Tensor]:
    values = like.new_empty(rows, like.shape[1])
    return _listed(values, torch.empty_like(values, dtype=torch.int32) if with_argmax else None)


def _windows(
    values: torch.Tensor,
    transposed: bool,
    argmax: torch.Tensor | None,
    kernel_map: torch.Tensor,
    weights: torch.Tensor | None,
    sources: int,
    reduce: str,
    keep: bool,
) -> list[torch.Tensor]:
    if transposed:
        return [
            _core.sparse_pool_grad(
                values,
                kernel_map,
                num_sources=sources,
                reduce=reduce,
                argmax=argmax,
                weights=weights,
            )
        ]
    state = getattr(kernel_map.untyped_storage(), "_plait", None)
    if state is not None:  # a compiled graph cannot see changed coordinates by itself
        state.guard.check()
    if argmax is not None:  # every tap of an empty window is -1
        return _at_rows(values, kernel_map.T.gather(1, argmax.clamp(min=0).long()))
    return _listed(
        *_core.sparse_pool(values, kernel_map, reduce=reduce, weights=weights, keep_argmax=keep)
    )


def _empty_windows(values: torch.Tensor, transposed: bool, *rest: Any) -> list[torch.Tensor]:
    argmax, kernel_map, _, sources, _, keep = rest
    return _empty(values, sources if transposed else kernel_map.shape[1], keep and argmax is None)


def _segments(
    values: torch.Tensor,
    transposed: bool,
    argmax: torch.Tensor | None,
    boundaries: torch.Tensor,
    order: torch.Tensor | None,
    rows: int,
    reduce: str,
    keep: bool,
) -> list[torch.Tensor]:
    if transposed:
        return [
            _core.segment_reduce_grad(
                values,
                boundaries,
                rows=rows,
                reduce=reduce,
                argmax=argmax,
                order=order,
                validate=False,
            )
        ]
    if argmax is not None:
        return _at_rows(values, argmax)
    return _listed(
        *_core.segment_reduce(
            values, boundaries, reduce=reduce, order=order, keep_argmax=keep, validate=False
        )
    )


def _empty_segments(values: torch.Tensor, transposed: bool, *rest: Any) -> list[torch.Tensor]:
    argmax, boundaries, _, rows, _, keep = rest
    return _empty(values, rows if transposed else boundaries.shape[0] - 1, keep and argmax is None)


def _grid(
    values: torch.Tensor,
    transposed: bool,
    cells: torch.Tensor,
    boundaries: torch.Tensor | None,
    order: torch.Tensor | None,
    shape: Sequence[int],
    origin: Sequence[int],
    stride: Sequence[int],
    channels_first: bool,
    validate: bool,
    owner: str,
) -> list[torch.Tensor]:
    """As the others, but it checks the rows if `validate` is set. Errors name `owner`."""
    if transposed:
        return [
            _core.to_dense_grad(
                values,
                cells,
                batch_dims=boundaries,
                order=order,
                origin=origin,
                stride=stride,
                channels_first=channels_first,
                validate=False,
            )
        ]
    try:
        return [
            _core.to_dense(
                values,
                cells,
                shape=shape,
                batch_dims=boundaries,
                order=order,
                origin=origin,
                stride=stride,
                channels_first=channels_first,
                validate=validate,
            )
        ]
    except MemoryError as error:
        whole = _grid_shape(values, boundaries, shape, channels_first)
        raise MemoryError(f"{owner}: a result of shape {whole} does not fit") from error
    except ValueError as error:
        raise ValueError(f"{owner}: {str(error).removeprefix('to_dense: ')}") from None


def _grid_shape(
    features: torch.Tensor,
    boundaries: torch.Tensor | None,
    shape: Sequence[int],
    channels_first: bool,
) -> tuple[int, ...]:
    clouds, channels = 1 if boundaries is None else boundaries.shape[0] - 1, features.shape[1]
    return (clouds, channels, *shape) if channels_first else (clouds, *shape, channels)


def _empty_grid(values: torch.Tensor, transposed: bool, *rest: Any) -> list[torch.Tensor]:
    cells, boundaries, _, shape, _, _, channels_first, *_ = rest
    if transposed:
        return [values.new_empty(cells.shape[0], values.shape[1 if channels_first else -1])]
    return [values.new_empty(_grid_shape(values, boundaries, shape, channels_first))]


sparse_pool = linear_operator(
    "sparse_pool",
    _windows,
    _empty_windows,
    tables="Tensor? argmax, Tensor kernel_map, Tensor? weights",
    settings="SymInt sources, str reduce, bool keep",
)
segment_reduce = linear_operator(
    "segment_reduce",
    _segments,
    _empty_segments,
    tables="Tensor? argmax, Tensor boundaries, Tensor? order",
    settings="SymInt rows, str reduce, bool keep",
)
to_dense = linear_operator(
    "to_dense",
    _grid,
    _empty_grid,
    tables="Tensor cells, Tensor? boundaries, Tensor? order",
    settings="SymInt[] shape, SymInt[] origin, SymInt[] stride, bool channels_first, "
    "bool validate, str owner",
)
