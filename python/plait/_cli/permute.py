"""Reorder the axes of an array in a .npy file."""

import argparse
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import plait
from plait._cli import common
from plait._cli.steps import Steps
from plait._files import naming
from plait._permute_bits import carrier_of
from plait.io._numpy_files import map_npy


def _axes(text: str) -> list[int] | str:
    if "->" in text:
        return text
    try:
        return [int(part) for part in text.strip().strip("()[]").replace(",", " ").split()]
    except ValueError:
        wanted = "integers such as 0,2,3,1, or letters in quotes such as 'nchw->nhwc'"
        raise argparse.ArgumentTypeError(f"must be {wanted}, got {text!r}") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the options of `plait permute` to `parser`."""
    parser.add_argument("file", type=Path, help="a .npy file")
    parser.add_argument("--axes", type=_axes, required=True, help="0,2,3,1 or 'nchw->nhwc'")
    parser.add_argument("--op", default="identity", help="an operator, such as relu or exp")
    parser.add_argument("--alpha", type=complex, default=1, help="a factor, applied after --op")
    parser.add_argument("--add", type=Path, help="a .npy file of the result's shape, to add to it")
    parser.add_argument("--beta", type=complex, help="the factor of --add; default: 1")
    parser.add_argument("--dtype", help="the result's type; default: that of --add or the input")
    common.add_device_argument(parser)
    parser.add_argument(
        "-o", "--output", type=common.file_of(".npy"), required=True, help="the .npy file to write"
    )


def _read(path: Path) -> NDArray[Any]:
    with naming("read", path):
        return map_npy(path)


def run(arguments: argparse.Namespace) -> None:
    """Permutes the file that `arguments` names, writes the result, and prints both shapes."""
    if arguments.beta is not None and arguments.add is None:
        raise ValueError("--beta needs --add, the file that it scales")
    device = common.choose_device(arguments.device)
    step = Steps()
    with common.outputs([arguments.file, arguments.add], arguments.output) as (output,):
        array = _read(arguments.file)
        if carrier_of(array.dtype) is not None and arguments.device == "auto":
            device = "cpu"  # only numeric types can be uploaded
        with step("permute"):
            options = {"alpha": arguments.alpha, "op": arguments.op, "dtype": arguments.dtype}
            if arguments.add is not None:
                added = _read(arguments.add)
                copy = np.array(added, added.dtype.newbyteorder("="), order="C")
                options["out"] = common.to_device(copy, device)
                options["beta"] = 1 if arguments.beta is None else arguments.beta
            source = common.to_device(array, device)
            result = np.asarray(plait.permute(source, arguments.axes, **options))
        with step("write"):
            # To a real file NumPy writes in one call, which Ctrl-C cannot stop.
            np.save(SimpleNamespace(write=output.write), result, allow_pickle=False)
    print(f"input: {array.dtype} {array.shape}\noutput: {result.dtype} {result.shape}")
    step.report(device)
