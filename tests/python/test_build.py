"""What the build makes of the nvcc and the GPUs that it finds."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

CMAKE = Path(__file__).parents[2] / "cmake"


def with_programs(folder, **scripts):
    """An environment whose PATH begins with these shell scripts."""
    for name, script in scripts.items():
        path = folder / name.replace("_", "-")
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CUDA")}
    return inherited | {"PATH": f"{folder}:{os.environ['PATH']}"}


@pytest.mark.parametrize(
    ("cuda", "nvcc", "status", "message"),
    [
        ("AUTO", "echo libcuda is broken >&2; exit 1", 1, "libcuda is broken"),
        ("AUTO", "echo release 11.8, V11.8.89", 1, "needs CUDA 12.4 or later"),
        ("OFF", "exit 1", 0, "CPU only"),
    ],
)
def test_a_bad_nvcc_stops_the_build_unless_cuda_is_off(tmp_path, cuda, nvcc, status, message):
    cmake = shutil.which("cmake") or pytest.skip("cmake is not installed")
    (tmp_path / "CMakeLists.txt").write_text(
        f'cmake_minimum_required(VERSION 3.21)\nproject(probe NONE)\ninclude("{CMAKE}/Cuda.cmake")'
    )
    command = [cmake, "-S", tmp_path, "-B", tmp_path / "build", f"-DPLAIT_CUDA={cuda}"]
    environment = with_programs(tmp_path, nvcc=nvcc)
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == status
    assert message in " ".join((result.stdout + result.stderr).split())


@pytest.mark.parametrize(
    ("listed", "architectures"),
    [
        ("", ""),
        ("NVIDIA-SMI has failed", ""),
        ("7.5", ""),
        ("9.0", "90a-real"),
        (r"8.6\n7.5\n8.9\n8.6", "86-real;89-real"),
        ("10.0", "100-real"),
        ("12.0", "90-virtual"),
    ],
)
def test_a_local_build_is_for_each_supported_gpu(tmp_path, listed, architectures):
    environment = with_programs(tmp_path, nvidia_smi=f"printf '{listed}'", nvcc="echo sm_100")
    found = subprocess.check_output([CMAKE / "local_gpus.sh"], env=environment, text=True)
    assert found.strip() == architectures
