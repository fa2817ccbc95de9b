import os
import subprocess
import sys

import numpy as np
import pytest

import plait
from plait import _core
from plait._cli.doctor import try_device
from plait._cli.self_checks import CHECKS
from plait._exchange import DeviceArray


def doctor(**variables):
    command = [sys.executable, "-m", "plait", "doctor"]
    text = subprocess.check_output(command, text=True, env=os.environ | variables)
    return dict(line.split(": ", 1) for line in text.splitlines())


def test_doctor_says_why_no_gpu_is_used():
    facts = doctor(CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="3")
    assert (facts["version"], facts["threads"]) == (plait.__version__, "3")
    assert facts["instruction set"] in ("baseline", "avx2", "avx512")
    assert facts["cpu"] == "works"
    assert any(cause in facts["no GPU is used"] for cause in ("driver", "device", "no CUDA"))


def test_doctor_tries_the_gpu(cuda):
    facts = doctor()
    assert facts["cuda:0"].endswith("GB: works")
    assert "no GPU is used" not in facts


def test_the_checks_need_no_array_library():
    assert try_device(lambda array: DeviceArray(_core.download(array))) == "works"


@pytest.mark.parametrize("subject", CHECKS)
def test_each_check_notices_a_device_that_loses_data(subject):
    def place(array):
        damaged = array.copy()
        damaged[: len(array) // 2] = array[0]
        return damaged

    assert not CHECKS[subject](place)


def test_doctor_names_the_subjects_that_fail_and_goes_on(monkeypatch):
    def refuse(*arguments):
        raise RuntimeError("CUDA failed: invalid argument")

    monkeypatch.setattr(plait.sparse.Tensor, "from_coo", refuse)
    monkeypatch.setattr(plait, "permute", lambda values, axes: values)
    assert try_device(np.asarray).splitlines() == [
        "fails",
        "  permutation: a wrong answer",
        "  sparse conversion, sparse product: CUDA failed: invalid argument",
    ]


def test_importing_plait_loads_nothing_heavy():
    script = (
        "import sys, numpy; old = set(sys.modules); import plait; print(*set(sys.modules) - old)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names <= {
        "plait",
        "numpy",
    }
    assert "plait._core" in loaded
