"""What pictures share: an output that matplotlib draws, colours for groups, and a blur."""

import colorsys
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from plait._extras import require
from plait._outputs import Output

MOST_IN_LEGEND = 40


class Picture(Output):
    """An output that is drawn on a matplotlib figure.

    Args:
        path: The file's name, whose ending chooses the format. With none it is PNG.

    Attributes:
        figure: The figure to draw on.
    """

    def __init__(self, path: Path) -> None:
        try:
            super().__init__(path, ".png", ".jpg", ".jpeg", ".pdf", ".svg")
        except ValueError:
            kinds = ".png, .jpg, .pdf or .svg"
            raise ValueError(f"cannot write {path}: a picture must be {kinds}") from None
        figures = require("matplotlib.figure", "plot")
        self.figure = figures.Figure((9, 7), dpi=150, layout="constrained")

    def save(self, file: BinaryIO) -> None:
        """Writes the figure.

        Args:
            file: The one that was opened for this picture.
        """
        self.figure.savefig(file, format=self.ending[1:], bbox_inches="tight")


def palette(count: int) -> NDArray[Any]:
    """At least `count` RGB colours: matplotlib's usual ten, their light forms, and then more."""
    pairs = require("matplotlib", "plot").colormaps["tab20"].colors
    more = [colorsys.hsv_to_rgb(n * 0.382 % 1, 0.9, 0.5 + n % 3 / 5) for n in range(count - 20)]
    return np.array([*pairs[::2], *pairs[1::2], *more])


def blurred(image: NDArray[Any], width: float) -> NDArray[Any]:
    """Returns the square `image` under a Gaussian with a deviation of `width` pixels."""
    steps = np.arange(len(image))
    kernel = np.exp(-0.5 * np.minimum(abs(steps[:, None] - steps) / width, 12) ** 2)
    kernel /= kernel[len(image) // 2].sum()
    return np.asarray(kernel @ image @ kernel)
