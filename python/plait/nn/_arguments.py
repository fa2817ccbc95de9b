"""Checks that tensors and layers share."""

import math
from typing import Any

import torch

from plait._arguments import checked, integers
from plait._tracing import expect_eager, is_eager

Axes = tuple[int, ...]
MAX_TAPS = 2**20  # a ConvPlan's limit


def per_axis(owner: str, name: str, value: Any, ndim: int, least: int = 1) -> Axes:
    """Returns an integer for each axis, from one for all axes or one for each."""
    values = checked(f"{owner}: {name}", integers, value)
    if len(values) not in (1, ndim):
        raise ValueError(
            f"{owner}: {name} must be one number or one for each of the {ndim} axes, got {value}"
        )
    if min(values) < least:
        raise ValueError(f"{owner}: {name} must be at least {least}, got {value}")
    return tuple(values * (ndim // len(values)))


def positive(owner: str, name: str, value: Any) -> int:
    return per_axis(owner, name, value, 1)[0]


def kernel_extent(owner: str, value: Any, ndim: int) -> Axes:
    size = per_axis(owner, "kernel_size", value, ndim)
    if math.prod(size) > MAX_TAPS:
        raise ValueError(f"{owner}: kernel_size must have at most {MAX_TAPS} taps, got {size}")
    return size


def axis_count(owner: str, ndim: Any) -> int:
    count = positive(owner, "ndim", ndim)
    if count > 8:
        raise ValueError(f"{owner}: ndim must be from 1 to 8, got {ndim}")
    return count


def grid(owner: str, ndim: int, stride: Any, shape: Any) -> tuple[Axes, Axes | None]:
    """A tensor's stride and spatial shape."""
    if not 1 <= ndim <= 8:
        raise ValueError(f"{owner}: coordinates must have 1 to 8 axes, got {ndim}")
    extent = None if shape is None else per_axis(owner, "spatial_shape", shape, ndim)
    return per_axis(owner, "stride", stride, ndim), extent


def check_channels(owner: str, in_channels: int, out_channels: int, groups: int) -> None:
    positive(owner, "in_channels", in_channels)
    positive(owner, "out_channels", out_channels)
    if in_channels % positive(owner, "groups", groups) or out_channels % groups:
        raise ValueError(
            f"{owner}: groups must divide in_channels and out_channels, "
            f"got {groups} for {in_channels} and {out_channels}"
        )


def expect_matrix(owner: str, name: str, value: Any, form: str) -> None:
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"{owner}: {name} must be a torch.Tensor, got {type(value).__name__}")
    if value.ndim != 2:
        raise ValueError(f"{owner}: {name} must be {form}, got shape {tuple(value.shape)}")


def expect_integers(owner: str, name: str, rows: torch.Tensor) -> None:
    if rows.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{owner}: {name} must be int32 or int64, got {rows.dtype}")


def expect_features(owner: str, features: Any, rows: torch.Tensor) -> None:
    expect_matrix(owner, "features", features, "[N, C]")
    if features.shape[0] != rows.shape[0]:
        raise ValueError(
            f"{owner}: features must have a row for each of the {rows.shape[0]} coordinates, "
            f"got {features.shape[0]}"
        )
    if features.device != rows.device:
        raise ValueError(
            f"{owner}: features are on {features.device}, but coordinates on {rows.device}"
        )


def expect_axes(owner: str, ndim: int, got: int) -> None:
    if got != ndim:
        raise ValueError(f"{owner}: the input must have {ndim} axes, got {got}")


def expect_channels(owner: str, channels: int, features: torch.Tensor) -> None:
    if features.shape[1] != channels:
        raise ValueError(
            f"{owner}: the input must have {channels} channels, got {features.shape[1]}"
        )


def expect_floating(owner: str, name: str, dtype: torch.dtype) -> None:
    if dtype not in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        raise TypeError(
            f"{owner}: {name} must be float16, bfloat16, float32 or float64, got {dtype}"
        )


def expect_untraced(subject: str) -> None:
    """Refuses every tracer and transform of PyTorch. The message begins with `subject`."""
    if is_eager(torch):
        return
    checked(subject, expect_eager, torch)
    if torch._C._are_functorch_transforms_active():
        raise TypeError(f"{subject} cannot be used under vmap; make the clouds one batch instead")


def times(a: Axes, b: Axes) -> Axes:
    return tuple(x * y for x, y in zip(a, b, strict=True))
