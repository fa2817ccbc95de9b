"""Sparse products and softmax as PyTorch custom operators, with their shapes and derivatives.

sum(G * (A @ B)) is linear in G, in B and in the values of A. Its derivatives by them are a product,
a transposed product and a sampled product. So the backward passes are made of the same operators,
and have derivatives to any order.

An operator takes only tensors and plain values, so a sparse tensor crosses as a `Pattern`.
"""

from functools import lru_cache
from typing import Any, NamedTuple, Sequence  # noqa: UP035 (PyTorch 2.4 knows no other)

import torch
from torch import Tensor

from plait import _core
from plait._exchange import dtype_name
from plait.sparse._format import TensorFormat
from plait.sparse._settings import Settings
from plait.sparse._storage import Storage


class Pattern(NamedTuple):
    """A sparse tensor as the first four arguments of an operator.

    Attributes:
        arrays: Those that the format has. The last is `val`, whose zeros tell DELTA's fillers.
        places: Where they stand in `Storage.arrays`.
        text: The format, as `TensorFormat.parse` reads it.
        shape: The extent of each dimension.
    """

    arrays: Sequence[Tensor]
    places: Sequence[int]
    text: str
    shape: Sequence[int]

    def storage(self, val: Tensor | None = None) -> Storage:
        """Returns the tensor for a native call, with `val` for its values if that is given."""
        val = (self.arrays[-1] if val is None else val).detach().contiguous()
        given = dict(zip(self.places, [*self.arrays[:-1], val], strict=True))
        arrays = [given.get(place) for place in range(self.places[-1] + 1)]
        shapes = [(0,) if array is None else tuple(array.shape) for array in arrays[:-1]]
        shapes.append(tuple(self.arrays[-1].shape))
        index_type = dtype_name(self.arrays[0].dtype) if self.arrays[1:] else "int32"
        fields = tuple(self.shape), index_type, dtype_name(val.dtype), val.get_device()
        return Storage(_parsed(self.text), arrays, shapes, *fields)


_parsed = lru_cache(TensorFormat.parse)


def promoted(a: torch.dtype, b: torch.dtype) -> torch.dtype:
    """Returns the type of a product by NumPy's rules, where an integer may widen a float."""
    if b == torch.bool or a == b:
        return a
    exact = [kind for kind in (a, b) if not (kind.is_floating_point or kind.is_complex)]
    if len(exact) == 2:
        if b == torch.uint64:
            return torch.float64
        return a if b.itemsize < 4 or b == torch.int32 else torch.int64
    if not exact:
        return torch.promote_types(a, b)
    inexact = b if exact[0] == a else a
    holder = {1: inexact, 2: torch.float32}.get(exact[0].itemsize, torch.float64)
    return torch.promote_types(inexact, holder)


def _like(grad: Tensor, dtype: torch.dtype) -> Tensor:
    """Returns a gradient in its input's type. That of a real input is its real part."""
    return (grad.real if grad.is_complex() and not dtype.is_complex else grad).to(dtype)


def _save(ctx: Any, pattern: Sequence[Any], *tensors: Tensor) -> None:
    arrays, *ctx.pattern = pattern
    ctx.count = len(tensors)
    ctx.save_for_backward(*tensors, *arrays)


def _saved(ctx: Any) -> tuple[Pattern, Sequence[Tensor]]:
    tensors = ctx.saved_tensors
    return Pattern(list(tensors[ctx.count :]), *ctx.pattern), tensors[: ctx.count]


def _no_gradients(pattern: Pattern) -> tuple[Any, ...]:
    return [None] * len(pattern.arrays), None, None, None


def _product(
    arrays: Sequence[Tensor],
    places: Sequence[int],
    text: str,
    shape: Sequence[int],
    val: Tensor,
    b: Tensor,
    real: float,
    imaginary: float,
    transpose: bool,
    conjugate: bool,
    semiring: str,
) -> Tensor:
    """Computes (real + imaginary * 1j) * a @ b. Both have at least two axes."""
    settings = Settings(complex(real, imaginary), 0, transpose, conjugate, semiring)
    return _core.matmul(
        Pattern(arrays, places, text, shape).storage(val), b.detach(), None, settings
    )


def _empty_product(*inputs: Any) -> Tensor:
    shape, val, b, _, _, transpose = inputs[3:9]
    batch = torch.broadcast_shapes(shape[:-2], b.shape[:-2])
    rows = shape[-1 if transpose else -2]
    return b.new_empty((*batch, rows, b.shape[-1]), dtype=promoted(val.dtype, b.dtype))


def _save_product(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    val, b, *ctx.settings = inputs[4:]
    ctx.b_shape, ctx.b_dtype, ctx.b_needs_gradient = b.shape, b.dtype, b.requires_grad
    _save(ctx, inputs[:4], val, b if val.requires_grad else None)


def _with_broadcast_in_rows(dense: Tensor, batch: Sequence[int], shape: Sequence[int]) -> Tensor:
    """Moves the batch axes over which a tensor of `shape` was broadcast into the rows of `dense`.

    A dot product of two such rows then sums over those axes too.
    """
    own = [1] * (len(batch) + 2 - len(shape)) + list(shape[:-2])
    summed = [axis for axis, extent in enumerate(batch) if own[axis] == 1 and extent != 1]
    dense = dense.reshape(*[1] * (len(batch) + 2 - dense.ndim), *dense.shape)
    kept = [1 if axis in summed else extent for axis, extent in enumerate(dense.shape[:-1])]
    moved = dense.movedim(summed, list(range(-len(summed), 0))).flatten(-len(summed) - 1)
    return moved.reshape(*kept[len(batch) + 2 - len(shape) :], moved.shape[-1])


def _differentiate_product(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    pattern, (val, b) = _saved(ctx)
    real, imaginary, transpose, conjugate, semiring = ctx.settings
    of_val = of_b = None
    if b is not None:
        batch = grad.shape[:-2]
        x, y = (
            _with_broadcast_in_rows(dense, batch, pattern.shape)
            for dense in (grad, b.to(grad.dtype).conj())
        )
        of_val = sampled(*pattern, *((y, x) if transpose else (x, y)))
        if (real, imaginary) != (1, 0):
            of_val = of_val * (complex(real, -imaginary) if imaginary else real)
        of_val = _like(of_val.conj_physical() if conjugate else of_val, val.dtype)
    if ctx.b_needs_gradient:
        of_b = product(
            *pattern, val, grad, real, -imaginary, not transpose, not conjugate, semiring
        )
        of_b = _like(of_b.sum_to_size(ctx.b_shape), ctx.b_dtype)
    return *_no_gradients(pattern), of_val, of_b, None, None, None, None, None


def _sampled(
    arrays: Sequence[Tensor],
    places: Sequence[int],
    text: str,
    shape: Sequence[int],
    x: Tensor,
    y: Tensor,
) -> Tensor:
    """Computes the sampled product."""
    return _core.sddmm(Pattern(arrays, places, text, shape).storage(), x.detach(), y.detach())


def _empty_sampled(*inputs: Any) -> Tensor:
    arrays, *_, x, y = inputs
    return x.new_empty(arrays[-1].shape, dtype=promoted(x.dtype, y.dtype))


def _save_sampled(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.needs_gradient = [dense.requires_grad for dense in inputs[4:]]
    _save(ctx, inputs[:4], *inputs[4:])


def _differentiate_sampled(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    pattern, (x, y) = _saved(ctx)
    if "LevelFormat.DELTA" in pattern.text:  # a product would take the fillers for entries
        ones = [grad.new_ones(extent, 1) for extent in pattern.shape[-2:]]
        grad = grad.where(sampled(*pattern, *ones) != 0, 0)

    def through(own: Tensor, other: Tensor, transpose: bool) -> Tensor:
        sums = product(*pattern, grad, other.conj(), 1.0, 0.0, transpose, False, "plus_times")
        return _like(sums.sum_to_size(own.shape), own.dtype)

    of_x = through(x, y, False) if ctx.needs_gradient[0] else None
    of_y = through(y, x, True) if ctx.needs_gradient[1] else None
    return *_no_gradients(pattern), of_x, of_y


def _along_rows(
    arrays: Sequence[Tensor],
    places: Sequence[int],
    text: str,
    shape: Sequence[int],
    val: Tensor,
    axis: int,
    is_softmax: bool,
) -> Tensor:
    """Computes the values of the softmax, or else gives each slot the sum of its row."""
    function = _core.sparse_softmax if is_softmax else _core.sparse_row_totals
    return function(Pattern(arrays, places, text, shape).storage(val), axis)


def _empty_along_rows(*inputs: Any) -> Tensor:
    val = inputs[4]
    return val.new_empty(val.shape, dtype=val.dtype if val.is_floating_point() else torch.float64)


def _save_along_rows(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.axis, is_softmax = inputs[5:]
    _save(ctx, inputs[:4], *([output] if is_softmax else []))


def _differentiate_along_rows(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    pattern, saved = _saved(ctx)
    if saved:
        (shares,) = saved
        weighted = (shares * grad).where(shares != 0, 0)  # padding may meet an infinite gradient
        result = weighted - shares * along_rows(*pattern, weighted, ctx.axis, False)
    else:  # the sums are their own adjoint
        result = along_rows(*pattern, grad, ctx.axis, False)
    return *_no_gradients(pattern), result, None, None


product = torch.library.custom_op("plait::sparse_matmul", _product, mutates_args=())
product.register_fake(_empty_product)
product.register_autograd(_differentiate_product, setup_context=_save_product)
sampled = torch.library.custom_op("plait::sddmm", _sampled, mutates_args=())
sampled.register_fake(_empty_sampled)
sampled.register_autograd(_differentiate_sampled, setup_context=_save_sampled)
along_rows = torch.library.custom_op("plait::sparse_along_rows", _along_rows, mutates_args=())
along_rows.register_fake(_empty_along_rows)
along_rows.register_autograd(_differentiate_along_rows, setup_context=_save_along_rows)
