"""New tensors from lists of entries: coordinates, kernel maps and neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from plait import _core
from plait.sparse._arguments import array_of
from plait.sparse._arrays import Array, type_name, widened
from plait.sparse._named import NamedFormats, coo_of_rank
from plait.sparse._storage import BaseTensor, Storage

T = TypeVar("T", bound="Constructors")


class Constructors(BaseTensor):
    """The `from_` methods of `Tensor` that build new arrays from entries."""

    @classmethod
    def from_coo(
        cls: type[T],
        coordinates: Array,
        values: Array,
        shape: Sequence[int],
        *,
        duplicates: str = "sum",
        validate: bool = True,
    ) -> T:
        """Makes a tensor from entries in any order.

        Args:
            coordinates: An int32 or int64 array of shape [entries, rank], or a list of rows.
            values: One value for each row of `coordinates`.
            shape: The extent of each dimension.
            duplicates: What a repeated coordinate gets of its values: their "sum", their "min" or
                "max", which is NaN if one of them is, or the "last" that was given.
            validate: Whether to check that the coordinates lie inside `shape`.

        Returns:
            A new tensor in sorted COO.

        Examples:
            >>> from plait.sparse import Tensor
            >>> Tensor.from_coo([[1, 0], [0, 1], [1, 0]], [1, 2, 3], (2, 2)).to_dense().tolist()
            [[0, 2], [4, 0]]
        """
        rows = array_of("from_coo: coordinates", coordinates)
        if isinstance(coordinates, list | tuple) and not coordinates:
            rows = rows.reshape(0, np.size(shape))
        values = array_of("from_coo: values", values, "float64")
        numbers = widened("Tensor.from_coo: values", values)
        fields = _core.sparse_from_coo(
            rows, numbers, shape=shape, duplicates=duplicates, validate=bool(validate)
        )
        self = cls._of(Storage(coo_of_rank(len(fields[2])), *fields))
        return self._with_true_as_one() if type_name(values) == "bool" else self

    @classmethod
    def from_kernel_map(
        cls: type[T], kernel_map: Array, num_sources: int, *, validate: bool = True
    ) -> T:
        """Makes a tensor with one adjacency matrix for each offset of a kernel map.

        Args:
            kernel_map: The [offsets, targets] table of source rows, with -1 where there is none.
            num_sources: The number of source rows.
            validate: Whether to check that the table's rows are below `num_sources`.

        Returns:
            An [offsets, targets, sources] tensor in BatchedCSR, with a float32 1 for each hit.
        """
        fields = _core.sparse_from_kernel_map(
            kernel_map, num_sources=num_sources, validate=bool(validate)
        )
        return cls._of(Storage(NamedFormats.BatchedCSR, *fields))

    @classmethod
    def from_neighbors(
        cls: type[T], neighbors: Sequence[Array], num_references: int, *, validate: bool = True
    ) -> T:
        """Makes the graph of nearest neighbours.

        Args:
            neighbors: What `plait.knn` or `plait.radius_graph` returns.
            num_references: The number of points that were searched.
            validate: Whether to check that the indices are below `num_references`.

        Returns:
            A [queries, references] matrix of the distances, in CSR. A distance of 0 is an entry,
            and a missing neighbour is none.
        """
        if not isinstance(neighbors, tuple | list) or len(neighbors) not in (2, 3):
            raise TypeError(
                "Tensor.from_neighbors: neighbors must be a pair (distances, indices), "
                "or (offsets, indices, distances)"
            )
        if len(neighbors) == 3:
            offsets, indices, distances = neighbors
            rows = _core.radius_graph_entries(offsets, indices)
            entries = cls.from_coo(
                rows, distances, (len(offsets) - 1, num_references), validate=validate
            )
            return entries.convert(NamedFormats.CSR)
        distances, indices = neighbors
        fields = _core.sparse_from_neighbors(
            distances, indices, num_references=num_references, validate=bool(validate)
        )
        return cls._of(Storage(NamedFormats.CSR, *fields))
