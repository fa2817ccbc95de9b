"""Morton and Hilbert keys of 10M 3-D cells, beside the array operations that users write."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import plait
from bench.harness import Bench, Row
from bench.subjects.coords import equal_to

COUNT, DEPTH, CLOUDS = 10_000_000, 16, 8
SPREAD = (
    (16, 0x0000FF0000FF),
    (8, 0x00F00F00F00F),
    (4, 0x0C30C30C30C3),
    (2, 0x249249249249),
)


def morton(columns: list[Any]) -> Any:
    """Of three int64 columns of NumPy or PyTorch."""
    key = 0
    for bits in columns:
        for shift, mask in SPREAD:
            bits = (bits | bits << shift) & mask
        key = key << 1 | bits
    return key


def hilbert(columns: list[Any]) -> Any:
    c = list(columns)
    for level in range(DEPTH - 1, 0, -1):
        for axis in range(3):
            invert = -(c[axis] >> level & 1) & ((1 << level) - 1)
            exchange = (c[0] ^ c[axis]) & (invert ^ ((1 << level) - 1))
            c[axis] = c[axis] ^ exchange
            c[0] = c[0] ^ exchange ^ invert
    key = morton(c)
    for shift in (1, 2, 4, 8, 16, 32):
        key ^= key >> shift
    return key


def run(bench: Bench) -> Iterator[Row]:
    count, name = (COUNT, "10M cells") if bench.cuda else (COUNT // 10, "1M cells")
    if not bench.only.search(name):
        return
    cells = bench.array(np.random.default_rng(0).integers(2**DEPTH, size=(count, 3), dtype="i4"))
    columns = [column.long() if bench.cuda else column.astype(np.int64) for column in cells.T]
    boundaries = bench.array(np.arange(CLOUDS + 1) * (count // CLOUDS))
    prefixes = bench.array(np.arange(CLOUDS).repeat(count // CLOUDS) << 3 * DEPTH)
    row = partial(bench.row, floor_bytes=20 * count)
    curves: dict[Any, Any] = {"morton": morton, "hilbert": hilbert}
    for curve, by_hand in curves.items():
        keys = by_hand(columns)
        encode = partial(plait.curve_keys, cells, DEPTH, curve, validate=False)
        rivals = {"PyTorch" if bench.cuda else "NumPy": partial(by_hand, columns)}
        yield row(f"{curve} keys", name, encode, equal_to(keys), rivals=rivals)
        yield row("  with checks", name, partial(encode, validate=True), equal_to(keys))
        batched = partial(encode, batch_dims=boundaries)
        yield row(f"  in {CLOUDS} clouds", name, batched, equal_to(keys | prefixes))
        decode = partial(plait.curve_coordinates, keys, 3, DEPTH, curve, validate=False)
        yield row(f"{curve} coordinates", name, decode, equal_to(cells))
