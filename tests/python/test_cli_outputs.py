"""Every command leaves old files whole when it is stopped, and shows progress on a terminal."""

import io
import os
import re
import resource
import signal
import subprocess
import sys
import threading
import warnings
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
    errors = result.stderr
    if np.__version__.startswith("1."):  # its savez leaves the archive open, and Python says so
        errors = re.sub(
            r"Exception ignored in: <function ZipFile.*\n(Traceback.*\n)( .*\n)+.*\n", "", errors
        )
    assert (result.returncode, result.stdout, errors.count("\n")) == (1, "", 1)
    assert line.split()[-1] in errors
    assert "File too large" in errors
    expect_nothing_lost()


@pytest.mark.parametrize("line", COMMANDS)
def test_ctrl_c_at_the_last_moment(line, monkeypatch, capsys):
    pytest.importorskip("matplotlib")
    monkeypatch.setattr(os, "fsync", lambda _: signal.default_int_handler(signal.SIGINT, None))
    assert main(line.split()) == 130
    assert capsys.readouterr().err.endswith(": interrupted\n")
    expect_nothing_lost()


@pytest.fixture
def hangup():
    """Sets what a closed terminal does, since the tests may themselves run under nohup."""
    usual = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield lambda action: signal.signal(signal.SIGHUP, action)
    signal.signal(signal.SIGHUP, usual)


@pytest.mark.usefixtures("hangup")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_being_terminated_leaves_no_partial_file(number, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(number))
    with pytest.raises(SystemExit, match=str(128 + number)):
        main(["convert", "a.mtx", "-o", "old.npz"])
    expect_nothing_lost()
    assert signal.getsignal(number) == signal.SIG_DFL


def test_a_command_under_nohup_outlives_its_terminal(hangup, monkeypatch):
    hangup(signal.SIG_IGN)
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGHUP))
    assert main(["convert", "a.mtx", "-o", "old.npz"]) == 0
    assert Tensor.from_file("old.npz").shape == (500, 3)


@pytest.mark.usefixtures("hangup")
def test_a_script_whose_terminal_closes_leaves_no_partial_file():
    script = (
        "import os, signal, plait.sparse\n"
        "os.fsync = lambda _: signal.raise_signal(signal.SIGHUP)\n"
        "plait.sparse.Tensor.from_file('a.mtx').to_file('old.npz')"
    )
    assert subprocess.run([sys.executable, "-B", "-c", script]).returncode == -signal.SIGHUP
    expect_nothing_lost()


WRITERS = [
    "map a.npy --voxel-size 0.1 -o",
    "map a.npy --voxel-size 0.1 --plot",
    "knn a.npy -o",
    "embed a.npy --grid 3x3 -o",
    "embed a.npy --grid 3x3 -o old.csv --save-model",
    "embed a.npy --grid 3x3 -o old.csv --plot",
    "permute a.npy --axes 1,0 -o",
    "convert a.mtx -o",
    "info a.mtx --plot",
]


def status_of(line):
    try:
        return main(line.split())
    except SystemExit as stop:
        return stop.code


@pytest.mark.parametrize("line", WRITERS)
def test_no_output_takes_another_ending(line, capsys):
    for name in ("new.las", "new.FCS", "new.001", "new.py", "new.npz.bak"):
        assert status_of(f"{line} {name}") in (1, 2)
        assert name in capsys.readouterr().err
    expect_nothing_lost()


@pytest.mark.parametrize("line", WRITERS)
@pytest.mark.parametrize("held", [b"FCS3.1    ", b"LASF\0\0", b"x,y,z\n1,2,3\n", b"\0\0\x80?"])
def test_no_output_replaces_data_that_has_no_ending(line, held):
    Path("data").write_bytes(held)
    assert status_of(f"{line} data") == 1
    assert Path("data").read_bytes() == held


def test_positions_do_not_replace_a_table_of_measurements():
    Path("first.csv").write_text("CD3,CD4\n1,2\n")
    assert status_of("embed -o first.csv a.npy --grid 3x3") == 1
    assert Path("first.csv").read_text() == "CD3,CD4\n1,2\n"


def test_neither_a_false_name_nor_a_link_exposes_a_scan(capsys):
    Path("scan.npz").write_bytes(b"LASF")
    Path("scan.xyz").write_text("1 2 3")
    Path("link.npz").symlink_to("scan.xyz")
    for name, cause in (("scan.npz", "holds .las data"), ("link.npz", "another kind of data")):
        assert status_of(f"{WRITERS[0]} {name}") == 1
        assert cause in capsys.readouterr().err
    assert (Path("scan.npz").read_text(), Path("scan.xyz").read_text()) == ("LASF", "1 2 3")


@pytest.mark.parametrize("line", [line for line in WRITERS if "convert" not in line])
def test_an_output_with_no_ending_replaces_its_own_kind(line):
    pytest.importorskip("matplotlib")
    Path("out").touch()
    assert status_of(f"{line} out") == status_of(f"{line} out") == 0
    assert Path("out").stat().st_size


@pytest.mark.parametrize("line", [line for line in COMMANDS if "a.npy" in line])
def test_an_output_is_not_named_as_another_kind_of_file(line, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*line.split()[:-1], "old.mtx.gz"])
    wanted = f"writes a {line[-4:]} (or .h5ad )?file, so it cannot be old.mtx.gz"
    assert re.search(wanted, capsys.readouterr().err)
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


def with_no_reader(line, unbuffered):
    """Runs a command whose output is a pipe that has been closed."""
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        return subprocess.run(
            [sys.executable, "-m", "plait", *line.split()],
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            stdout=pipe,
            stderr=subprocess.PIPE,
        )


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_whose_reader_has_left_writes_its_files_and_ends_quietly(line):
    done = with_no_reader(line, unbuffered="1")  # so that its first print fails
    assert (done.returncode, done.stderr) == (141, b"")
    for name in set(line.split()) & set(OLD):
        assert Path(name).read_bytes() != b"old"


@pytest.mark.parametrize("line", ["map a.npy --voxel-size 0.1", "embed --help"])
def test_buffered_text_for_a_reader_that_has_left_is_dropped_quietly(line):
    done = with_no_reader(line, unbuffered="")
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_command_shows_no_deprecation_among_its_dependencies(monkeypatch, capsys):
    class Outdated(UserWarning, DeprecationWarning):
        pass

    def run(arguments):
        warnings.warn("an old name", Outdated, stacklevel=1)
        warnings.warn("an odd file", UserWarning, stacklevel=1)

    monkeypatch.setattr("plait._cli.doctor.run", run)
    assert main(["doctor"]) == 0
    assert capsys.readouterr().err == "plait doctor: warning: an odd file\n"
