"""The sum of spconv's tensors on different cells."""

from plait.compat.spconv._duplicates import merge_rows
from plait.compat.spconv._tensor import SparseConvTensor
from plait.nn import SparseTensor
from plait.nn._symbol import Symbol
from plait.nn.functional import union


def _layout(x: SparseConvTensor) -> tuple[list[int], int, int]:
    return list(x.spatial_shape), x.batch_size, x.features.shape[-1]


def _operand(x: SparseConvTensor) -> SparseTensor:
    cells = x._coordinate_set()
    features = x.features if cells.distinct else merge_rows(x.features, cells, "sum")
    return SparseTensor._of(features, (cells,))


def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """Adds tensors on different cells. A cell that a tensor lacks counts as 0.

    Args:
        *tens: Tensors with the same `spatial_shape`, `batch_size` and channels.

    Returns:
        The sum, with one row for each cell of any of them, in sorted order. An inverse layer can
        follow only if one of the tensors had all these cells, and not in a compiled model.
    """
    if not tens:
        raise ValueError("sparse_add: it needs at least one tensor")
    for x in tens:
        if not isinstance(x, SparseConvTensor):
            raise TypeError(
                f"sparse_add: each argument must be a SparseConvTensor, got {type(x).__name__}"
            )
        if _layout(x) != _layout(tens[0]):
            raise ValueError(
                "sparse_add: tensors must have the same spatial_shape, batch_size and channels, "
                f"got {_layout(tens[0])} and {_layout(x)}"
            )
    total = union(map(_operand, tens))
    cells = total._levels[-1]
    result = tens[0]._on(total.F, cells)
    result.indice_dict = {}
    if isinstance(total.F, Symbol):  # a compiled model serves clouds for which no tensor has all
        return result
    for x in reversed(tens):  # so that the first tensor's entry wins
        if x._coordinate_set().distinct and len(x.indices) == len(cells):
            result.indice_dict.update(x.indice_dict)
    return result
