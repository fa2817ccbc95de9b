"""Gives a symmetric positive definite matrix to SciPy's solvers as it comes from its file.

python examples/solvers.py bcsstk13.mtx
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import cg, eigsh

from plait.sparse import Tensor


def solve(a: Tensor, b: NDArray[Any]) -> NDArray[Any]:
    """Returns the x with a @ x = b, by conjugate gradients with Jacobi's preconditioner."""
    places = np.arange(a.shape[0])
    jacobi = Tensor.from_coo(np.stack([places, places], axis=1), 1 / a.diagonal(), a.shape)
    x, status = cg(a, b, M=jacobi, rtol=1e-10)
    if status != 0:
        raise ArithmeticError("conjugate gradients did not converge")
    return np.asarray(x)


def largest_eigenvalues(a: Tensor, count: int = 3) -> NDArray[Any]:
    """Returns them in ascending order."""
    return np.sort(eigsh(a, count, v0=np.ones(a.shape[0]), return_eigenvectors=False))


def main(path: Path) -> None:
    a = Tensor.from_file(path)
    b = a @ np.ones(a.shape[1])
    print("relative residual:", np.linalg.norm(a @ solve(a, b) - b) / np.linalg.norm(b))
    print("largest eigenvalues:", largest_eigenvalues(a))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
