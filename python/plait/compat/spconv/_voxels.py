"""spconv's voxelizer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

import plait
from plait._pickled import Versioned
from plait._tracing import is_eager
from plait.nn._arguments import expect_matrix, positive


class PointToVoxel(Versioned):
    """Groups points into voxels, which come sorted by their indices.

    As in spconv, cells are computed in float32 unless the points are float64, indices and
    `grid_size` are z, y, x, and the limits keep what comes first in the input.

    Args:
        vsize_xyz: A voxel's edge along each axis.
        coors_range_xyz: The low and then the high corner of the box that is kept.
        num_point_features: The points' number of columns.
        max_num_voxels: The most voxels to keep.
        max_num_points_per_voxel: The most points that a voxel keeps.
        device: It is only stored. The work runs where the points are.
    """

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: Any = "cpu",
    ) -> None:
        name = "PointToVoxel"
        size, limits = np.array(vsize_xyz, np.float32), np.array(coors_range_xyz, np.float32)
        if size.ndim != 1 or limits.shape != (2 * size.size,):
            raise ValueError(
                f"{name}: coors_range_xyz must hold a low and then a high corner for vsize_xyz "
                f"{vsize_xyz}, got {coors_range_xyz}"
            )
        low, high = limits.reshape(2, -1)[:, ::-1]
        if not (np.isfinite([*size, *limits]).all() and (size > 0).all() and (low < high).all()):
            raise ValueError(
                f"{name}: vsize_xyz must be positive and coors_range_xyz a finite box, "
                f"got {vsize_xyz} and {coors_range_xyz}"
            )
        self.ndim = len(size)
        self.vsize = size[::-1].tolist()
        self.coors_range = [*low.tolist(), *high.tolist()]
        self.grid_size = [int(cells + 0.5) for cells in ((high - low) / size[::-1]).tolist()]
        self.num_point_features = positive(name, "num_point_features", num_point_features)
        self.max_num_voxels = positive(name, "max_num_voxels", max_num_voxels)
        self.max_num_points_per_voxel = positive(
            name, "max_num_points_per_voxel", max_num_points_per_voxel
        )
        self.device = device

    def __call__(
        self, pc: torch.Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Voxelizes one cloud.

        Args:
            pc: The points, [N, num_point_features], with x, y and z first.
            clear_voxels: It is accepted, and has no effect.
            empty_mean: Whether a voxel's unused places hold the mean of its points, and not 0.

        Returns:
            Each voxel's points, [V, max_num_points_per_voxel, num_point_features], its indices, and
            its number of points.
        """
        found = self._voxelize(pc, keep_points=True)
        voxels, counts = found.features, found.counts[:, None, None]
        if empty_mean:
            unused = torch.arange(voxels.shape[1], device=pc.device)[:, None] >= counts
            voxels = torch.where(unused, voxels.sum(dim=1, keepdim=True) / counts, voxels)
        return voxels, found.coordinates, found.counts.int()

    def generate_voxel_with_id(
        self, pc: torch.Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]:
        """Voxelizes one cloud, and tells where each point went.

        Args:
            pc: The points, [N, num_point_features], with x, y and z first.
            clear_voxels: It is accepted, and has no effect.
            empty_mean: Whether a voxel's unused places hold the mean of its points, and not 0.

        Returns:
            The three results of a call, and each point's voxel or -1. A point that found its voxel
            full still gets that voxel.
        """
        return *self(pc, clear_voxels, empty_mean), self._voxelize(pc).inverse

    def _voxelize(self, pc: torch.Tensor, keep_points: bool = False) -> Any:
        expect_matrix("PointToVoxel", "pc", pc, "[N, num_point_features]")
        if pc.shape[1] != self.num_point_features or pc.shape[1] < self.ndim:
            raise ValueError(
                f"PointToVoxel: pc must have num_point_features = {self.num_point_features} "
                f"columns, the {self.ndim} axes first, got {pc.shape[1]}"
            )
        points = pc.detach()[:, : self.ndim].flip(1)
        points = points if points.dtype == torch.float64 else points.float()
        low, size = points.new_tensor([self.coors_range[: self.ndim], self.vsize])
        options: dict[str, Any] = {"crop": (0, self.grid_size), "max_voxels": self.max_num_voxels}
        if keep_points:
            limit = self.max_num_points_per_voxel
            options.update(features=pc, reduce="none", max_points=limit)
        if not keep_points or (is_eager(torch) and not pc.requires_grad):
            return plait.voxelize((points - low) / size, 1, **options)
        # PyTorch gathers the points by their numbers, from 1, so that derivatives reach them.
        options["features"] = torch.arange(1, len(pc) + 1, device=pc.device)[:, None]
        found = plait.voxelize((points - low) / size, 1, **options)
        padded = torch.nn.functional.pad(pc, (0, 0, 1, 0))
        return found._replace(features=padded[found.features[..., 0]])


def gather_features_by_pc_voxel_id(
    seg_res_features: torch.Tensor, pc_voxel_id: torch.Tensor, invalid_value: float = 0
) -> torch.Tensor:
    """Carries a result for each voxel back to the points.

    Args:
        seg_res_features: One row for each voxel.
        pc_voxel_id: Each point's voxel, or -1.
        invalid_value: What a point with no voxel gets.

    Returns:
        One row for each point.
    """
    invalid = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat([seg_res_features, invalid])[pc_voxel_id.to(invalid.device)]
