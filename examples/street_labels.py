"""Labels the generated street with the saved network beside this file. It needs no PyTorch.

python examples/street_labels.py labels.png
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray
from street_scene import CLASSES, scan

import plait

COLOURS = np.array(["#9aa3ad", "#e8952e", "#1f6fd6", "#d6203c"])
EYE = np.array([-34.0, -27, 34])  # a camera that looks at the sensor


def draw(path: str, points: NDArray[Any], labels: NDArray[Any]) -> None:
    """Draws the points in perspective, the nearer over the farther."""
    ahead = -EYE / np.linalg.norm(EYE)
    right = np.cross(ahead, (0, 0, 1))
    right /= np.linalg.norm(right)
    x, y, depth = np.array([right, np.cross(right, ahead), ahead]) @ (points - EYE).T
    order = np.argsort(-depth)
    figure = Figure((10, 4.2), dpi=130)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.6, 0.6), ylim=(-0.254, 0.25))
    axes.scatter((x / depth)[order], (y / depth)[order], 1.2, COLOURS[labels[order]], linewidths=0)
    axes.set_axis_off()
    axes.legend([Patch(color=colour) for colour in COLOURS], CLASSES, loc="lower right")
    figure.savefig(path)


def main(picture: str) -> None:
    rows, truth = scan()
    points = rows[:, :3]
    network = plait.Network(Path(__file__).with_name("street.plait"))
    voxels, inverse = network.run_points(points)
    labels = voxels.features.argmax(axis=1)[inverse]

    print(f"labelled {len(points):,} points, {np.mean(labels == truth):.1%} of them right")
    for label, name in enumerate(CLASSES):
        found, wanted = labels == label, truth == label
        print(f"  {name}: IoU {np.sum(found & wanted) / np.sum(found | wanted):.1%}")
    draw(picture, points, labels)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
