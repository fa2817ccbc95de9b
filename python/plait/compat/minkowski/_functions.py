"""MinkowskiEngine's functions of whole tensors."""

from collections.abc import Callable
from typing import Any

import torch

from plait.compat.minkowski._features import Features, expect_tensor_or_field
from plait.compat.minkowski._tensors import SparseTensor


def cat(*sparse_tensors: Any) -> Any:
    """Joins the channels of tensors.

    Args:
        *sparse_tensors: Sparse tensors or fields with one manager and one key, or a list of them.

    Returns:
        The same kind of tensor, on the same rows.
    """
    is_list = len(sparse_tensors) == 1 and isinstance(sparse_tensors[0], list | tuple)
    parts = sparse_tensors[0] if is_list else sparse_tensors
    if not parts:
        raise ValueError("cat: tensors must not be empty")
    expect_tensor_or_field("cat", parts[0])
    for other in parts[1:]:
        parts[0]._expect_same_rows("cat", other)
    return parts[0]._like(torch.cat([x._F for x in parts], dim=1))


def to_sparse(x: torch.Tensor, format: str | None = None, *, device: Any = None) -> SparseTensor:
    """Makes a sparse tensor of the cells of a dense one in which some channel is not 0.

    Args:
        x: The dense tensor, by default [B, C, ...].
        format: A letter for each axis: "B" first, one "C", and "X" for the spatial axes.
        device: If given, the device to move the result to.

    Returns:
        A tensor of stride 1.
    """
    letters = "BC" + "X" * (x.ndim - 2) if format is None else format
    if x.ndim < 3 or letters[:1] != "B" or sorted(letters) != ["B", "C", *"X" * (x.ndim - 2)]:
        raise ValueError(
            f'to_sparse: format must be "B", then one "C" among an "X" for each spatial axis, '
            f"got {letters!r} for shape {tuple(x.shape)}"
        )
    channels_last = x.movedim(letters.index("C"), -1)
    occupied = channels_last.ne(0).any(dim=-1)
    return SparseTensor(channels_last[occupied], occupied.nonzero(), device=device)


def on_features(name: str) -> Callable[..., Any]:
    """The function `name` of MinkowskiFunctional, which applies PyTorch's to the features."""

    def function(input: Features, *args: Any, **kwargs: Any) -> Features:
        """Applies the function of this name in `torch.nn.functional` to the features.

        Args:
            input: A `SparseTensor` or a `TensorField`.
            *args: Those of PyTorch's function, after its input.
            **kwargs: Those of PyTorch's function.

        Returns:
            The same kind of tensor, on the same rows.
        """
        expect_tensor_or_field(name, input)
        return input._like(getattr(torch.nn.functional, name)(input._F, *args, **kwargs))

    function.__name__ = function.__qualname__ = name
    function.__module__ = "plait.compat.minkowski.MinkowskiFunctional"
    return function
