"""Fixtures for what a machine may lack. PLAIT_REQUIRE=browser,cuda,data makes those skips fail."""

import os
from dataclasses import dataclass

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import numpy as np
import pytest
from hypothesis import settings

from bench.workloads import DATA
from plait import _core

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Marks the tests that use a GPU, so that `-m gpu` selects them."""
    for item in items:
        if "cuda" in item.fixturenames or "cuda" in item.name.partition("[")[2]:
            item.add_marker(pytest.mark.gpu)


def need(what, missing):
    if not missing:
        return
    if what in os.environ.get("PLAIT_REQUIRE", "").split(","):
        pytest.fail(f"PLAIT_REQUIRE names {what}, but {missing}")
    pytest.skip(missing)


@pytest.fixture(scope="session")
def cuda():
    need("cuda", _core.cuda_unavailable_reason())


@pytest.fixture(scope="session")
def data():
    need("data", not DATA.is_dir() and f"{DATA} is missing; set PLAIT_DATA")
    return DATA


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    return request.param


@pytest.fixture
def jax_x64():
    """A context manager in which JAX has 64-bit types. Its place depends on JAX's version."""
    jax = pytest.importorskip("jax")
    return (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True)


@pytest.fixture
def fullgraph():
    """Skips unless PyTorch can compile a block of layers to one graph."""
    pytest.importorskip("torch", minversion="2.11")


@dataclass
class Kind:
    """An array library on a device."""

    library: str
    device: str

    def __call__(self, values, dtype=None):
        values = np.array(values, dtype)
        if self.library == "torch":
            import torch

            return torch.from_numpy(values).to(self.device)
        if self.library == "cupy":
            import cupy

            return cupy.asarray(values)
        if self.library == "jax":
            import jax

            return jax.device_put(values, jax.devices(self.device)[0])
        return values

    def host(self, array):
        """The values of an array, which must be of this kind."""
        like = self([0], np.int32)
        assert type(array) is type(like)
        assert getattr(array, "device", None) == getattr(like, "device", None)
        if self.library == "torch":
            return array.cpu().numpy()
        return array.get() if self.library == "cupy" else np.asarray(array)


def _kind(request):
    library, device = request.param.split("-")
    if device == "cuda":
        request.getfixturevalue("cuda")
    pytest.importorskip(library)
    return Kind(library, device)


@pytest.fixture(
    scope="session",
    params=["numpy-cpu", "torch-cpu", "jax-cpu", "torch-cuda", "cupy-cuda", "jax-cuda"],
)
def kind(request):
    """Every library on every device."""
    return _kind(request)


@pytest.fixture(scope="session", params=["numpy-cpu", "torch-cuda"])
def on(request):
    """One library on each device."""
    return _kind(request)
