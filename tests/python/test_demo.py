"""The network that `make demo` labels its street with, and the script that trains it."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import plait
from plait._cli import main

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
NETWORK = EXAMPLES / "street.plait"


@pytest.fixture(scope="module")
def street():
    return runpy.run_path(str(EXAMPLES / "street_scene.py"))["scan"]()


def test_the_demo_labels_its_street_without_pytorch_as_well_as_the_manual_says(tmp_path):
    pytest.importorskip("matplotlib")
    command = [sys.executable, "-X", "importtime", EXAMPLES / "street_labels.py", "labels.png"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "plait" in imported
    assert "torch" not in imported
    assert (tmp_path / "labels.png").read_bytes().startswith(b"\x89PNG")

    row = re.search(r"\| `street.plait` .*", (ROOT / "docs" / "deploying.md").read_text())[0]
    measured, stated = (np.float64(re.findall(r"([\d.]+)%", text)) for text in (done.stdout, row))
    assert len(measured) == 5
    np.testing.assert_allclose(measured, stated, atol=0.5)


def test_the_command_labels_the_street_with_it(street, device, tmp_path):
    rows, truth = street
    rows.tofile(tmp_path / "street.bin")
    words = [NETWORK, tmp_path / "street.bin", "-o", tmp_path / "labels.npz", "--device", device]
    assert main(["run", *map(str, words)]) == 0
    assert np.mean(np.load(tmp_path / "labels.npz")["labels"] == truth) > 0.99


def test_the_script_trains_such_a_network_on_other_streets(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "net.plait"), "--steps", "2"])
    program = runpy.run_path(str(EXAMPLES / "street_training.py"), run_name="__main__")
    assert 0 not in program["SEEDS"]
    fresh, held = plait.Network(tmp_path / "net.plait"), plait.Network(NETWORK)
    for fact in ("voxel_size", "columns", "classes"):
        assert getattr(fresh, fact) == getattr(held, fact)
    assert (tmp_path / "net.plait").stat().st_size == pytest.approx(NETWORK.stat().st_size, 0.01)
