"""Products of a sparse tensor and a dense array, or of two sparse matrices."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from plait import _core
from plait._autograd import wants_operator
from plait._exchange import HOST
from plait.sparse._interop.importing import _is_scipy, borrow, planned_operand
from plait.sparse._kept_plans import multiply_keeping_plan
from plait.sparse._settings import PLAIN, Settings, settings_of
from plait.sparse._spgemm import Operands, SpgemmPlan, expect_right_kinds, is_sparse, spgemm
from plait.sparse._storage import BaseTensor, Storage


def storage_of(x: Any, operation: str, name: str, validate: bool = True) -> Storage:
    """Returns the storage of a Tensor, or of a view of another library's array for one call."""
    if not isinstance(x, BaseTensor):
        x = borrow(BaseTensor, x, validate, f"{operation}: {name}", keep_order=True)
    storage: Storage = x._current(operation, validate)
    return storage


def _multiply_compressed(a: Any, b: Any, c: Any, settings: Settings) -> Any:
    """Returns the product of SciPy's CSR or CSC if it can be read in place, and otherwise None."""
    name = getattr(a, "format", None)
    if name not in ("csr", "csc") or type(b) is not np.ndarray or not _is_scipy(a):
        return None
    by_rows = name == "csr"
    # Only plus_times can add up repeats as it meets them. Many columns would need a sort.
    if settings.semiring != "plus_times" or (by_rows == settings.transpose_a and b.ndim > 1):
        return None
    return _core.matmul_compressed(a.indptr, a.indices, a.data, a.shape, by_rows, b, c, settings)


def multiply(
    a: Any, b: Any, c: Any, settings: Settings, validate: bool, keep_plan: bool = False
) -> Any:
    """Does `matmul` for a dense `b`. A Tensor on a CPU keeps a plan for vectors in any case."""
    is_tensor = isinstance(a, BaseTensor)
    if (
        validate
        and not is_tensor
        and (result := _multiply_compressed(a, b, c, settings)) is not None
    ):
        return result
    storage = storage_of(a, "matmul", "a", validate)
    if wants_operator(storage.arrays[-1], b, c):
        from plait.sparse import _gradients

        return _gradients.matmul(storage, b, c, settings)
    keep_plan = keep_plan or (storage.device == HOST and getattr(b, "ndim", None) == 1)
    if keep_plan and is_tensor and c is None:
        return multiply_keeping_plan(a, storage, b, settings)
    return _core.matmul(storage, b, c, settings)


def times(tensor: BaseTensor, b: Any) -> Any:
    """Returns tensor @ b. A GPU is idle until this has launched its work, so it asks little."""
    if is_sparse(b):
        return matmul(tensor, b)
    storage = tensor._storage
    if (
        storage.device == HOST
        or tensor._source is not None
        or wants_operator(storage.arrays[-1], b)
    ):
        return multiply(tensor, b, None, PLAIN, validate=True)
    return _core.matmul(tensor._current("matmul"), b, None, PLAIN)


def matmul(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    transpose_a: bool = False,
    conjugate_a: bool = False,
    semiring: str = "plus_times",
    mask: Any = None,
    validate: bool = True,
) -> Any:
    """Computes alpha * a @ b + beta * c for a sparse `a`. The result repeats bit for bit.

    With a dense `b` in PyTorch, gradients reach `b`, `c` and the values of `a`.

    Args:
        a: A Tensor in any format, or anything that `Tensor.from_package` takes.
        b: A dense array of the library and device of `a`, with shapes as in `numpy.matmul`. It may
            also be a Tensor or another library's sparse array, if both are matrices.
        c: An array of the result's shape and type, to update in place. It may be `b` itself.
        alpha: The factor of the product.
        beta: The factor of `c`. With 0, `c` is never read.
        transpose_a: Whether to swap the last two axes of `a`.
        conjugate_a: Whether to conjugate the values of `a`.
        semiring: "plus_times", "min_plus", "max_plus" or "or_and". The last three take an `alpha`
            of 1, and a `beta` of 0 or 1.
        mask: With a sparse `b`, a sparse matrix whose entries are the only ones to compute.
        validate: Whether to check the indices of another library's matrix, and to look for changes
            to indices that a Tensor shares.

    Returns:
        `c` if it was given, and otherwise a new array, or for a sparse `b` a Tensor in CSR. Types
        promote as in NumPy.

    Examples:
        >>> import numpy as np
        >>> from plait.sparse import Tensor, matmul
        >>> a = Tensor.from_coo([[0, 1], [1, 0]], [2.0, 3.0], (2, 2))
        >>> matmul(a, np.array([1.0, 10.0])).tolist()
        [20.0, 3.0]
        >>> matmul(a, a).to_dense().tolist()
        [[6.0, 0.0], [0.0, 6.0]]
    """
    settings = settings_of("matmul", alpha, beta, transpose_a, conjugate_a, semiring)
    if mask is None and not is_sparse(b):
        return multiply(a, b, c, settings, validate)
    expect_right_kinds("matmul", b, c, mask)
    left = storage_of(a, "matmul", "a", validate)
    right = left if b is a else storage_of(b, "matmul", "b", validate)
    kept = None if mask is None else storage_of(mask, "matmul", "mask", validate)
    return spgemm(Operands(left, right, kept), settings)


def rmatmul(tensor: BaseTensor, left: Any) -> Any:
    """Returns left @ tensor, as the transpose of a product."""
    if not hasattr(left, "swapaxes"):
        return NotImplemented
    if left.ndim < 2:
        return matmul(tensor, left, transpose_a=True)
    product = matmul(tensor, left.swapaxes(-1, -2), transpose_a=True)
    return product.swapaxes(-1, -2) if tensor.num_dimensions > 1 else product


class Matmul:
    """A `matmul` that is planned once and run many times, one run at a time.

    Each run reads the operands afresh, so their values may change in place. If the indices of a
    sparse operand have changed, the run plans again. As a context manager, it frees the plan at the
    block's end.

    Args:
        a: A Tensor in any format, or anything that `Tensor.from_package` takes.
        b: A dense array of the library and device of `a`, with shapes as in `numpy.matmul`. It may
            also be a Tensor or another library's sparse array, if both are matrices.
        c: An array of the result's shape and type, to update in place. It may be `b` itself.
        alpha: The factor of the product.
        beta: The factor of `c`. With 0, `c` is never read.
        transpose_a: Whether to swap the last two axes of `a`.
        conjugate_a: Whether to conjugate the values of `a`.
        semiring: "plus_times", "min_plus", "max_plus" or "or_and". The last three take an `alpha`
            of 1, and a `beta` of 0 or 1.
        mask: With a sparse `b`, a sparse matrix whose entries are the only ones to compute.
        validate: Whether to check the indices of another library's matrix, and to look at each run
            for changes to indices that `a` shares. With False, call `reset_operands` after one.

    Examples:
        >>> import numpy as np
        >>> from plait.sparse import Matmul, Tensor
        >>> a = Tensor.from_coo([[0, 1], [1, 0]], [2.0, 3.0], (2, 2))
        >>> product = Matmul(a, np.array([1.0, 10.0]))
        >>> product.execute().tolist()
        [20.0, 3.0]
        >>> a.val *= 2
        >>> product.execute().tolist()
        [40.0, 6.0]
    """

    def __init__(
        self,
        a: Any,
        b: Any,
        c: Any = None,
        *,
        alpha: complex = 1,
        beta: complex = 0,
        transpose_a: bool = False,
        conjugate_a: bool = False,
        semiring: str = "plus_times",
        mask: Any = None,
        validate: bool = True,
    ) -> None:
        self._settings = settings_of("Matmul", alpha, beta, transpose_a, conjugate_a, semiring)
        self._validate = validate
        self._mask = None if mask is None else planned_operand(mask, validate, "Matmul: mask")
        operand = planned_operand(a, validate, "Matmul: a")
        b = self._right_operand("Matmul", b)
        self._check("Matmul", operand._current("Matmul", validate=False), b, c)
        self._a: BaseTensor | None = operand
        self._b, self._c = b, c
        self._plan: _core.MatmulPlan | None = None
        self._planned: Storage | None = None  # what the plan was made for
        self._sparse_plan: SpgemmPlan | None = None

    def _open(self, operation: str) -> BaseTensor:
        if self._a is None:
            raise ValueError(f"{operation}: the plan is closed")
        return self._a

    def _right_operand(self, operation: str, b: Any) -> Any:
        """Returns a dense `b` as it is, and a sparse one as a tensor that follows it."""
        return planned_operand(b, self._validate, f"{operation}: b") if is_sparse(b) else b

    def _operands(self, operation: str, a: Storage, b: BaseTensor, validate: bool) -> Operands:
        mask = None if self._mask is None else self._mask._current(operation, validate)
        return Operands(a, b._current(operation, validate), mask)

    def _check(self, operation: str, a: Storage, b: Any, c: Any) -> None:
        """Raises the errors that a product of these operands would raise."""
        expect_right_kinds(operation, b, c, self._mask)
        if isinstance(b, BaseTensor):
            _core.check_spgemm(*self._operands(operation, a, b, False), self._settings)
        else:
            _core.check_matmul("Matmul", a, b, c, self._settings)

    def _plan_for(self, storage: Storage) -> _core.MatmulPlan:
        self._plan = _core.MatmulPlan(storage, self._b, self._settings)
        self._planned = storage
        return self._plan

    def _current_sparse_plan(self, operation: str, storage: Storage) -> SpgemmPlan:
        operands = self._operands(operation, storage, self._b, self._validate)
        if self._sparse_plan is None or not self._sparse_plan.was_made_for(operands):
            self._sparse_plan = SpgemmPlan(operands, self._settings)
        return self._sparse_plan

    def plan(self) -> None:
        """Studies the sparse operands' patterns now. The first `execute` does it otherwise."""
        storage = self._open("Matmul.plan")._current("Matmul.plan", self._validate)
        if isinstance(self._b, BaseTensor):
            self._sparse_plan = None
            self._current_sparse_plan("Matmul.plan", storage)
        else:
            self._plan_for(storage)

    def execute(self, b: Any = None) -> Any:
        """Computes the product from the operands as they are now.

        Args:
            b: An operand for this run alone, of the kind, shape and type of the planned `b`.

        Returns:
            `c` if there is one, and otherwise a new array, or for a sparse `b` a Tensor in CSR.
        """
        name = "Matmul.execute"
        storage = self._open(name)._current(name, self._validate)
        if b is not None and is_sparse(b) != isinstance(self._b, BaseTensor):
            kind = "dense" if is_sparse(b) else "sparse"
            raise TypeError(f"{name}: b must be {kind} as planned, got {type(b).__name__}")
        if isinstance(self._b, BaseTensor):
            new = None if b is None else storage_of(b, name, "b", self._validate)
            return self._current_sparse_plan(name, storage).execute(new)
        b = self._b if b is None else b
        if self._plan is not None and storage is self._planned:
            result = self._plan.execute(b, self._c)
            if result is not None:  # it is None if the values have moved in memory
                return result
        return self._plan_for(storage).execute(b, self._c)

    def reset_operands(self, a: Any = None, b: Any = None, c: Any = None) -> None:
        """Replaces the operands that are given. After an error, all stay as they were.

        Args:
            a: The new sparse operand, which is planned anew.
            b: The new right operand, which is planned anew if it is sparse, or if its shape or type
                differs.
            c: The new array to update.
        """
        name = "Matmul.reset_operands"
        old_a, old_b = self._open(name), self._b
        new_a = old_a if a is None else planned_operand(a, self._validate, f"{name}: a")
        new_b = old_b if b is None else self._right_operand(name, b)
        new_c = self._c if c is None else c
        storage = new_a._current(name, validate=a is new_a)  # a Tensor given again has changed
        if isinstance(b, BaseTensor):
            b._current(name)
        self._check(name, storage, new_b, new_c)
        if a is not None or b is not None:
            self._sparse_plan = None
        if a is not None or any(
            getattr(new_b, key, None) != getattr(old_b, key, None) for key in ("shape", "dtype")
        ):
            self._plan = self._planned = None
        self._a, self._b, self._c = new_a, new_b, new_c

    def __enter__(self) -> Matmul:
        return self

    def __exit__(self, *exception: object) -> None:
        """Lets go of the plan's memory and of the operands."""
        self._a = self._b = self._c = self._mask = None
        self._plan = self._planned = self._sparse_plan = None

    def __reduce__(self) -> NoReturn:
        raise TypeError("Matmul: a plan cannot be pickled or copied; store its operands instead")
