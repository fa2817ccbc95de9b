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

    `kernel_map` is [K, targets], int32 or int64: a source row, or -1 for none. The plan keeps no
    reference to it. With `validate=False` nothing waits, and an entry out of range counts as -1.
    """

    def __init__(self, kernel_map: Any, num_sources: int, *, validate: bool = True) -> None:
        self._plan = _core.make_conv_plan(kernel_map, num_sources, bool(validate))

    @property
    def kernel_volume(self) -> int:
        return int(self._plan.kernel_volume)

    @property
    def num_sources(self) -> int:
        return int(self._plan.num_sources)

    @property
    def num_targets(self) -> int:
        return int(self._plan.num_targets)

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


def _native(operation: str, plan: object) -> Any:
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
    """[targets, C_out]: row j is bias + the sum over k of features[map[k, j]] @ weights[k]."""
    native = _native("sparse_conv", plan)
    result: Array = _core.sparse_conv(features, weights, native, bias, groups, bool(tf32))
    return result


def sparse_conv_input_grad(
    output_grad: Array, weights: Array, plan: ConvPlan, *, groups: int = 1, tf32: bool = False
) -> Array:
    """The gradient of the features, [sources, C_in], from that of the output, [targets, C_out]."""
    native = _native("sparse_conv_input_grad", plan)
    result: Array = _core.sparse_conv_input_grad(output_grad, weights, native, groups, bool(tf32))
    return result


def sparse_conv_weight_grad(
    features: Array, output_grad: Array, plan: ConvPlan, *, groups: int = 1, tf32: bool = False
) -> Array:
    """The gradient of the weights, [K, C_in / groups, C_out]."""
    native = _native("sparse_conv_weight_grad", plan)
    result: Array = _core.sparse_conv_weight_grad(features, output_grad, native, groups, bool(tf32))
    return result
