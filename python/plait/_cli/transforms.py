"""The functions that compress a channel's values before distances are taken."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Transform(NamedTuple):
    """The function arcsinh(value / cofactor), or none.

    Its text, as a model stores it, is the function's name and then its parameters.

    Attributes:
        cofactor: The value at which the function turns from linear to logarithmic, or 0 for none.
    """

    cofactor: float = 0

    def __str__(self) -> str:
        return f"arcsinh {self.cofactor}".removesuffix(".0") if self.cofactor else "none"

    @classmethod
    def parse(cls, text: str) -> "Transform":
        """Returns the transform whose `text` is "none", or "arcsinh" and a cofactor."""
        if text == "none":
            return cls()
        name, _, cofactor = text.partition(" ")
        if name != "arcsinh":
            raise ValueError(f"this Plait does not know the transform {name[:40]!r}")
        with suppress(ValueError):
            if 0 < float(cofactor) < math.inf:
                return cls(float(cofactor))
        raise ValueError(f"a cofactor must be a positive number, got {cofactor[:40]!r}")

    def formula(self, name: str) -> str:
        """Returns what the transform makes of the channel `name`, for a plot's legend."""
        return f"arcsinh({name} / {self.cofactor:g})" if self.cofactor else name

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        """Returns the transformed `values`, in their own floating-point type."""
        with np.errstate(all="ignore"):
            return np.arcsinh(values / self.cofactor) if self.cofactor else values
