"""examples/minkunet.py trains and saves a network, which C++ and `plait run` then use."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import plait
from plait._cli import main

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The example's folder, and what it printed."""
    pytest.importorskip("matplotlib")
    pytest.importorskip("torch")
    folder, script = tmp_path_factory.mktemp("minkunet"), ROOT / "examples" / "minkunet.py"
    return folder, subprocess.check_output([sys.executable, script], cwd=folder, text=True)


def test_the_example_learns_and_draws(trained):
    folder, printed = trained
    assert float(re.search(r"held-out accuracy: ([\d.]+)%", printed)[1]) >= 90
    assert (folder / "minkunet.png").read_bytes().startswith(b"\x89PNG")


def test_a_cpp_program_labels_frames_with_it(trained, device):
    if not (programs := os.environ.get("PLAIT_CPP_PROGRAMS")):
        pytest.skip("PLAIT_CPP_PROGRAMS must name the folder of label_frames, as in `make test`")
    command = [Path(programs, "label_frames"), trained[0] / "minkunet.plait", device]
    printed = subprocess.check_output(command, text=True)
    right, allocations = np.float64(re.findall(r"([\d.]+)% of points right, (\d+)", printed)).T
    assert len(right) == 20
    assert right.mean() >= 90
    assert allocations[0] > 0 == allocations[4:].sum()


def test_the_command_labels_a_real_laz_with_it(trained, data, tmp_path):
    pytest.importorskip("laspy")
    scan, network = data / "clouds" / "lambert93_1_4.laz", trained[0] / "minkunet.plait"
    words = [network, scan, "-o", tmp_path / "labelled.laz", "--plot", tmp_path / "labels.png"]
    assert main(["run", "--device", "cpu", *map(str, words)]) == 0
    points, fields = plait.io.read_points(tmp_path / "labelled.laz")
    np.testing.assert_array_equal(points, plait.io.read_points(scan).points)

    voxels = plait.voxelize(points, 0.25)
    ones = np.ones((len(voxels.coordinates), 1), np.float32)
    best = plait.Network(network)(ones, voxels.coordinates).features.argmax(axis=1)
    np.testing.assert_array_equal(fields["classification"], best[voxels.inverse])
    assert len(np.unique(best)) > 1
    assert (tmp_path / "labels.png").read_bytes().startswith(b"\x89PNG")
