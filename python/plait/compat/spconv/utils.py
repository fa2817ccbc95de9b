from plait.compat._unsupported import refusing as _refusing
from plait.compat.spconv._generators import *  # noqa: F403
from plait.compat.spconv.pytorch.utils import *  # noqa: F403

__getattr__ = _refusing(
    "spconv.utils",
    {
        "Point2VoxelGPU1d Point2VoxelGPU2d Point2VoxelGPU3d Point2VoxelGPU4d": (
            "spconv.pytorch.utils.PointToVoxel, which runs where its points are"
        ),
        "non_max_suppression_cpu rotate_non_max_suppression_cpu "
        "rbbox_intersection rbbox_iou rbbox_iou_loss": (
            "the box operations of torchvision.ops or mmcv.ops"
        ),
    },
)
