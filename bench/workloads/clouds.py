"""Deterministic voxel workloads for coordinate sorting, kernel maps and sparse convolution.

Every function returns (coords, batch_dims): coords is int32 [N, 3], possibly negative, and
batch_dims is int32 [B + 1]. Cloud b is coords[batch_dims[b]:batch_dims[b + 1]]; its voxels are
unique and in shuffled order.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.workloads import DATA

Ints = NDArray[np.int32]
Points = NDArray[np.float64]
Workload = tuple[Ints, Ints]


def _read(name: str, columns: int) -> Points:
    return np.fromfile(DATA / "clouds" / name, "<f4").reshape(-1, columns)[:, :3].astype(np.float64)


def _voxelize(points: Points, size: float) -> Ints:
    return np.unique(np.floor(points / size).astype(np.int32), axis=0)


def _batch(*clouds: Ints) -> Workload:
    rng = np.random.RandomState(0)  # the legacy stream is frozen across NumPy versions
    coords = np.concatenate([c[rng.permutation(len(c))] for c in clouds])
    return coords, np.cumsum([0, *map(len, clouds)], dtype=np.int32)


def _shell(radius: float) -> Ints:
    """The voxels of a bumpy ball that have a face neighbour outside it."""

    def inside(x: Any, y: Any, z: Any) -> Any:
        bump = np.sin(9 * x / radius) * np.sin(7 * y / radius + 1) * np.sin(8 * z / radius + 2)
        return x * x + y * y + z * z < (radius * (1 + 0.08 * bump)) ** 2

    # Only 8^3 blocks near the surface are tested voxel by voxel, with a halo of one.
    reach = int(1.08 * radius) // 8 + 3
    grid = 8.0 * np.arange(-reach, reach + 1)
    solid = inside(grid[:, None, None], grid[None, :, None], grid[None, None, :])
    some, every = solid, solid
    for axis in range(3):
        some = np.any([np.roll(some, s, axis) for s in (-2, -1, 0, 1)], axis=0)
        every = np.all([np.roll(every, s, axis) for s in (-2, -1, 0, 1)], axis=0)
    blocks = 8 * (np.argwhere(some & ~every) - reach)
    parts = []
    for origin in np.array_split(blocks, len(blocks) // 256 + 1):
        x, y, z = origin.T[:, :, None] + np.arange(-1.0, 9.0)
        s = inside(x[:, :, None, None], y[:, None, :, None], z[:, None, None, :])
        m = slice(1, -1)
        buried = s[:, 2:, m, m] & s[:, :-2, m, m] & s[:, m, 2:, m] & s[:, m, :-2, m]
        buried &= s[:, m, m, 2:] & s[:, m, m, :-2]
        hit = np.argwhere(s[:, m, m, m] & ~buried)
        parts.append((origin[hit[:, 0]] + hit[:, 1:]).astype(np.int32))
    return np.concatenate(parts)


def kitti() -> Workload:
    """One 64-beam street scan at 0.05 m."""
    return _batch(_voxelize(_read("kitti.bin", 4), 0.05))


def kitti_x8() -> Workload:
    """A batch of eight copies of that scan, turned about z in steps of 0.7 rad."""
    x, y, z = _read("kitti.bin", 4).T
    turns = [(np.cos(0.7 * i), np.sin(0.7 * i)) for i in range(8)]
    return _batch(*(_voxelize(np.c_[c * x - s * y, s * x + c * y, z], 0.05) for c, s in turns))


def indoor() -> Workload:
    """One ScanNet apartment at 0.02 m."""
    return _batch(_voxelize(_read("indoor_scannet.bin", 6), 0.02))


def shell_1m() -> Workload:
    """A closed bumpy surface, one voxel thick, of about 1M voxels."""
    return _batch(_shell(303.0))


def shell_10m() -> Workload:
    """The same surface with about 10M voxels."""
    return _batch(_shell(958.0))


def random_1m() -> Workload:
    """Exactly 1M voxels drawn uniformly from a 400^3 cube."""
    rng = np.random.RandomState(1)
    cells = rng.permutation(np.unique(rng.randint(400**3, size=1_100_000, dtype=np.int64)))
    xyz = np.unravel_index(cells[:1_000_000], (400, 400, 400))
    return _batch(np.stack(xyz, axis=1).astype(np.int32))


def _detector_cells(scans: int) -> Workload:
    """The street scan on a detector's grid, as (z, y, x) cells of 0.2 x 0.075 x 0.075 m."""
    x, y, z = _read("kitti.bin", 4).T
    clouds = []
    for scan in range(scans):
        c, s = np.cos(0.7 * scan), np.sin(0.7 * scan)
        metres = np.c_[z + 5, s * x + c * y + 54, c * x - s * y + 54]
        cells = np.floor(metres / (0.2, 0.075, 0.075)).astype(np.int32)
        inside = ((cells >= 0) & (cells < (40, 1440, 1440))).all(axis=1)
        clouds.append(np.unique(cells[inside], axis=0))
    return _batch(*clouds)


DETECTOR_SHAPE = (41, 1440, 1440)
DETECTOR_WORKLOADS = {"scan": partial(_detector_cells, 1), "scan_x8": partial(_detector_cells, 8)}
WORKLOADS: dict[str, Callable[[], Workload]] = {
    f.__name__: f for f in (kitti, kitti_x8, indoor, shell_1m, shell_10m, random_1m)
}
