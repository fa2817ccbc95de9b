"""The stand-in for a tensor while `compile` records a model."""

from typing import Any

import torch


class Symbol(torch.Tensor):
    """A tensor without values, which stands for the features or coordinates of any cloud.

    PyTorch's operations on it reach its recorder by themselves. Each of Plait's own operations that
    can be compiled looks for one, and calls the recorder's method of the same name.
    """

    recorder: Any
    sample: torch.Tensor
    """A small real tensor, on which PyTorch works out the shape and type of each result."""
    value: Any
    """What the symbol now stands for. An operation in place changes it."""
    views: list["Symbol"]
    """The symbols that would share its memory, itself included."""

    @staticmethod
    def __new__(cls, recorder: Any, sample: torch.Tensor, value: Any) -> "Symbol":
        symbol: Symbol = torch.Tensor._make_wrapper_subclass(
            cls, sample.shape, dtype=sample.dtype, device=sample.device
        )
        symbol.recorder, symbol.sample, symbol.value = recorder, sample, value
        symbol.views = [symbol]
        return symbol

    def __init__(self, recorder: Any, sample: torch.Tensor, value: Any) -> None:
        pass

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> Any:
        raise ValueError("this tensor stood in for others while a model was compiled, and is empty")

    __torch_dispatch__ = __torch_function__

    def __repr__(self, **_: Any) -> str:
        return "tensor(<being compiled>)"

    # PyTorch would read a count of rows among these methods' arguments before the recorder saw it.
    def view(self, *shape: Any) -> Any:
        return torch.Tensor.view(self, *self.recorder.sample_sizes(self, shape))

    def reshape(self, *shape: Any) -> Any:
        return torch.Tensor.reshape(self, *self.recorder.sample_sizes(self, shape))
