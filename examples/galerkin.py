"""Builds the levels of a multigrid method for Poisson's equation by Galerkin products, P^T A P.

python examples/galerkin.py
"""

import numpy as np
import scipy.sparse

from plait.sparse import Tensor, matmul


def laplacian(side: int) -> Tensor:
    """The five-point stencil on a square grid."""
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return Tensor.from_package(scipy.sparse.kronsum(line, line))


def prolongation(side: int) -> Tensor:
    """Bilinear interpolation to a grid of an odd side, from every second of its points."""
    line = scipy.sparse.diags_array([0.5, 1.0, 0.5], offsets=[-1, 0, 1], shape=(side, side))
    coarse = line.tocsc()[:, 1::2]
    return Tensor.from_package(scipy.sparse.kron(coarse, coarse, "csr"))


def hierarchy(side: int) -> list[Tensor]:
    """The operator on each grid, from one whose side is 2^n - 1 down to a single point."""
    levels = [laplacian(side)]
    while side > 1:
        p = prolongation(side)
        levels.append(matmul(p, levels[-1] @ p, transpose_a=True))
        side //= 2
    return levels


if __name__ == "__main__":
    for level in hierarchy(511):
        print(f"{level.shape[0]:7} unknowns, {np.count_nonzero(level.val):8} entries")
