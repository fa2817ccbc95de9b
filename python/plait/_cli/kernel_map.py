"""Voxelize a point cloud and build its kernel map."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import plait
from plait._cli import common, reading_options, scan_options
from plait._cli.steps import Steps
from plait._files import printable
from plait._picture import Picture

FORMAT_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the options of `plait map` to `parser`."""
    parser.add_argument("file", type=Path, help=".bin, PCD, PLY, LAS, E57, PTX, a table or npy")
    parser.add_argument("--voxel-size", type=float, required=True, help="in the file's units")
    parser.add_argument("--kernel-size", type=int, default=3, help="default: 3")
    scan_options.add_arguments(parser)
    reading_options.add_arguments(parser)
    common.add_device_argument(parser)
    parser.add_argument(
        "-o", "--output", type=common.file_of(".npz"), help="write the arrays to this .npz"
    )
    parser.add_argument("--plot", type=Path, help="draw the voxels from above")


def draw(
    figure: Any, cells: NDArray[Any], neighbors: NDArray[Any], size: float, title: str
) -> None:
    """Draws the voxels from above. Each pixel shows the most neighbours of any voxel under it.

    Args:
        figure: An empty matplotlib figure.
        cells: The voxels' [N, 3] coordinates.
        neighbors: How many neighbours each voxel has.
        size: A voxel's side, in the file's units.
        title: The text above the picture.
    """
    axes = figure.add_subplot(xlabel="x", ylabel="y", facecolor="black")
    axes.set_title(title, parse_math=False)
    if len(cells) == 0:
        return
    low = cells[:, :2].min(axis=0).astype(np.int64)
    cells_per_pixel = int((cells[:, :2].max(axis=0) - low).max()) // 800 + 1
    x, y = ((cells[:, :2] - low) // cells_per_pixel).T
    image = np.full((y.max() + 1, x.max() + 1), -1)
    np.maximum.at(image, (y, x), neighbors)
    high = low + np.array(image.shape[::-1]) * cells_per_pixel
    shown = axes.imshow(
        np.ma.masked_less(image, 0),
        cmap="turbo",
        vmin=-0.1 * max(image.max(), 1),  # the darkest colours would vanish into the background
        vmax=max(image.max(), 1),
        origin="lower",
        extent=np.array([low[0], high[0], low[1], high[1]]) * size,
        interpolation="nearest",
    )
    ticks = range(0, image.max() + 1, image.max() // 8 + 1)
    figure.colorbar(shown, label="neighbours", shrink=0.7, ticks=ticks).ax.set_ylim(bottom=0)


def run(arguments: argparse.Namespace) -> None:
    """Maps the file that `arguments` names, writes the outputs, and prints the counts."""
    device = common.choose_device(arguments.device)
    offsets = plait.kernel_offsets(3, arguments.kernel_size)
    picture = arguments.plot and Picture(arguments.plot)
    step = Steps()
    with common.outputs([arguments.file], arguments.output, picture) as (output, plot):
        with step("read"):
            points = scan_options.read(arguments.file, arguments, fields=False).points
        if device == "cuda":
            with step("start-up and upload"):
                points = common.to_device(points, device)
        with step("voxelize"):
            voxels = plait.voxelize(points, arguments.voxel_size)
        with step("map"):
            cells = voxels.coordinates
            kernel_map = plait.query_sorted_index_with_offsets(
                cells, cells, offsets, validate=False
            )
        with step("count"):
            cells, inverse, kernel_map = map(np.asarray, (cells, voxels.inverse, kernel_map))
            hits = np.zeros(len(cells), np.int32)
            for row in kernel_map:
                hits += row >= 0

        if output:
            with step("write"):
                np.savez(
                    output,
                    version=FORMAT_VERSION,
                    coordinates=cells,
                    offsets=offsets,
                    kernel_map=kernel_map,
                    inverse=inverse,
                    voxel_size=arguments.voxel_size,
                )
        if picture:
            with step("plot"):
                name = printable(arguments.file.name)
                title = f"{name}: {len(cells):,} voxels of {arguments.voxel_size:g}"
                draw(picture.figure, cells, hits - 1, arguments.voxel_size, title)
                picture.save(plot)

    print(f"points: {len(inverse)}")
    print(f"non-finite: {np.count_nonzero(inverse < 0)}")
    print(f"voxels: {len(cells)}")
    print(f"hits: {hits.sum(dtype=np.int64)}")
    step.report(device)
