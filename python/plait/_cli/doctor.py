"""Try each subject on each device, and show why a GPU is not being used."""

import argparse
import functools
import os

import numpy as np

import plait
from plait import _core
from plait._cli.self_checks import CHECKS, Place
from plait._exchange import DeviceArray


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds nothing, since the command has no options.

    Args:
        parser: The command's parser.
    """


def try_device(place: Place) -> str:
    """Runs every check, since a driver can list a GPU on which some kernels do not run.

    Args:
        place: Puts a NumPy array on the device.

    Returns:
        "works", or "fails" and an indented line for each fault, with the subjects that have it.
    """
    faults: dict[str, list[str]] = {}
    for subject, check in CHECKS.items():
        try:
            if not check(place):
                faults.setdefault("a wrong answer", []).append(subject)
        except (RuntimeError, MemoryError, ValueError) as error:
            faults.setdefault(str(error), []).append(subject)
    lines = [f"  {', '.join(subjects)}: {fault}" for fault, subjects in faults.items()]
    return "\n".join(["fails" if faults else "works", *lines])


def run(arguments: argparse.Namespace) -> None:
    """Prints the report.

    Args:
        arguments: The parsed command line, which holds no options.
    """
    build, devices = _core.cuda_inventory()
    print(f"version: {plait.__version__}")
    print(f"instruction set: {_core.instruction_set()}")
    print(f"threads: {_core.threads()}")
    print(f"cpu: {try_device(np.asarray)}")
    print(f"CUDA build: {build or 'none'}")
    for variable in ("CUDA_VISIBLE_DEVICES", "PLAIT_DEVICE_LIMITS"):
        if variable in os.environ:
            print(f"{variable}: {os.environ[variable]!r}")
    for number, description in enumerate(devices):
        place = functools.partial(DeviceArray.of, device=number)
        print(f"cuda:{number}: {description}: {try_device(place)}")
    if reason := _core.cuda_unavailable_reason():
        print(f"no GPU is used: {reason}")
