"""Takes a scan through several subjects, and saves its smoothed heights as a dense volume.

python examples/pipeline.py SCAN volume.npy

SCAN is any file that plait.io.read_points reads, such as that of examples/street_scene.py.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import plait
from plait.sparse import NamedFormats, Tensor

DEPTH = 8  # the grid has up to 2**DEPTH cells a side
NEIGHBORS = 4


class Result(NamedTuple):
    """Rows follow the Hilbert curve."""

    cells: NDArray[np.int32]
    centres: NDArray[np.float32]
    spacing: NDArray[np.float32]
    hits: Tensor
    volume: NDArray[np.float32]


def run(points: NDArray[Any]) -> Result:
    # Voxelize. With the corner as the origin no cell is negative, which a curve needs, and survey
    # coordinates keep their centimetres in float32.
    points = points[np.isfinite(points).all(axis=1)]
    points = (points - points.min(axis=0)).astype(np.float32)
    voxels = plait.voxelize(points, float(points.max()) / (2**DEPTH - 1), features=points)

    # Order by Hilbert curve, so that rows which follow each other lie close together.
    order = np.argsort(plait.curve_keys(voxels.coordinates, DEPTH))
    cells, centres = voxels.coordinates[order], voxels.features[order]

    # Find neighbours.
    nearest = plait.knn(centres, centres, NEIGHBORS, metric="euclidean", exclude_self=True)
    spacing = nearest.distances.mean(axis=1)

    # Build the kernel map, which takes sorted cells. Its columns, the targets, may then go in any
    # order, so the convolution reads rows as voxelize left them and writes them along the curve.
    kernel_map = plait.query_sorted_index_with_offsets(
        voxels.coordinates, voxels.coordinates, plait.kernel_offsets(3, 3)
    )[:, order]

    # View it as a sparse tensor, [offsets, targets, sources], and convert it to a list of hits.
    hits = Tensor.from_kernel_map(kernel_map, len(cells)).convert(NamedFormats.COOd(3))

    # Convolve. These weights add up the points and their heights over each 3 x 3 x 3 block.
    heights = voxels.counts * voxels.features[:, 2]
    features = np.column_stack([voxels.counts, heights]).astype(np.float32)
    weights = np.tile(np.eye(2, dtype=np.float32), (27, 1, 1))
    sums = plait.sparse_conv(features, weights, plait.ConvPlan(kernel_map, len(cells)))

    # Permute the dense result to the layout of a dense network: channels, then layers of rows.
    dense = np.zeros((*cells.max(axis=0) + 1, 3), np.float32)
    dense[tuple(cells.T)] = np.column_stack([sums[:, 0], sums[:, 1] / sums[:, 0], spacing])
    return Result(cells, centres, spacing, hits, plait.permute(dense, "xyzc->czyx"))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    result = run(plait.io.read_points(sys.argv[1]).points)
    np.save(sys.argv[2], result.volume)
    print(f"voxels: {len(result.cells)}")
    print(f"median spacing: {np.median(result.spacing):.3g}")
    print(f"hits: {result.hits.nse}")
    print(f"volume: {result.volume.shape}, of points nearby, their mean height, and the spacing")
