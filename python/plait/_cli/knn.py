"""Find the exact nearest neighbours of each row of a table or point cloud."""

import argparse
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

import plait
from plait._cli import channel_options, common, scan_options
from plait._cli.steps import Steps
from plait._files import kind_of
from plait._knn import Metric
from plait._progress import pieces
from plait.cytometry import Channel, Transform
from plait.cytometry._channels import one_line
from plait.cytometry._files import Files
from plait.cytometry._options import Options
from plait.cytometry._reader import TableReader
from plait.io._points import CLOUD_SUFFIXES
from plait.io._table import TABLE_SUFFIXES

FORMAT_VERSION = 1

_CHANNEL_OPTIONS = ("channels", "exclude", "arcsinh", "logicle", "compensate", "spillover")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the command's options to `parser`."""
    file = parser.add_argument(
        "file", type=Path, help="the references: FCS, CSV, npy or a point cloud"
    )
    parser.add_argument("-k", type=common.at_least(1), default=16, help="default: 16")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--queries", type=Path, help="default: the references themselves")
    source.add_argument("--exclude-self", action="store_true", help="no row is its own neighbour")
    parser.add_argument(
        "--metric",
        choices=get_args(Metric),
        default="sqeuclidean",
        help="default: sqeuclidean, the squared distance; cosine gives 1 - cos; "
        "inner_product lists the largest first",
    )
    channel_options.add_arguments(parser, file)
    scan_options.add_arguments(parser)
    common.add_device_argument(parser)
    parser.add_argument(
        "-o", "--output", type=common.file_of(".npz"), required=True, help="the .npz to write"
    )


def read(
    place: int, reader: TableReader, arguments: argparse.Namespace, like: list[Channel]
) -> tuple[NDArray[Any], list[Channel]]:
    """Reads the references or the queries.

    Args:
        place: 0 for the references, or 1 for the queries. Each is a table or a point cloud.
        reader: What reads and compares tables.
        arguments: The command's options.
        like: The references' named columns, to which named columns are matched.

    Returns:
        The rows, and their columns if those have names.
    """
    path = arguments.queries if place else arguments.file
    suffix = kind_of(path)
    if arguments.axes or (suffix in CLOUD_SUFFIXES and suffix not in TABLE_SUFFIXES):
        for option in _CHANNEL_OPTIONS:
            if getattr(arguments, option) not in (None, False, ["none"]):
                raise ValueError(f"--{option} needs a table, but {path} is read as points")
        columns = arguments.columns if suffix == ".bin" else None
        options = reader.files.reading_options(path)
        cloud = plait.io.read_points(
            path, columns=columns, axes=arguments.axes, fields=False, **options
        )
        return cloud.points, [Channel(axis, axis, "", Transform()) for axis in "xyz"]
    table = reader.read(place)
    named = like and not table.unnamed and not arguments.channels
    names = [channel.word for channel in like] if named else reader.choose(table)
    channels = reader.describe(table, names)
    rows = table.take(reader.columns(table, names), [channel.transform for channel in channels])
    return rows, [] if table.unnamed else channels


def search(
    queries: NDArray[Any], references: NDArray[Any], arguments: argparse.Namespace, device: str
) -> list[NDArray[Any]]:
    """Finds the neighbours, a piece of the queries at a time so that progress shows.

    Args:
        queries: The rows to find neighbours for.
        references: The rows to find them among, of the same type.
        arguments: The command's options.
        device: "cpu" or "cuda".

    Returns:
        The distances and the indices, each [len(queries), k].
    """
    k, metric = arguments.k, arguments.metric
    known = common.to_device(references, device)
    if max(len(queries), 1) * k >= 2**59:
        raise MemoryError(f"{k} neighbours of {len(queries)} queries do not fit in memory")
    if arguments.exclude_self:
        found = plait.knn(known, known, k, metric=metric, exclude_self=True)
        return [np.asarray(part) for part in found]
    results = [np.empty((len(queries), k), dtype) for dtype in (queries.dtype, np.int64)]
    index = plait.KnnIndex(known, metric=metric)
    for rows in pieces(len(queries), max((1 << 24 if device == "cuda" else 1 << 19) // k, 1)):
        found = index.query(common.to_device(queries[rows], device), k)
        for result, part in zip(results, found, strict=True):
            result[rows] = np.asarray(part)
    return results


def run(arguments: argparse.Namespace) -> None:
    """Runs the command with its parsed `arguments`."""
    inputs = [arguments.file, arguments.queries or arguments.file]
    if arguments.columns is not None and all(path.suffix.lower() != ".bin" for path in inputs):
        raise ValueError("--columns applies only to headerless .bin files")
    device = common.choose_device(arguments.device)
    reader = TableReader(Files(inputs, Options.of(**channel_options.chosen(arguments))))
    step = Steps()
    with common.outputs(inputs, arguments.output) as (output,):
        with step("read"):
            references, channels = read(0, reader, arguments, [])
        queries = references
        if arguments.queries:
            with step("read", "queries"):
                queries, _ = read(1, reader, arguments, channels)
        reader.finish()
        if queries.shape[1] != references.shape[1]:
            raise ValueError(
                f"the dimensions differ: {inputs[1]} has {queries.shape[1]} columns, "
                f"and {inputs[0]} has {references.shape[1]}"
            )
        dtype = np.float32 if queries.dtype == references.dtype == np.float32 else np.float64
        with step("search"):
            queries, references = (rows.astype(dtype, copy=False) for rows in (queries, references))
            distances, indices = search(queries, references, arguments, device)
        with step("write"):
            np.savez(
                output,
                version=FORMAT_VERSION,
                distances=distances,
                indices=indices,
                metric=arguments.metric,
            )

    print(f"references: {len(references)}")
    print(f"queries: {len(queries)}")
    print(f"without neighbours: {np.count_nonzero(indices[:, 0] < 0)}")
    names = ", ".join(channel.word for channel in channels)
    listed = [f"({one_line(names[:2000])})"] if names else []
    print(f"dimensions: {references.shape[1]}", *listed)
    for name, choice in reader.choices(channels).items():
        print(f"{name}: {choice}")
    step.report(device)
