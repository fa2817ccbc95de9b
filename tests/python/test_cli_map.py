import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import plait
from plait._cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("$a^$.xyz").write_text("0 0 0\n0.2 0 0\n0 1 1\nnan 0 0\n9 9 9\n")
    return tmp_path


def report(capsys, *arguments):
    assert main(["map", *map(str, arguments)]) == 0
    return capsys.readouterr().out.splitlines()


def test_kitti(data, device, capsys):
    lines = report(capsys, data / "clouds/kitti.bin", "--voxel-size", 0.05, "--device", device)
    counts = ["points: 124668", "non-finite: 0", "voxels: 91767", "hits: 346221"]
    assert lines[:5] == [*counts, f"device: {device}"]
    assert all(line.endswith(" ms") for line in lines[5:])


def test_outputs(folder, device, capsys):
    options = "--voxel-size", 1, "--device", device, "-o", "map.npz", "--plot", "map.png"
    lines = report(capsys, "$a^$.xyz", *options)
    assert lines[:4] == ["points: 5", "non-finite: 1", "voxels: 3", "hits: 5"]
    with np.load("map.npz") as saved:
        assert saved["version"] == 1
        assert saved["coordinates"].tolist() == [[0, 0, 0], [0, 1, 1], [9, 9, 9]]
        assert saved["inverse"].tolist() == [0, 0, 1, -1, 2]
        assert np.array_equal(saved["offsets"], plait.kernel_offsets(3, 3))
        assert saved["kernel_map"][[9, 13, 17]].tolist() == [[-1, 0, -1], [0, 1, 2], [1, -1, -1]]
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


def test_options_settle_a_surveyors_table(folder, capsys):
    Path("site.txt").write_text("1;5,5;1,250;3\n4;6,5;2,750;3\n")
    line = "site.txt --voxel-size 1 --header none --separator semicolon --decimal , -o map.npz"
    assert main(["map", *line.split()]) == 1
    assert "--axes" in capsys.readouterr().err
    report(capsys, *line.split(), "--axes", "2,1,3")
    assert np.load("map.npz")["coordinates"].tolist() == [[1, 5, 3], [2, 6, 3]]


def test_the_demo_scene(folder, capsys):
    subprocess.run([sys.executable, EXAMPLES / "street_scene.py", "street.bin"], check=True)
    lines = report(capsys, "street.bin", "--voxel-size", 0.05)
    points, broken, voxels, hits = (int(line.split()[1]) for line in lines[:4])
    assert broken == 0
    assert 50_000 < voxels < points < hits


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("missing.laz --voxel-size 1", "missing.laz: No such file"),
        ("old.npz --voxel-size 1", "already reads or writes"),
        ("$a^$.xyz", "required: --voxel-size"),
        ("$a^$.xyz --voxel-size nan", "voxel_size must be positive"),
        ("$a^$.xyz --voxel-size 1e-12", "does not fit int32"),
        ("$a^$.xyz --voxel-size 1 --kernel-size 0", "kernel_size must be at least 1"),
        ("$a^$.xyz --voxel-size 1 --kernel-size 99999", "does not fit in the memory"),
        ("$a^$.xyz --voxel-size 1 --plot nowhere/a.png", "nowhere/a.png: No such file"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(folder, arguments, words):
    Path("old.npz").write_text("old")
    command = [sys.executable, "-m", "plait", "map", *arguments.split(), "-o", "old.npz"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert words in result.stderr
    assert sorted(path.name for path in folder.iterdir()) == ["$a^$.xyz", "old.npz"]
    assert Path("old.npz").read_text() == "old"
