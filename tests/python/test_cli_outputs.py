"""Every command leaves old files whole when it is stopped, and shows progress on a terminal."""

import io
import os
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from plait import _progress
from plait._cli import main, steps
from plait.sparse import Tensor

COMMANDS = {
    "map a.npy --voxel-size 0.1 -o old.npz": "voxelize",
    "knn a.npy --exclude-self -o old.npz": "search",
    "embed a.npy --grid 3x3 --save-model old.npz -o old.csv": "train",
    "permute a.npy --axes 1,0 -o old.npy": "permute",
    "convert a.mtx -o old.mtx.gz": "convert",
    "info a.mtx --plot old.png": "count",
}
OLD = ["old.csv", "old.mtx.gz", "old.npy", "old.npz", "old.png"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(0).random((500, 3))
    np.save("a.npy", values)
    Tensor.from_package(values).to_file("a.mtx")
    for name in OLD:
        Path(name).write_text("old")


def expect_nothing_lost():
    assert sorted(path.name for path in Path().iterdir()) == ["a.mtx", "a.npy", *OLD]
    assert {Path(name).read_text() for name in OLD} == {"old"}


@pytest.mark.parametrize("line", COMMANDS)
def test_a_full_disk(line):
    """The cap lets the model through, so `embed` fails with one of its files already written."""
    pytest.importorskip("matplotlib.font_manager")  # which writes its cache on first use
    result = subprocess.run(
        [sys.executable, "-B", "-m", "plait", *line.split()],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert line.split()[-1] in result.stderr
    assert "File too large" in result.stderr
    expect_nothing_lost()


@pytest.mark.parametrize("line", COMMANDS)
def test_ctrl_c_at_the_last_moment(line, monkeypatch, capsys):
    pytest.importorskip("matplotlib")
    monkeypatch.setattr(os, "fsync", lambda _: signal.default_int_handler(signal.SIGINT, None))
    assert main(line.split()) == 130
    assert capsys.readouterr().err.endswith(": interrupted\n")
    expect_nothing_lost()


def test_being_terminated_leaves_no_partial_file(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        main(["convert", "a.mtx", "-o", "old.npz"])
    expect_nothing_lost()


@pytest.mark.parametrize("line", [line for line in COMMANDS if "a.npy" in line])
def test_an_output_is_not_named_as_another_kind_of_file(line, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*line.split()[:-1], "old.mtx.gz"])
    assert f"writes a {line[-4:]} file, so it cannot be old.mtx.gz" in capsys.readouterr().err
    expect_nothing_lost()


def test_a_link_and_the_permissions_stay():
    Path("old.npz").chmod(0o640)
    Path("link.npz").symlink_to("old.npz")
    assert main(["convert", "a.mtx", "-o", "link.npz"]) == 0
    assert Path("link.npz").is_symlink()
    assert Path("old.npz").stat().st_mode & 0o777 == 0o640
    assert Tensor.from_file("old.npz").shape == (500, 3)


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.drew_half = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        if "50%" in text:
            self.drew_half.set()
        return super().write(text)


@pytest.mark.parametrize("line", COMMANDS)
def test_steps_show_on_a_terminal_only(line, monkeypatch, capsys):
    pytest.importorskip("matplotlib")
    assert main(line.split()) == 0
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert main(line.split()) == 0
    assert COMMANDS[line] in sys.stderr.getvalue()


def test_without_tqdm_each_step_is_named_and_the_remedy_once(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm", None)
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert main(["convert", "a.mtx", "--device", "cpu", "-o", "old.npz"]) == 0
    shown = sys.stderr.getvalue()
    assert shown == "read ... (pip install tqdm to see how far)\nconvert ...\nwrite ...\n"


def test_the_bar_moves_while_the_work_is_inside_one_call(monkeypatch):
    pytest.importorskip("tqdm")
    monkeypatch.setattr(sys, "stderr", Terminal())
    with steps.Steps()("work"):
        _progress.report(1, 2)
        assert sys.stderr.drew_half.wait(60)
