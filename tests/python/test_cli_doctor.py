import os
import subprocess
import sys

import plait


def doctor(**variables):
    command = [sys.executable, "-m", "plait", "doctor"]
    text = subprocess.check_output(command, text=True, env=os.environ | variables)
    return dict(line.split(": ", 1) for line in text.splitlines())


def test_doctor_says_why_no_gpu_is_used():
    facts = doctor(CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="3")
    assert (facts["version"], facts["threads"]) == (plait.__version__, "3")
    assert facts["instruction set"] in ("baseline", "avx2", "avx512")
    assert any(cause in facts["no GPU is used"] for cause in ("driver", "device", "no CUDA"))


def test_doctor_tries_the_gpu(cuda):
    facts = doctor()
    assert facts["cuda:0"].endswith("GB: works")
    assert "no GPU is used" not in facts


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
