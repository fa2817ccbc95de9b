"""Sparse convolution over a kernel map, and its gradients.

Features are [rows, channels] and weights [K, C_in / groups, C_out], all of one type: float16,
bfloat16, float32 or float64. They belong to the library and device of the plan's map. `tf32=True`
lets a GPU round float32 operands to 10 bits of mantissa. Results repeat bit for bit.
"""

from typing import Any, NoReturn, TypeVar

from plait import _core

Array = TypeVar("Array")


class ConvPlan:
    """A kernel map, checked and arranged for convolution with any channels and types.

    Args:
        kernel_map: [K, targets], int32 or int64: a source row, or -1 for none. The plan keeps no
            reference to it.
        num_sources: The number of rows that the features will have.
        validate: Whether to check the entries. With False nothing waits for a GPU, and an entry out
            of range counts as -1.
    """

    def __init__(self, kernel_map: Any, num_sources: int, *, validate: bool = True) -> None:
        self._plan = _core.make_conv_plan(
            kernel_map, num_sources=num_sources, validate=bool(validate)
        )

    @property
    def kernel_volume(self) -> int:
        """The number of offsets, K."""
        return self._plan.kernel_volume

    @property
    def num_sources(self) -> int:
        """The number of input rows."""
        return self._plan.num_sources

    @property
    def num_targets(self) -> int:
        """The number of output rows."""
        return self._plan.num_targets

    def prepare_gradients(self) -> None:
        """Inverts the map, once, and waits for the GPU. The first gradient does so by itself."""
        self._plan.prepare_gradients()

    def __repr__(self) -> str:
        return (
            f"ConvPlan(kernel_volume={self.kernel_volume}, num_sources={self.num_sources}, "
            f"num_targets={self.num_targets})"
        )

    def __copy__(self) -> "ConvPlan":
        return self  # a plan never changes

    def __deepcopy__(self, memo: dict[int, Any]) -> "ConvPlan":
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("ConvPlan: a plan cannot be pickled; store its kernel map instead")


def _native(operation: str, plan: object) -> _core.ConvPlan:
    if not isinstance(plan, ConvPlan):
        raise TypeError(f"{operation}: plan must be a ConvPlan, got {type(plan).__name__}")
    return plan._plan


def sparse_conv(
    features: Array,
    weights: Array,
    plan: ConvPlan,
    *,
    bias: Array | None = None,
    groups: int = 1,
    tf32: bool = False,
) -> Array:
    """Convolves features over a kernel map.

    Args:
        features: [sources, C_in].
        weights: [K, C_in / groups, C_out], of the same type.
        plan: The `ConvPlan` of the kernel map.
        bias: [C_out], or None.
        groups: The number of equal runs of channels that are convolved apart.
        tf32: Whether a GPU may round float32 operands to 10 bits of mantissa.

    Returns:
        [targets, C_out]. Row j is `bias` plus the sum over k of `features[kernel_map[k, j]] @
        weights[k]`.

    Examples:
        >>> import numpy as np, plait
        >>> cells, offsets = np.array([[0], [1], [2]]), plait.kernel_offsets(1, 3)
        >>> plan = plait.ConvPlan(plait.query_sorted_index_with_offsets(cells, cells, offsets), 3)
        >>> plait.sparse_conv(np.array([[1.0], [2], [3]]), np.ones((3, 1, 1)), plan).tolist()
        [[3.0], [6.0], [5.0]]
    """
    native = _native("sparse_conv", plan)
    return _core.sparse_conv(features, weights, native, bias=bias, groups=groups, tf32=bool(tf32))


def sparse_conv_input_grad(
    output_grad: Array, weights: Array, plan: ConvPlan, *, groups: int = 1, tf32: bool = False
) -> Array:
    """Differentiates `sparse_conv` by its features.

    Args:
        output_grad: The gradient of the output, [targets, C_out].
        weights: [K, C_in / groups, C_out], of the same type.
        plan: The `ConvPlan` of the kernel map.
        groups: The number of equal runs of channels that are convolved apart.
        tf32: Whether a GPU may round float32 operands to 10 bits of mantissa.

    Returns:
        The gradient of the features, [sources, C_in].
    """
    native = _native("sparse_conv_input_grad", plan)
    return _core.sparse_conv_input_grad(
        output_grad, weights, native, groups=groups, tf32=bool(tf32)
    )


def sparse_conv_weight_grad(
    features: Array, output_grad: Array, plan: ConvPlan, *, groups: int = 1, tf32: bool = False
) -> Array:
    """Differentiates `sparse_conv` by its weights.

    Args:
        features: [sources, C_in].
        output_grad: The gradient of the output, [targets, C_out].
        plan: The `ConvPlan` of the kernel map.
        groups: The number of equal runs of channels that are convolved apart.
        tf32: Accepted as in `sparse_conv`. This gradient keeps its full precision.

    Returns:
        The gradient of the weights, [K, C_in / groups, C_out].
    """
    native = _native("sparse_conv_weight_grad", plan)
    return _core.sparse_conv_weight_grad(
        features, output_grad, native, groups=groups, tf32=bool(tf32)
    )
