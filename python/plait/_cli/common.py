"""What the subcommands share: the choice of device, options and output files."""

import argparse
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from plait import _core
from plait._exchange import DeviceArray
from plait._outputs import Output, expect_apart, replacing_all


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    """Adds --device to `parser`."""
    parser.add_argument(
        "--device",
        choices=("auto", "cpu", "cuda"),
        default="auto",
        help="default: auto, a GPU if one can be used",
    )


def choose_device(asked: str) -> str:
    """Returns "cpu" or "cuda" for `asked`, the value of --device."""
    if asked == "cpu":
        return "cpu"
    reason = _core.cuda_unavailable_reason()
    if reason and asked == "cuda":
        raise ValueError(f"cannot use a GPU: {reason}")
    return "cpu" if reason else "cuda"


def to_device(array: NDArray[Any], device: str) -> Any:
    """Returns `array` on `device`, as Plait's functions take it. np.asarray brings it back."""
    return DeviceArray.of(array) if device == "cuda" else array


def at_least(least: int) -> Callable[[str], int]:
    """Returns the type of an option that takes a whole number of at least `least`."""

    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, got {text}")
        return int(text)

    return integer


def file_of(*endings: str) -> Callable[[str], Output]:
    """Makes the type of an option that names an output.

    Args:
        endings: Those of the kinds that the option can write. A name with no ending gets the first.

    Returns:
        A function for argparse's `type`, which refuses a name with another ending.
    """

    def output(text: str) -> Output:
        try:
            return Output(text, *endings)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return output


def outputs(
    inputs: Sequence[Path | None], *wanted: Output | None
) -> AbstractContextManager[list[Any]]:
    """Opens a command's outputs, as `replacing_all` does.

    Args:
        inputs: The files that the command reads, which no output may replace.
        wanted: The files to write, all different. None stands for one that was not asked for.

    Returns:
        A context that gives a binary file for each output, and None for None.
    """
    expect_apart(inputs, wanted)
    return replacing_all(*wanted)
