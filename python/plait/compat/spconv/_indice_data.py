"""What pairs a strided layer with its inverse."""

from collections.abc import Sequence
from typing import NoReturn

import torch

from plait._pickled import State, fields_of, state_of
from plait.nn._arguments import Axes
from plait.nn._coordinate_set import CoordinateSet
from plait.nn._stored import loaded_set, stored_set

_NAME = "SparseConvTensor"


class IndiceData:
    """What a layer leaves under its indice_key, for the inverse layer. Its contents are private."""

    def __init__(
        self, inputs: CoordinateSet, outputs: CoordinateSet, window: Sequence[Axes], up: bool
    ) -> None:
        """Records one strided layer's step. Only the layers call this.

        Args:
            inputs: The coordinates of the layer's input.
            outputs: The coordinates of its output.
            window: Its kernel size, stride, padding and dilation.
            up: Whether it is transposed.
        """
        self._inputs, self._outputs, self._window, self._up = inputs, outputs, tuple(window), up

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"IndiceData: {name} is not supported; use the indices and spatial_shape of the "
            "layer's input and output, or an inverse layer"
        )

    def __getstate__(self) -> State:
        ends = {"inputs": stored_set(self._inputs), "outputs": stored_set(self._outputs)}
        return state_of(**ends, window=self._window, up=self._up)

    def __setstate__(self, state: State) -> None:
        state = fields_of(_NAME, state)
        self._inputs = loaded_set(_NAME, state["inputs"])
        self._outputs = loaded_set(_NAME, state["outputs"])
        self._window, self._up = state["window"], state["up"]


torch.serialization.add_safe_globals([IndiceData])
