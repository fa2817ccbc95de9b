"""Label the points of scans with a saved network."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import plait
from plait._cli import common, reading_options, scan_options
from plait._cli.run import outputs
from plait._cli.run.fields import network_input
from plait._cli.run.picture import MOST_PANELS, draw_labels
from plait._cli.steps import Steps
from plait._files import printable
from plait._outputs import expect_apart
from plait._picture import Picture


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the options of `plait run` to `parser`."""

    def codes(text: str) -> list[int]:
        words = [word.strip() for word in text.split(",")]
        if not all(word.isdecimal() and int(word) < 256 for word in words):
            raise argparse.ArgumentTypeError(f"must be numbers from 0 to 255, got {text}")
        return [*map(int, words)]

    parser.add_argument("network", type=Path, help="a .plait file, saved with a voxel size")
    parser.add_argument("scans", type=Path, nargs="+", help="any files that `plait map` reads")
    parser.add_argument("-o", "--output", help="a LAS, LAZ, PLY, CSV or npz file, or a folder")
    parser.add_argument(
        "--format",
        choices=[ending[1:] for ending in outputs.ENDINGS],
        help="of the files in a folder; default: each scan's own, or else ply",
    )
    parser.add_argument("--plot", type=Path, help="draw the labels from above")
    parser.add_argument(
        "--codes",
        type=codes,
        metavar="2,6,...",
        help="the number to write for each class; default: its place, from 0",
    )
    parser.add_argument(
        "--fields",
        type=lambda text: [word.strip() for word in text.split(",")],
        metavar="A,B,...",
        help="the scan's columns to read as the network's fields, other than x, y and z",
    )
    parser.add_argument(
        "--result", type=common.at_least(0), help="which of several results holds the scores"
    )
    parser.add_argument(
        "--dtype",
        choices=("float16", "bfloat16", "float32", "float64"),
        help="to compute in; default: the saved type",
    )
    common.add_device_argument(parser)
    scan_options.add_arguments(parser)
    reading_options.add_arguments(parser)


def _scores_place(network: plait.Network, asked: int | None) -> int:
    """The place among the network's results of the one that scores each voxel's classes."""
    places = [
        place
        for place, (level, channels, _) in enumerate(network._results)
        if level == 0 and channels > 1 and channels == len(network.classes or range(channels))
    ]
    if not places:
        raise ValueError(
            "the network cannot label points: no result has a row for each of the input's voxels "
            "and a channel for each of two or more classes"
        )
    if asked in places or (asked is None and len(places) == 1):
        return places[0] if asked is None else asked
    raise ValueError(
        f"give --result {' or '.join(map(str, places))}, to say which holds the scores"
    )


def _best_classes(network: plait.Network, rows: NDArray[Any], place: int) -> NDArray[np.int32]:
    """Each point's class, or -1 if it has no voxel."""
    results, inverse = network.run_points(rows)
    scores = (results[place] if isinstance(results, list) else results).features
    if not np.isfinite(scores.max(axis=1)).all():
        raise ValueError(
            f"the network's scores are not finite in {scores.dtype}; "
            "check the scan's units, or give a wider --dtype"
        )
    labels: NDArray[np.int32] = np.append(scores.argmax(axis=1), -1).astype(np.int32)[inverse]
    return labels


def run(arguments: argparse.Namespace) -> None:
    """Labels the scans that `arguments` names, writes the outputs, and prints the counts."""
    device, scans, step = common.choose_device(arguments.device), arguments.scans, Steps()
    if arguments.plot and len(scans) > MOST_PANELS:
        raise ValueError(f"--plot draws at most {MOST_PANELS} scans, got {len(scans)}")
    picture = arguments.plot and Picture(arguments.plot)
    with step("load"):
        network = plait.Network(arguments.network, device, arguments.dtype)
    if network.voxel_size is None:
        raise ValueError(f"{arguments.network} takes no points; save it with a voxel_size")
    place = _scores_place(network, arguments.result)
    count = network._results[place][1]
    names = network.classes or [f"class {number}" for number in range(count)]
    codes = arguments.codes or range(count)
    if len(codes) != count:
        raise ValueError(f"--codes needs one for each of the {count} classes, got {len(codes)}")
    planned = outputs.planned(scans, arguments.output, arguments.format)
    inputs = [arguments.network, *scans]
    expect_apart(inputs, [*planned, picture])
    if planned[0] and outputs.is_folder(scans, arguments.output):
        Path(arguments.output).mkdir(exist_ok=True)

    reads_fields = not {*network.columns} <= {*"xyz"}
    totals = np.zeros(1 + count, np.int64)
    with common.outputs(inputs, picture) as (plot,):
        for number, (scan, output) in enumerate(zip(scans, planned, strict=True)):
            with outputs.opened(output) as file:
                with step("read", printable(scan.name)):
                    fields = reads_fields or outputs.needs_fields(scan, output)
                    cloud = scan_options.read(scan, arguments, fields)
                try:
                    with step("network"):
                        rows = network_input(cloud, network.columns, arguments.fields)
                        labels = _best_classes(network, rows, place)
                    if output:
                        with step("write"):
                            labelled = outputs.Labelled(scan, cloud, labels, names, codes)
                            outputs.write(file, output.ending, labelled)
                except ValueError as error:
                    raise ValueError(f"{scan}: {error}") from None
                totals += np.bincount(labels + 1, minlength=len(totals))
                if picture:
                    with step("plot"):
                        panel = (number, len(scans))
                        title = printable(scan.name)
                        draw_labels(picture.figure, panel, cloud.points, labels, names, title)
                        if number == len(scans) - 1:
                            picture.save(plot)

    print(f"points: {totals.sum()}")
    print(f"without a voxel: {totals[0]}")
    for code, name, total in zip(codes, names, totals[1:], strict=True):
        print(f"label {code} ({name if name.isprintable() else ascii(name)}): {total}")
    step.report(device)
