"""Quantization of points to distinct cells, and hashes of cells."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from plait.compat.minkowski._cells import floored, merged
from plait.compat.minkowski.utils._collation import as_tensor
from plait.nn._arguments import expect_matrix, grid
from plait.nn._checked_coordinates import set_from_batch_dims

_NAME = "sparse_quantize"


def _scaled(coordinates: Any, size: Any) -> Any:
    """Divides in the caller's own library and type, so that each point gets the cell it had."""
    sizes = np.asarray(size.cpu() if isinstance(size, torch.Tensor) else size)
    if sizes.shape not in ((), coordinates.shape[1:]) or not np.all(sizes > 0):
        raise ValueError(
            f"{_NAME}: quantization_size must be positive, and one number or one for each axis, "
            f"got {size}"
        )
    if sizes.ndim == 0:
        return coordinates if size == 1 else coordinates / size
    if isinstance(coordinates, torch.Tensor):
        return coordinates / torch.tensor(sizes, dtype=torch.float32, device=coordinates.device)
    return coordinates / sizes


def _distinct(cells: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each distinct cell's first row, and each row's cell."""
    axes = grid(_NAME, cells.shape[1], 1, None)
    _, merge = merged(set_from_batch_dims(_NAME, cells, None, *axes, "last"))
    if merge is None:
        rows = torch.arange(len(cells), device=cells.device)
        return rows, rows.clone()
    return merge.unique_index, merge.inverse_mapping


def _taken(values: Any, rows: torch.Tensor) -> Any:
    return values[
        rows.to(values.device) if isinstance(values, torch.Tensor) else rows.cpu().numpy()
    ]


def _agreed(labels: Any, first: torch.Tensor, inverse: torch.Tensor, ignore_label: int) -> Any:
    given = as_tensor(labels).to(first.device)
    if given.shape[1:].numel() != 1 or given.is_floating_point():
        raise ValueError(
            f"{_NAME}: labels must be an integer for each point, got {given.dtype} of shape "
            f"{tuple(given.shape)}"
        )
    given = given.flatten().to(torch.promote_types(given.dtype, torch.int32))
    kept = given[first]
    kept[inverse[given != kept[inverse]]] = ignore_label
    return kept


def sparse_quantize(
    coordinates: Any,
    features: Any = None,
    labels: Any = None,
    ignore_label: int = -100,
    return_index: bool = False,
    return_inverse: bool = False,
    return_maps_only: bool = False,
    quantization_size: Any = None,
    device: Any = "cpu",
) -> Any:
    """Rounds points down to cells, and keeps the first point of each cell, in the input's order.

    Args:
        coordinates: [N, D], a tensor or a NumPy array.
        features: [N, C].
        labels: An integer for each point.
        ignore_label: The label of a cell whose points disagree.
        return_index: Whether to return each cell's first point.
        return_inverse: Whether to return each point's cell.
        return_maps_only: Whether to return only the index, and the inverse if that is asked for.
        quantization_size: A cell's edge length, for all axes or for each. It defaults to 1.
        device: Where the work is done, and where the cells and the maps lie.

    Returns:
        The int32 cells, and then the features, labels, index and inverse that were given or asked
        for, as a tuple if there are several. Features keep their kind. The rest are tensors, but
        NumPy arrays where NumPy coordinates come with labels.
    """
    is_numpy = isinstance(coordinates, np.ndarray)
    expect_matrix(
        _NAME, "coordinates", as_tensor(coordinates) if is_numpy else coordinates, "[N, D]"
    )
    for name, values in ("features", features), ("labels", labels):
        if values is not None and len(values) != len(coordinates):
            raise ValueError(
                f"{_NAME}: {name} must have a row for each of the {len(coordinates)} points, "
                f"got {len(values)}"
            )
    if quantization_size is not None:
        coordinates = _scaled(coordinates, quantization_size)
    cells = floored(_NAME, as_tensor(coordinates)).to(device)
    first, inverse = _distinct(cells)

    def returned(values: torch.Tensor) -> Any:
        return values.cpu().numpy() if is_numpy and labels is not None else values

    results = []
    if not return_maps_only:
        results.append(returned(cells[first]))
        if features is not None:
            results.append(_taken(features, first))
        if labels is not None:
            results.append(returned(_agreed(labels, first, inverse, ignore_label)))
    if return_index or return_maps_only:
        results.append(returned(first))
    if return_inverse:
        results.append(returned(inverse))
    return results[0] if len(results) == 1 else tuple(results)


def _rows(owner: str, arr: Any) -> NDArray[Any]:
    rows = np.asarray(arr)
    if rows.ndim != 2:
        raise ValueError(f"{owner}: arr must be [N, D], got shape {rows.shape}")
    return rows


def fnv_hash_vec(arr: NDArray[Any]) -> NDArray[np.uint64]:
    """Hashes each row by the 64-bit Fowler-Noll-Vo function FNV-1, a column at a time.

    Args:
        arr: Whole numbers, [N, D].

    Returns:
        uint64 [N].
    """
    rows = _rows("fnv_hash_vec", arr)
    hashes = np.full(len(rows), 0xCBF29CE484222325, np.uint64)
    for column in rows.astype(np.int64).view(np.uint64).T:
        hashes = hashes * np.uint64(0x100000001B3) ^ column
    return hashes


def ravel_hash_vec(arr: NDArray[Any]) -> NDArray[np.uint64]:
    """Numbers each row by its place in the rows' bounding box, with the last axis fastest.

    Args:
        arr: Whole numbers, [N, D].

    Returns:
        uint64 [N].
    """
    rows = _rows("ravel_hash_vec", arr).astype(np.int64)
    rows -= rows.min(axis=0)
    return np.asarray(np.ravel_multi_index(tuple(rows.T), tuple(rows.max(axis=0) + 1)), np.uint64)
