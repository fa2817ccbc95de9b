"""An output that matplotlib draws."""

from pathlib import Path
from typing import BinaryIO

from plait._extras import require
from plait._outputs import Output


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
