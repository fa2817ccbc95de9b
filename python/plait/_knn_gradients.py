"""The gradients of a search's distances in PyTorch. It is imported only when a tensor needs one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from plait import _core


def _unit(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The rows at unit length, and their lengths. A row with no direction has the length inf."""
    largest = rows.detach().abs().amax(1, keepdim=True)
    usable = (largest > 0) & largest.isfinite()
    scaled = torch.where(usable, rows, 1) / torch.where(usable, largest, 1)
    length = torch.linalg.vector_norm(scaled, dim=1, keepdim=True)
    return scaled / length, torch.where(usable, length * largest.where(usable, 1), torch.inf)


class _Sums(torch.autograd.Function):  # type: ignore[misc]  # PyTorch's types are skipped
    """Sums the terms of each owner, as a segment reduction.

    index_add_ would use atomics on a GPU, and not repeat. `order` lists the terms by owner, and
    `offsets` divides that list.
    """

    @staticmethod
    def forward(
        context: Any, terms: Tensor, owners: Tensor, offsets: Tensor, order: Tensor | None
    ) -> Tensor:
        context.save_for_backward(owners)
        return _core.segment_reduce(
            terms, offsets, reduce="sum", order=order, keep_argmax=False, validate=False
        )[0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return gradient[context.saved_tensors[0]], None, None, None


class _Distances(torch.autograd.Function):  # type: ignore[misc]  # PyTorch's types are skipped
    """Gives distances that were computed already their derivatives."""

    @staticmethod
    def forward(
        context: Any,
        queries: Tensor,
        references: Tensor | Callable[[], Tensor],
        distances: Tensor,
        indices: Tensor,
        offsets: Tensor,
        metric: str,
    ) -> Tensor:
        result = distances.clone()
        context.metric, context.read = metric, references if callable(references) else None
        given = None if callable(references) else references
        context.save_for_backward(queries, given, result, indices.clone(), offsets.clone())
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        queries, references, distances, indices, offsets = context.saved_tensors
        references = context.read() if references is None else references
        needs = context.needs_input_grad
        if indices.numel() == 0 or len(references) == 0:
            pairs = zip((queries, references), needs, strict=False)
            return *(torch.zeros_like(x) if need else None for x, need in pairs), *[None] * 4
        x, y = queries.to(distances.dtype), references.to(distances.dtype)
        columns, weights = indices.flatten().long(), gradient.flatten()
        rows = torch.repeat_interleave(offsets.diff(), output_size=len(columns))
        counts = columns >= 0
        if context.metric == "cosine":
            (x, x_lengths), (y, y_lengths) = _unit(x), _unit(y)
            counts = counts & x_lengths[rows, 0].isfinite() & y_lengths[columns, 0].isfinite()
        elif context.metric == "euclidean":
            counts = counts & (distances.flatten() > 0)
            weights = weights / distances.flatten().where(counts, 1)
        elif context.metric == "sqeuclidean":
            weights = 2 * weights

        def weighted(values: Tensor) -> Tensor:
            return values.where(counts[:, None], 0) * weights.where(counts, 0)[:, None]

        products = context.metric == "inner_product"
        terms = weighted(y[columns] if products else x[rows] - y[columns])

        def through_unit(sums: Tensor, unit: Tensor, lengths: Tensor) -> Tensor:
            return (sums - unit * (unit * sums).sum(1, keepdim=True)) / lengths

        of_x = of_y = None
        if needs[0]:
            of_x = _Sums.apply(terms, rows, offsets, None)
            if context.metric == "cosine":
                of_x = through_unit(of_x, x, x_lengths)
        if needs[1]:
            owners = columns.clamp(min=0)  # a missing neighbour's term is 0
            ordered, order = owners.sort(stable=True)
            begins = torch.searchsorted(ordered, torch.arange(len(y) + 1, device=y.device))
            of_y = _Sums.apply(weighted(x[rows]) if products else -terms, owners, begins, order)
            if context.metric == "cosine":
                of_y = through_unit(of_y, y, y_lengths)
        return of_x, of_y, None, None, None, None


def differentiable(
    search: Callable[[], tuple[Tensor, ...]],
    queries: Tensor,
    references: Tensor | Callable[[], Tensor],
    metric: str,
) -> tuple[Tensor, ...]:
    """Runs a search, which gives (distances, indices) or else (offsets, indices, distances)."""
    with torch.no_grad():
        found = search()
    if len(found) == 3:
        offsets, indices, distances = found
    else:
        distances, indices = found
        offsets = torch.arange(len(indices) + 1, device=indices.device) * indices.shape[1]
    distances = _Distances.apply(queries, references, distances, indices, offsets, metric)
    return (offsets, indices, distances) if len(found) == 3 else (distances, indices)
