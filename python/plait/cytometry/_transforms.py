"""The functions that compress a channel's values before distances are taken."""

import math
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from plait import _core

Array = TypeVar("Array")

_USUAL_LOGICLE = (262144.0, 0.5, 4.5, 0.0)


def logicle(
    values: Array,
    top: float = 262144,
    width: float = 0.5,
    decades: float = 4.5,
    extra_decades: float = 0,
) -> Array:
    """Applies the logicle transform, which is linear near 0 and logarithmic far from it.

    The work is done on the host, so values on a GPU are copied there, which waits.

    Args:
        values: float32 or float64, of any shape. NaN and infinities stay as they are.
        top: T, the value that becomes 1. It is positive.
        width: W, the decades that the nearly linear part takes on each side of 0, from 0 to M / 2.
        decades: M, the decades that the scale spans. It is positive, and at most 100.
        extra_decades: A, the decades that are added on the negative side, from -W to M - 2 W.

    Returns:
        The places on the scale, of the values' type and shape. 0 becomes (A + W) / (M + A).

    Examples:
        >>> import numpy as np
        >>> logicle(np.array([-100.0, 0, 1000])).round(6).tolist()
        [0.009041, 0.111111, 0.454338]
    """
    return _core.logicle(values, top=top, width=width, decades=decades, extra_decades=extra_decades)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


class Transform(NamedTuple):
    """A channel's transform. Call it on a NumPy array to apply it.

    Its text is the function's name and then its parameters: "none", "arcsinh 150" or
    "logicle 262144 0.5 4.5 0". Wherever a transform is asked for, its text will do.

    Attributes:
        function: "none", "arcsinh" for arcsinh(value / cofactor), or "logicle".
        parameters: None, the cofactor, or logicle's T, W, M and A.
    """

    function: str = "none"
    parameters: tuple[float, ...] = ()

    def __str__(self) -> str:
        return " ".join([self.function, *(str(n).removesuffix(".0") for n in self.parameters)])

    @classmethod
    def parse(cls, text: "str | Transform") -> "Transform":
        """Reads and checks a transform.

        Args:
            text: Such as "arcsinh 5". Logicle's last parameters, or all, may be left out.

        Returns:
            The transform.
        """
        function, *words = str(text).lower().split() or [""]
        numbers, given = tuple(map(_number, words)), " ".join(words)[:80]
        if function == "arcsinh":
            if len(numbers) != 1 or not 0 < numbers[0] < math.inf:
                raise ValueError(f"a cofactor must be a positive number, got {given!r}")
        elif function == "logicle":
            if len(numbers) > 4 or any(map(math.isnan, numbers)):
                raise ValueError(f"logicle takes up to four numbers, T, W, M and A, got {given!r}")
            numbers += _USUAL_LOGICLE[len(numbers) :]
            logicle(np.empty(0), *numbers)
        elif function != "none" or words:
            raise ValueError(
                f"this Plait does not know the transform {str(text)[:40]!r}; it has none, "
                "arcsinh with a cofactor, and logicle"
            )
        return cls(function, numbers)

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        """Returns the transformed `values`, in their own floating-point type."""
        if self.function == "logicle":
            return logicle(values, *self.parameters)
        if self.function == "arcsinh":
            with np.errstate(all="ignore"):
                return np.asarray(np.arcsinh(values / self.parameters[0]))
        Transform.parse(self)  # refuses a function that it does not know
        return values
