"""Draws the snake, Morton and Hilbert curves over a 16 x 16 grid.

python examples/curves.py curves.png
"""

import sys

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import plait

DEPTH = 4
SIDE = 2**DEPTH


def draw() -> Figure:
    keys = np.arange(SIDE * SIDE)
    curves = {
        "Snake": plait.SpaceFillingCurve((SIDE, SIDE)).indices(),
        "Morton": plait.curve_coordinates(keys, 2, DEPTH, "morton"),
        "Hilbert": plait.curve_coordinates(keys, 2, DEPTH, "hilbert"),
    }
    figure = Figure(figsize=(12, 4.3), layout="constrained")
    for axes, (name, cells) in zip(figure.subplots(1, 3), curves.items(), strict=True):
        steps = list(np.stack([cells[:-1], cells[1:]], axis=1))
        axes.add_collection(LineCollection(steps, array=keys[:-1], lw=2, capstyle="round"))
        axes.set(title=name, aspect="equal", xlim=(-1, SIDE), ylim=(-1, SIDE))
        axes.set_axis_off()
    return figure


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    draw().savefig(sys.argv[1])
