"""Show what this installation can use, and why a GPU is not being used."""

import argparse
import os

import numpy as np

import plait
from plait import _core
from plait._exchange import DeviceArray


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def try_device(device: int) -> str:
    """A driver can list a GPU that this build has no code for, so one is made to sort."""
    try:
        rows = DeviceArray.of(np.array([[2], [0], [1]], np.int32), device)
        order = np.asarray(plait.arg_sort_coordinates(rows)).tolist()
    except (RuntimeError, MemoryError) as error:
        return f"fails ({error})"
    return "works" if order == [1, 2, 0] else "gives wrong answers"


def run(arguments: argparse.Namespace) -> None:
    build, devices = _core.cuda_inventory()
    print(f"version: {plait.__version__}")
    print(f"instruction set: {_core.instruction_set()}")
    print(f"threads: {_core.threads()}")
    print(f"CUDA build: {build or 'none'}")
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        print(f"CUDA_VISIBLE_DEVICES: {os.environ['CUDA_VISIBLE_DEVICES']!r}")
    for number, description in enumerate(devices):
        print(f"cuda:{number}: {description}: {try_device(number)}")
    if reason := _core.cuda_unavailable_reason():
        print(f"no GPU is used: {reason}")
