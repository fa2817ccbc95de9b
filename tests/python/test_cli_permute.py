from pathlib import Path

import numpy as np
import pytest

from plait._cli import main

IMAGES = np.arange(-12, 12, dtype=np.float32).reshape(1, 2, 3, 4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", IMAGES)


@pytest.mark.parametrize("axes", ["0,2,3,1", "(0, 2, 3, 1)", "nchw->nhwc"])
@pytest.mark.parametrize("stored", [IMAGES, np.asfortranarray(IMAGES), IMAGES.astype(">f4")])
def test_the_result_is_the_same_however_the_input_was_saved(device, axes, stored, capsys):
    np.save("in.npy", stored)
    options = ["--op", "Relu", "--alpha", "-2", "--device", device]
    assert main(["permute", "in.npy", "--axes", axes, "-o", "out.npy", *options]) == 0
    assert (np.load("out.npy") == -2 * IMAGES.clip(0).transpose(0, 2, 3, 1)).all()
    assert "output: float32 (1, 3, 4, 2)" in capsys.readouterr().out


@pytest.mark.parametrize("stored", [IMAGES.T, IMAGES.T.copy(), IMAGES.T.astype(">f8")])
@pytest.mark.parametrize(("options", "factor"), [([], 2), (["--beta", "-3"], -2)])
def test_another_file_is_added_and_kept(device, stored, options, factor):
    np.save("old.npy", stored)
    options = [*options, "--add", "old.npy", "--device", device]
    assert main(["permute", "in.npy", "--axes", "3,2,1,0", "-o", "out.npy", *options]) == 0
    assert (np.load("out.npy") == factor * IMAGES.T).all()
    assert np.load("out.npy").itemsize == stored.itemsize
    assert (np.load("old.npy") == IMAGES.T).all()


@pytest.mark.parametrize("array", [np.zeros((0, 3)), np.array(2.5), np.eye(3).astype("M8[s]")])
def test_empty_scalar_and_dated_arrays(array):
    np.save("in.npy", array)
    assert main(["permute", "in.npy", "--axes", "1,0" if array.ndim else "", "-o", "out.npy"]) == 0
    np.testing.assert_array_equal(np.load("out.npy"), array.T, strict=True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("in.npy --axes 0,1", "each of the 4 axes"),
        ("in.npy --axes 0,1,2,3 --op cube", "op must be one of"),
        ("out.npy --axes 0", "already reads or writes"),
        ("in.npy --axes 0,1,2,3 --beta 2", "--beta needs --add"),
        ("in.npy --axes 0,1,2,3 --add out.npy", "already reads or writes"),
        ("in.npy --axes 0,1,2,3 --add cut.npy", "truncated"),
        ("absent.npy --axes 0", "No such file"),
        ("cut.npy --axes 0,1,2,3", "truncated"),
        ("pickled.npy --axes 0", "Python objects"),
        ("archive.npz --axes 0", "not a valid npy"),
    ],
)
def test_a_failure_is_one_line_and_keeps_the_old_output(arguments, words, capsys):
    Path("cut.npy").write_bytes(Path("in.npy").read_bytes()[:-4])
    np.save("pickled.npy", np.array([{}]))
    np.savez("archive.npz", IMAGES)
    Path("out.npy").write_text("old")
    assert main(["permute", *arguments.split(), "-o", "out.npy"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert Path("out.npy").read_text() == "old"
