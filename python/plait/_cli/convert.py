"""Convert a sparse tensor file to another format, or to another kind of file."""

import argparse
import re
from pathlib import Path

from plait import _core
from plait._cli import common
from plait._cli.steps import Steps
from plait._exchange import DeviceArray
from plait._files import naming
from plait.sparse import NamedFormats, Tensor, TensorFormat
from plait.sparse._io import files

_VALUE_TYPES = ("float16", "float32", "float64", "complex64", "complex128", "int32", "int64")


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds to `parser` the arguments that name a sparse file, which `plait info` shares."""
    parser.add_argument("file", type=Path, help=".mtx or .tns, also as .gz, .bz2 or .xz, or .npz")
    parser.add_argument(
        "--index-base", type=int, choices=(0, 1), default=1, help="of a text file; default: 1"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the command's arguments to `parser`."""
    add_input_arguments(parser)
    parser.add_argument(
        "--to",
        metavar="FORMAT",
        help="CSR, 'BSRRight(4,4)' or '[i, j] -> (i: dense, j: compressed)'; default: the file's",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="only .npz keeps the format"
    )
    parser.add_argument("--dtype", choices=_VALUE_TYPES, help="default: the file's")
    parser.add_argument("--index-type", choices=("int32", "int64"), help="default: the file's")
    parser.add_argument("--drop-zeros", action="store_true", help="leave out explicit zeros")
    common.add_device_argument(parser)


def parse_format(text: str) -> TensorFormat:
    """Returns the format that `text`, the value of --to, names or writes out."""
    if text.lstrip().startswith("["):
        return TensorFormat.parse(text)
    call = re.fullmatch(r"([A-Za-z0-9]+)\s*(?:\(([-0-9,()\s]{0,200})\))?", text.strip())
    names = {name.lower(): name for name in vars(NamedFormats) if name[0].isupper()}
    if not call or call[1].lower() not in names:
        raise ValueError(
            f"--to must be a name such as CSR or 'BSRRight(4,4)', or a format written out, got "
            f"{text[:80]!r}. The names are {', '.join(names.values())}"
        )
    numbers = [int(number) for number in re.findall(r"-?[0-9]+", call[2] or "")]
    if any(abs(number) >= 2**63 for number in numbers):
        raise ValueError(f"--to has a number that does not fit int64: {text[:80]!r}")
    return TensorFormat._of(_core.named_format(names[call[1].lower()], numbers))


def print_heading(tensor: Tensor) -> None:
    """Prints the shape and the format of `tensor`."""
    name = tensor.tensor_format.name
    print(f"shape: {' x '.join(map(str, tensor.shape))}")
    print(f"format: {name if name.isprintable() else ascii(name)}")


def run(arguments: argparse.Namespace) -> None:
    """Runs the command with its parsed `arguments`."""
    tensor_format = None if arguments.to is None else parse_format(arguments.to)
    device = common.choose_device(arguments.device)
    with naming("cannot write", arguments.output):
        target = files.output_of(arguments.output)
    step = Steps()
    with common.outputs([arguments.file], target) as (output,):
        with step("read"):
            tensor = Tensor.from_file(arguments.file, arguments.index_base)
        if device == "cuda":
            with step("start-up and upload"):
                tensor = tensor._with_arrays(DeviceArray.of)
        with step("convert"):
            tensor = tensor.convert(
                tensor_format, arguments.index_type, arguments.dtype, arguments.drop_zeros
            )
        with step("write"), naming("cannot write", arguments.output):
            files.write(tensor, output, target.ending)

    print_heading(tensor)
    print(f"stored: {tensor.nse}")
    step.report(device)
    if tensor_format and target.ending != ".npz":
        print(f"note: {target.ending} holds entries only; write .npz to keep the format")
