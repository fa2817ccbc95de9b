"""Writes a network's file, which docs/network-format.md describes. C++ reads it."""

import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

VERSION = 1
_DTYPES = {"float16": "F16", "bfloat16": "BF16", "float32": "F32", "float64": "F64"}


class Operand(NamedTuple):
    """A packed array of little-endian values. `key` is its name in a state_dict, if it has one."""

    key: str | None
    dtype: str
    shape: tuple[int, ...]
    content: bytes


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False)


def network_file(
    graph: str, operands: Sequence[Operand], lists: Mapping[str, Sequence[Any]]
) -> bytes:
    """Returns the file of a `graph` and its `operands`, with `lists` as its other metadata."""
    metadata = {"format": "plait-network", "version": str(VERSION), "graph": graph}
    metadata |= {key: _json(values) for key, values in lists.items()}
    names = [f"{i}:{operand.key}" if operand.key else str(i) for i, operand in enumerate(operands)]

    crc = 0
    for key, value in sorted(metadata.items()):
        crc = zlib.crc32(f"{key}\0{value}\0".encode(), crc)
    for name, operand in zip(names, operands, strict=True):
        crc = zlib.crc32(f"{name}\0{_DTYPES[operand.dtype]}\0".encode(), crc)
        crc = zlib.crc32(operand.content, crc)

    header: dict[str, Any] = {"__metadata__": {**metadata, "crc32": str(crc)}}
    # The widest types come first, so that every tensor is aligned for readers that map the file.
    placed = sorted(zip(names, operands, strict=True), key=lambda pair: -int(pair[1].dtype[-2:]))
    end = 0
    for name, (_, dtype, shape, content) in placed:
        offsets = [end, end := end + len(content)]
        header[name] = {"dtype": _DTYPES[dtype], "shape": shape, "data_offsets": offsets}
    text = _json(header).encode()
    text += b" " * (-len(text) % 8)
    return b"".join([len(text).to_bytes(8, "little"), text, *(o.content for _, o in placed)])
