"""Find the exact nearest neighbours of each row of a table or point cloud."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import plait
from plait._cli import common
from plait._cli.channels import Channels, add_channel_arguments
from plait._cli.steps import Steps
from plait._progress import pieces
from plait.io._points import CLOUD_SUFFIXES
from plait.io._table import TABLE_SUFFIXES

FORMAT_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="the references: FCS, CSV, npy or a point cloud")
    parser.add_argument("-k", type=common.at_least(1), default=16, help="default: 16")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--queries", type=Path, help="default: the references themselves")
    source.add_argument("--exclude-self", action="store_true", help="no row is its own neighbour")
    parser.add_argument(
        "--metric",
        choices=("sqeuclidean", "euclidean"),
        default="sqeuclidean",
        help="default: sqeuclidean, the squared distance",
    )
    add_channel_arguments(parser, "all")
    common.add_columns_argument(parser)
    common.add_device_argument(parser)
    parser.add_argument(
        "-o", "--output", type=common.file_of(".npz"), required=True, help="the .npz to write"
    )


def read(
    path: Path, arguments: argparse.Namespace, like: list[str] | None = None
) -> tuple[NDArray[Any], list[str]]:
    """Rows, and their columns' names if they have any. Named columns are matched to `like`."""
    suffix = path.suffix.lower()
    if suffix in CLOUD_SUFFIXES and suffix not in TABLE_SUFFIXES:
        if arguments.channels or arguments.arcsinh or arguments.compensate:
            raise ValueError(f"--channels, --arcsinh and --compensate need a table, got {path}")
        columns = arguments.columns if suffix == ".bin" else None
        return plait.io.read_points(path, columns=columns).points, ["x", "y", "z"]
    table = Channels(path, arguments.compensate)
    if arguments.channels:
        names = table.split(arguments.channels)
    else:
        names = like if like and not table.unnamed else table.measured()
    return table.take(names, arguments.arcsinh), [] if table.unnamed else names


def search(
    queries: NDArray[Any], references: NDArray[Any], arguments: argparse.Namespace, device: str
) -> list[NDArray[Any]]:
    k, metric = arguments.k, arguments.metric
    known = common.to_device(references, device)
    if max(len(queries), 1) * k >= 2**59:
        raise MemoryError(f"{k} neighbours of {len(queries)} queries do not fit in memory")
    if arguments.exclude_self:
        found = plait.knn(known, known, k, metric=metric, exclude_self=True)
        return [np.asarray(part) for part in found]
    results = [np.empty((len(queries), k), dtype) for dtype in (queries.dtype, np.int64)]
    index = plait.KnnIndex(known)
    for rows in pieces(len(queries), max((1 << 24 if device == "cuda" else 1 << 19) // k, 1)):
        found = index.query(common.to_device(queries[rows], device), k, metric=metric)
        for result, part in zip(results, found, strict=True):
            result[rows] = np.asarray(part)
    return results


def run(arguments: argparse.Namespace) -> None:
    inputs = [arguments.file, arguments.queries or arguments.file]
    if arguments.columns is not None and all(path.suffix.lower() != ".bin" for path in inputs):
        raise ValueError("--columns applies only to headerless .bin files")
    device = common.choose_device(arguments.device)
    step = Steps()
    with common.outputs(inputs, arguments.output) as (output,):
        with step("read"):
            references, names = read(arguments.file, arguments)
        queries = references
        if arguments.queries:
            with step("read", "queries"):
                queries, _ = read(arguments.queries, arguments, names)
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
    print(
        f"dimensions: {references.shape[1]}", *([f"({', '.join(names)[:2000]})"] if names else [])
    )
    step.report(device)
