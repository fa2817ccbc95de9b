"""Reorder the axes of an array in a .npy file."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import plait
from plait._cli import common
from plait._files import naming, parsing, replacing
from plait._permute_bits import carrier_of

NAME = "permute"


def _axes(text: str) -> list[int] | str:
    if "->" in text:
        return text
    try:
        return [int(part) for part in text.strip().strip("()[]").replace(",", " ").split()]
    except ValueError:
        wanted = "integers such as 0,2,3,1, or letters in quotes such as 'nchw->nhwc'"
        raise argparse.ArgumentTypeError(f"must be {wanted}, got {text!r}") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a .npy file")
    parser.add_argument("--axes", type=_axes, required=True, help="0,2,3,1 or 'nchw->nhwc'")
    parser.add_argument("--op", default="identity", help="an operator, such as relu or exp")
    parser.add_argument("--alpha", type=complex, default=1, help="a factor, applied after --op")
    parser.add_argument("--dtype", help="the result's type; default: the input's")
    common.add_device_argument(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the .npy file to write")


def read(path: Path) -> NDArray[Any]:
    """Mapping the file checks its length before any memory is spent on its header's shape."""
    path.open("rb").close()  # a missing file is not a malformed one
    with naming("read", path), parsing(".npy"):
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))  # type: ignore[no-untyped-call,unused-ignore]


def run(arguments: argparse.Namespace) -> None:
    common.expect_distinct([arguments.file], [arguments.output])
    device = common.choose_device(arguments.device)
    watch = common.Stopwatch()
    array = read(arguments.file)
    if carrier_of(array.dtype) is not None and arguments.device == "auto":
        device = "cpu"  # only numeric types can be uploaded
    with replacing(arguments.output) as file:
        with watch.step("permute"):
            options = {"alpha": arguments.alpha, "op": arguments.op, "dtype": arguments.dtype}
            source = common.to_device(array, device)
            result = np.asarray(plait.permute(source, arguments.axes, **options))
        with watch.step("write"):
            np.save(file, result, allow_pickle=False)
    print(f"input: {array.dtype} {array.shape}\noutput: {result.dtype} {result.shape}")
    print(f"device: {device}")
    watch.report()
