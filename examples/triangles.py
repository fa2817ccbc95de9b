"""Counts the triangles of an undirected graph with one masked product.

python examples/triangles.py ca-GrQc.mtx
"""

import sys

import numpy as np

from plait.sparse import Tensor, matmul


def count_triangles(graph: Tensor) -> int:
    """A triangle i > k > j is a path of two edges in the lower triangle, closed by a third."""
    lower = graph.tril(-1)
    edges = lower.with_values(np.ones(lower.nse, np.int64))
    return int(matmul(edges, edges, mask=edges).val.sum())


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(count_triangles(Tensor.from_file(sys.argv[1])))
