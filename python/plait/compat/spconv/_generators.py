"""spconv's voxel generators for data loaders, which exchange cumm's tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from plait._pickled import Versioned
from plait.compat.cumm._tensor import Tensor
from plait.compat.spconv._voxels import PointToVoxel

__all__ = ["Point2VoxelCPU1d", "Point2VoxelCPU2d", "Point2VoxelCPU3d", "Point2VoxelCPU4d"]


class _Point2Voxel(Versioned):
    _ndim: int

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        """Makes the generator, which follows the rules of `PointToVoxel`.

        Args:
            vsize_xyz: A voxel's edge along each axis.
            coors_range_xyz: The low and then the high corner of the box that is kept.
            num_point_features: The points' number of columns.
            max_num_voxels: The most voxels to keep.
            max_num_points_per_voxel: The most points that a voxel keeps.
        """
        if len(vsize_xyz) != self._ndim:
            raise ValueError(
                f"{type(self).__name__}: vsize_xyz must have {self._ndim} entries, got {vsize_xyz}"
            )
        self._voxelizer = PointToVoxel(
            vsize_xyz, coors_range_xyz, num_point_features, max_num_voxels, max_num_points_per_voxel
        )

    @property
    def grid_size(self) -> list[int]:
        """The number of cells along each axis, in the order z, y, x."""
        return list(self._voxelizer.grid_size)

    def point_to_voxel(self, points: Any, clear_voxels: bool = True) -> tuple[Tensor, ...]:
        """Voxelizes one cloud.

        Args:
            points: [N, num_point_features], from `tensorview.from_numpy` or as a NumPy array.
            clear_voxels: It is accepted, and has no effect. Unused places are always 0.

        Returns:
            Each voxel's points in float32, its indices, and its number of points.
        """
        return self._voxelize(points, empty_mean=False)

    def point_to_voxel_empty_mean(
        self, points: Any, clear_voxels: bool = True
    ) -> tuple[Tensor, ...]:
        """Voxelizes one cloud, and fills each voxel's unused places with the mean of its points.

        Args:
            points: As for `point_to_voxel`.
            clear_voxels: It is accepted, and has no effect.

        Returns:
            The three results of `point_to_voxel`.
        """
        return self._voxelize(points, empty_mean=True)

    def _voxelize(self, points: Any, empty_mean: bool) -> tuple[Tensor, ...]:
        array = points.numpy_view() if hasattr(points, "numpy_view") else points  # or real cumm's
        if not isinstance(array, np.ndarray):
            raise TypeError(
                f"{type(self).__name__}: points must come from tensorview.from_numpy, got "
                f"{type(points).__name__}; for a torch.Tensor, use PointToVoxel"
            )
        cloud = torch.from_numpy(array.copy())  # PyTorch takes no read-only or reversed view
        voxels, indices, counts = self._voxelizer(cloud, empty_mean=empty_mean)
        return tuple(Tensor(part.numpy()) for part in (voxels.float(), indices, counts))


class Point2VoxelCPU1d(_Point2Voxel):
    """Groups points with 1 axis into voxels, on the CPU."""

    _ndim = 1


class Point2VoxelCPU2d(_Point2Voxel):
    """Groups points with 2 axes into voxels, on the CPU."""

    _ndim = 2


class Point2VoxelCPU3d(_Point2Voxel):
    """Groups points with 3 axes into voxels, on the CPU."""

    _ndim = 3


class Point2VoxelCPU4d(_Point2Voxel):
    """Groups points with 4 axes into voxels, on the CPU."""

    _ndim = 4
