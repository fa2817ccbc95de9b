"""The voxel generators that data loaders call with NumPy arrays."""

import numpy as np
import pytest
import torch

from plait.compat.cumm import tensorview
from plait.compat.spconv import utils

POINTS = np.array([[2.5, 1.5, 0.5], [2.25, 1.25, 0.25]], np.float32)


def generator(points_per_voxel=2):
    return utils.Point2VoxelCPU3d(
        vsize_xyz=[1, 1, 1],
        coors_range_xyz=[0, 0, 0, 4, 4, 4],
        num_point_features=3,
        max_num_voxels=9,
        max_num_points_per_voxel=points_per_voxel,
    )


@pytest.mark.parametrize("module", ["plait.compat.cumm.tensorview", "cumm.tensorview"])
def test_points_come_in_either_cumms_tensor(module):
    points = pytest.importorskip(module).from_numpy(POINTS)
    voxels, cells, counts = (part.numpy().tolist() for part in generator().point_to_voxel(points))
    assert (voxels, cells, counts) == ([POINTS.tolist()], [[0, 1, 2]], [2])


def test_a_read_only_view_is_padded_with_its_mean():
    view = POINTS[::-1]
    view.flags.writeable = False
    voxels, _, _ = generator(3).point_to_voxel_empty_mean(tensorview.from_numpy(view))
    assert voxels.shape == [1, 3, 3]
    assert voxels.cpu().numpy_view()[0].tolist() == [*view.tolist(), [2.375, 1.375, 0.375]]


def test_an_empty_cloud_has_no_voxels():
    assert [part.shape for part in generator().point_to_voxel(POINTS[:0])] == [
        [0, 2, 3],
        [0, 3],
        [0],
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ndim", [2, 3])
def test_voxels_equal_spconvs(ndim, dtype):
    points = np.random.default_rng(0).normal(size=(4000, 4)).round(1).astype(dtype)  # on faces
    box = [-1, -2, -1.4][:ndim] + [1.5, 2, 1.4][:ndim]
    settings, name = ([0.1, 0.3, 0.7][:ndim], box, 4, 300, 3), f"Point2VoxelCPU{ndim}d"
    theirs = getattr(pytest.importorskip("spconv.utils"), name)(*settings)
    ours = getattr(utils, name)(*settings)
    wrapped = pytest.importorskip("cumm.tensorview").from_numpy(points)
    expected = [part.numpy() for part in theirs.point_to_voxel(wrapped)]
    order = np.lexsort(expected[1].T[::-1])
    assert ours.grid_size == theirs.grid_size
    for found, wanted in zip(ours.point_to_voxel(wrapped), expected, strict=True):
        np.testing.assert_array_equal(found.numpy(), wanted[order], strict=True)


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="for a torch.Tensor, use PointToVoxel"):
        generator().point_to_voxel(torch.zeros(1, 3))
    with pytest.raises(TypeError, match="must be a NumPy array, got list"):
        tensorview.from_numpy([1.0])
    with pytest.raises(ValueError, match="vsize_xyz must have 3 entries"):
        utils.Point2VoxelCPU3d([1, 1], [0, 0, 4, 4], 3, 9, 2)
