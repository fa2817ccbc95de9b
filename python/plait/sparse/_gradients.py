"""The calls that go through PyTorch's custom operators. It is imported only when one needs to."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from plait import _core
from plait._arguments import checked, integer
from plait._autograd import expect_reverse_mode
from plait.sparse._format import Dimension, LevelFormat, TensorFormat
from plait.sparse._settings import Settings
from plait.sparse._storage import Storage
from plait.sparse._torch_operators import Pattern, along_rows, product, sampled


def _text_of(tensor_format: TensorFormat) -> str:
    """Returns the printed format, with names for the dimensions that are sure to parse."""
    if torch.compiler.is_compiling():  # which cannot see into the compiled module
        return tensor_format._text
    names, levels = tensor_format._native.parts()
    plain = [f"d{number}" for number in range(len(names))]
    return _core.Format.make(dimensions=plain, levels=levels, name="").text()


def _pattern_of(operation: str, a: Storage) -> Pattern:
    places = [place for place, array in enumerate(a.arrays) if array is not None]
    if any(tuple(a.arrays[place].shape) != a.shapes[place] for place in places):
        raise ValueError(f"{operation}: an array of a was resized after the tensor was made")
    arrays = [a.arrays[place].detach() for place in places]
    return Pattern(arrays, places, _text_of(a.tensor_format), list(a.shape))


def _as_one_row(a: Storage) -> Storage:
    """Returns a vector as a matrix of one row, which has the same arrays."""
    (column,) = a.tensor_format.dimensions
    row = Dimension(f"{column.name}0")
    tensor_format = TensorFormat([row, column], {row: LevelFormat.DENSE, **a.tensor_format.levels})
    arrays, shapes = [None, None, *a.arrays], [(0,), (0,), *a.shapes]
    return a._replace(
        tensor_format=tensor_format, arrays=arrays, shapes=shapes, shape=(1, *a.shape)
    )


def matmul(a: Storage, b: Any, c: Any, settings: Settings) -> Tensor:
    """Does `matmul` for a dense `b`."""
    val = a.arrays[-1]
    dense = {"b": b} if c is None else {"b": b, "c": c}
    expect_reverse_mode("matmul", a=val, **dense)
    if not torch.compiler.is_compiling():
        with torch.no_grad():
            _core.check_matmul("matmul", a, b, c, settings)
    elif c is None and settings.beta != 0:
        raise ValueError("matmul: a beta other than 0 needs c")
    needs_gradient = any(array.requires_grad for array in (val, *dense.values()))
    if settings.semiring != "plus_times" and needs_gradient and torch.is_grad_enabled():
        raise ValueError(
            f"matmul: only plus_times has a gradient, but an operand of {settings.semiring} "
            "requires one; detach() it first"
        )
    if settings.semiring != "plus_times" and c is not None:
        return _core.matmul(a, b, c, settings)

    is_row, is_column = len(a.shape) == 1, b.ndim == 1
    right = b.clone() if b is c else b  # which autograd keeps
    result = product(
        *_pattern_of("matmul", _as_one_row(a) if is_row else a),
        val,
        right[:, None] if is_column else right,
        settings.alpha.real,
        settings.alpha.imag,
        settings.transpose_a and not is_row,
        settings.conjugate_a,
        settings.semiring,
    )
    result = result.squeeze(-2) if is_row else result
    result = result.squeeze(-1) if is_column else result
    if c is None:
        return result
    if (c.shape, c.dtype) != (result.shape, result.dtype):
        raise ValueError("matmul: c must have the shape and the type of a @ b")
    beta = settings.beta if settings.beta.imag else settings.beta.real
    if beta != 0:
        result = result + c * (beta if c.is_floating_point() or c.is_complex() else int(beta.real))
    return c.copy_(result)


def sddmm(a: Storage, x: Any, y: Any) -> Tensor:
    """Does `sddmm`."""
    expect_reverse_mode("sddmm", a=a.arrays[-1], x=x, y=y)
    return sampled(*_pattern_of("sddmm", a), x, y)


def softmax(a: Storage, axis: Any) -> Tensor:
    """Returns the values of `softmax`."""
    val = a.arrays[-1]
    expect_reverse_mode("softmax", a=val)
    return along_rows(
        *_pattern_of("softmax", a), val, checked("softmax: axis", integer, axis), True
    )
