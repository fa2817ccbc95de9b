import re

import numpy as np
import pytest

from plait._cli import main
from plait._cli.convert import parse_format
from plait.sparse import NamedFormats as F
from plait.sparse import Tensor

DENSE = np.array([[1.0, 0, 2, 0, 0], [0, 0, 0, 0, 0], [0, 3, 0, 0, 4]])


@pytest.fixture
def plait(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Tensor.from_package(DENSE).to_file("a.mtx")
    return lambda *words: (main(words), *capsys.readouterr())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CSR", F.CSR),
        ("csc", F.CSC),
        ("BSRRight(2,4)", F.BSRRight((2, 4))),
        ("BSCLeft((2, 3))", F.BSCLeft((2, 3))),
        ("DELTA(1)", F.DELTA(1)),
        ("diajcompact", F.DIAJCompact),
        ("Structured(2,4)", F.Structured(2, 4)),
        ("VarJagged(2)", F.VarJagged(2)),
        ("[i, j] -> (j: compressed, i: dense)", F.CCOL),
    ],
)
def test_convert_writes_the_format(plait, device, text, expected):
    status, out, _ = plait("convert", "a.mtx", "--to", text, "-o", "b.npz", "--device", device)
    tensor = Tensor.from_file("b.npz")
    assert (status, tensor.tensor_format) == (0, expected)
    assert f"stored: {tensor.nse}\ndevice: {device}" in out
    assert plait("convert", "b.npz", "-o", "c.tns.gz", "--device", device)[0] == 0
    np.testing.assert_array_equal(Tensor.from_file("c.tns.gz").to_dense(), DENSE)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--to", "CRS", "-o", "b.npz"], "CSR"),
        (["--to", "CSR; ls", "-o", "b.npz"], "--to must be a name"),
        (["--to", "[i, j] -> (i: dense", "-o", "b.npz"], "column"),
        (["--to", "CSFd(3)", "-o", "b.npz"], "2 dimensions"),
        (["--to", "Structured(1,4)", "-o", "b.npz"], "has too many"),
        (["--to", "ConstJagged(2,1)", "-o", "b.npz"], "[0, 0] lies before"),
        (["-o", "b.txt"], "must end in"),
        (["-o", "a.mtx"], "already reads"),
        (["-o", "missing/b.npz"], "No such file"),
    ],
)
def test_convert_refuses_in_one_line_and_writes_nothing(plait, tmp_path, words, message):
    status, out, error = plait("convert", "a.mtx", *words)
    assert (status, out, error.count("\n")) == (1, "", 1)
    assert message in error
    assert [path.name for path in tmp_path.iterdir()] == ["a.mtx"]


@pytest.mark.parametrize(
    "dense", [DENSE, DENSE[2], np.stack([DENSE, 0 * DENSE, DENSE[::-1]]), 0 * DENSE]
)
def test_info_gives_the_bytes_that_conversion_takes(plait, dense):
    tensor = Tensor.from_package(dense)
    tensor.to_file("b.npz")
    status, out, _ = plait("info", "b.npz")
    assert status == 0
    assert f"nonzero: {np.count_nonzero(dense)}\n" in out
    sizes = re.findall(r"^  (\S+) +([0-9]+)", out, re.M)
    assert len(sizes) >= 3
    for name, size in sizes:
        made = tensor.convert(parse_format(name))
        arrays = [get(level) for level in range(made.num_levels) for get in (made.pos, made.crd)]
        assert int(size) == sum(array.nbytes for array in [*arrays, made.val]), name


def test_info_describes_and_draws_a_matrix_that_few_formats_could_hold(plait, tmp_path):
    pytest.importorskip("matplotlib")
    Tensor.from_coo([[0, 5], [2**61, 2**61]], [1.0, 2], (2**61 + 1,) * 2).to_file("$\\x$.mtx")
    status, out, _ = plait("info", "$\\x$.mtx", "--plot", "spy.png")
    assert status == 0
    assert re.search(r"COO +64  \(least\)", out)
    assert (tmp_path / "spy.png").read_bytes().startswith(b"\x89PNG")


def test_draw_shows_small_values_and_large_patterns(on, tmp_path):
    pytest.importorskip("matplotlib")
    figure = Tensor.from_package(on([DENSE, 2 * DENSE])).convert(F.BatchedCSR).draw()
    labels = [[text.get_text() for text in axes.texts] for axes in figure.axes]
    assert labels == [["1", "2", "3", "4"], ["2", "4", "6", "8"]]
    large = Tensor.from_coo(on([[0, 0], [0, 1], [7999, 5]]), on([1.0, 1, 1]), (8000, 8000))
    image = large.draw(tmp_path / "a.svg").axes[0].images[0].get_array()
    assert (image[0, 0], image[-1, 0], image.sum()) == (2, 1, 3)
    assert "<svg" in (tmp_path / "a.svg").read_text()
    for dense in (np.array(2.0), DENSE[0], DENSE[:0], np.ones((20, 2, 2))):
        title = Tensor.from_package(on(dense)).draw().texts[0].get_text()
        assert title.endswith(f" {np.count_nonzero(dense)} entries")
