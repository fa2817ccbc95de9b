"""examples/pipeline.py on real scans, with each stage checked by other means."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import plait

EXAMPLES = Path(__file__).parents[2] / "examples"
SCRIPT = EXAMPLES / "pipeline.py"


@pytest.mark.parametrize("name", ["kitti.bin", "autzen_trim.laz", "kinect_organized_nan.pcd"])
def test_each_stage_on_a_real_scan(data, name):
    spatial = pytest.importorskip("scipy.spatial")
    points = plait.io.read_points(data / "clouds" / name).points
    cells, centres, spacing, hits, volume = runpy.run_path(str(SCRIPT))["run"](points)

    points = points[np.isfinite(points).all(axis=1)]
    points = (points - points.min(axis=0)).astype(np.float32).astype(np.float64)
    own_cells = np.floor(points / (points.max() / 255)).astype(int)
    shape = tuple(own_cells.max(axis=0) + 1)
    occupied, inverse, counts = np.unique(
        np.ravel_multi_index(own_cells.T, shape), return_inverse=True, return_counts=True
    )
    sorted_cells = np.column_stack(np.unravel_index(occupied, shape))
    assert np.array_equal(cells[np.lexsort(cells.T[::-1])], sorted_cells)
    assert (np.diff(plait.curve_keys(cells, 8)) > 0).all()

    distances = spatial.KDTree(centres).query(centres, 5)[0]
    np.testing.assert_allclose(spacing, distances[:, 1:].mean(axis=1), rtol=1e-5)

    pairs = spatial.KDTree(cells).sparse_distance_matrix(
        spatial.KDTree(sorted_cells), 1, p=np.inf, output_type="ndarray"
    )
    offsets, targets, sources = (hits.crd(level) for level in range(3))
    assert hits.nse == len(pairs)
    steps = sorted_cells[sources] - cells[targets]
    assert np.array_equal(steps, plait.kernel_offsets(3, 3)[offsets])

    nearby = np.bincount(pairs["i"], counts[pairs["j"]])
    heights = np.bincount(pairs["i"], np.bincount(inverse, points[:, 2])[pairs["j"]])
    assert volume.shape == (3, *shape[::-1])
    assert volume.flags.c_contiguous
    assert np.count_nonzero(volume[0]) == len(cells)
    x, y, z = cells.T
    np.testing.assert_allclose(volume[:, z, y, x], [nearby, heights / nearby, spacing], rtol=1e-5)


def test_the_script_saves_the_volume_that_it_describes(tmp_path):
    runpy.run_path(str(EXAMPLES / "street_scene.py"))["scan"]()[0].tofile(tmp_path / "street.bin")
    command = [sys.executable, SCRIPT, "street.bin", "volume.npy"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    volume = np.load(tmp_path / "volume.npy")
    assert f"voxels: {np.count_nonzero(volume[0])}\n" in printed
    assert f"volume: {volume.shape}" in printed
