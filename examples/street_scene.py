"""Writes one sweep of a simulated 64-beam LiDAR in a street, in KITTI's .bin layout.

python examples/street_scene.py street.bin
"""

import sys

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
ROAD = -1.73  # metres below the sensor
CLASSES = ("road", "house", "car", "lamp post")


def furnish(random: np.random.RandomState) -> list[tuple[str, Floats]]:
    """Houses, parked cars and lamp posts around a crossing: a class and a box's two corners."""
    boxes = []

    def add(kind: str, x: float, y: float, length: float, width: float, height: float) -> None:
        boxes.append((kind, np.array([[x, y, ROAD], [x + length, y + width, ROAD + height]])))

    for side in (-1, 1):
        for x in range(-60, 60, 12):
            if x == 0:
                continue
            add("house", x, side * random.uniform(16, 19) - 5, random.uniform(9, 12), 10, 9)
            add("lamp post", x + 5, side * 8.0, 0.2, 0.2, 5)
            if random.rand() < 0.7:
                start = x + random.uniform(0, 6)
                add("car", start, side * 5.0 - 0.9, 4.4, 1.8, random.uniform(1.3, 1.6))
    return boxes


def scan(seed: int = 0) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Rows of x, y, z and reflectance, and the class of what each ray hit."""
    random = np.random.RandomState(seed)
    turn, tilt = np.meshgrid(np.linspace(0.001, 6.282, 2000), np.radians(np.linspace(-24.8, 2, 64)))
    rays = np.stack([np.cos(turn), np.sin(turn), np.tan(tilt)], axis=-1).reshape(-1, 3)
    reach = np.where(rays[:, 2] < 0, ROAD / rays[:, 2], np.inf)
    labels = np.full(len(rays), CLASSES.index("road"))
    for kind, corners in furnish(random):
        crossings = corners[:, None] / rays
        enter, leave = crossings.min(axis=0).max(axis=1), crossings.max(axis=0).min(axis=1)
        hit = (enter > 0) & (enter < leave) & (enter < reach)
        reach[hit], labels[hit] = enter[hit], CLASSES.index(kind)
    seen = reach < 50
    points = rays[seen] * (reach[seen] + random.normal(0, 0.015, seen.sum()))[:, None]
    return np.column_stack([points, random.rand(len(points))]).astype("<f4"), labels[seen]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    scan()[0].tofile(sys.argv[1])
