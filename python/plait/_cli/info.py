"""Describe an FCS file's channels, or a sparse tensor and its bytes in each common format."""

import argparse
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._cli import common, info_fcs
from plait._cli.convert import add_input_arguments, print_heading
from plait._cli.reading_options import add_dataset_argument
from plait._cli.steps import Steps
from plait._picture import Picture
from plait.io._table import is_fcs_file
from plait.sparse import Tensor
from plait.sparse._io.draw import draw_on
from plait.sparse._io.entries import entries_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the command's options to `parser`."""
    parser.epilog = "The file may also be an FCS or LMD file."
    add_input_arguments(parser)
    add_dataset_argument(parser)
    parser.add_argument("--plot", type=Path, help="draw a sparse tensor's pattern")


def _distinct(*axes: NDArray[Any]) -> int:
    ones = np.ones(len(axes[0]), np.int32)
    rows = np.stack(axes, axis=1, dtype=np.int64)
    shape = [int(axis.max(initial=0)) + 1 for axis in axes]
    return Tensor.from_coo(rows, ones, shape, validate=False).nse


def count_elements(shape: tuple[int, ...], axes: list[NDArray[Any]]) -> dict[str, tuple[int, int]]:
    """Counts what each common format would store. None is built, since it might not fit.

    Args:
        shape: The tensor's.
        axes: The entries' coordinates, an array for each axis.

    Returns:
        The numbers of indices and of values, by the format's name.
    """
    rank = len(shape)
    if rank == 0:
        return {"Scalar": (0, 1)}
    count = len(axes[0])
    if rank != 2:
        prefixes = [_distinct(*axes[:level]) for level in range(1, rank)]
        return {
            f"DensedRight({rank})": (0, math.prod(shape)),
            f"COOd({rank})": (2 + rank * count, count),
            f"CSFd({rank})": (2 + sum(2 * parents + 1 for parents in prefixes) + count, count),
        }
    height, width = shape
    rows, columns = (axis.astype(np.int64) for axis in axes)
    diagonals = len(np.unique(columns - rows))
    elements = {
        "DenseMatrixRight": (0, height * width),
        "COO": (2 + 2 * count, count),
        "CSR": (height + 1 + count, count),
        "CSC": (width + 1 + count, count),
        "DCSR": (3 + 2 * _distinct(rows) + count, count),
        "DCSC": (3 + 2 * _distinct(columns) + count, count),
        "DIAI": (2 + diagonals, diagonals * height),
        "DIAJ": (2 + diagonals, diagonals * width),
    }
    for side in (2, 4, 8):
        blocks = _distinct(rows // side, columns // side)
        elements[f"BSRRight({side},{side})"] = (-(-height // side) + 1 + blocks, blocks * side**2)
    return elements


def run(arguments: argparse.Namespace) -> None:
    """Runs the command with its parsed `arguments`."""
    if is_fcs_file(arguments.file):
        if arguments.plot:
            raise ValueError("--plot draws a sparse tensor; plait embed draws an FCS file")
        info_fcs.describe(arguments.file, arguments.dataset)
        return
    if arguments.dataset is not None:
        raise ValueError("--dataset applies only to FCS files")
    picture = arguments.plot and Picture(arguments.plot)
    step = Steps()
    with common.outputs([arguments.file], picture) as (plot,):
        with step("read"):
            tensor = Tensor.from_file(arguments.file, arguments.index_base)
        with step("count"):
            axes, values = entries_of(tensor)
            index_size, value_size = np.dtype(tensor.index_type).itemsize, tensor.val.itemsize
            sizes = {
                name: indices * index_size + slots * value_size
                for name, (indices, slots) in count_elements(tensor.shape, axes).items()
            }
        if picture:
            with step("plot"):
                draw_on(picture.figure, tensor, arguments.file.name)
                picture.save(plot)

    print_heading(tensor)
    print(f"values: {tensor.dtype}")
    print(f"indices: {tensor.index_type}")
    print(f"stored: {tensor.nse}")
    print(f"entries: {len(values)}")
    print(f"nonzero: {np.count_nonzero(values)}")
    print(f"density: {len(values) / max(1, tensor.size):.3g}")
    print("bytes:")
    digits, least = len(str(max(sizes.values()))), min(sizes.values())
    for name, size in sizes.items():
        print(f"  {name:<17}{size:>{digits}}{'  (least)' if size == least else ''}")
