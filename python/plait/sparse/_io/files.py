"""Tensors in files. The name's ending decides the kind."""

from __future__ import annotations

import gzip
import io
from collections import deque
from pathlib import Path
from typing import BinaryIO

from plait._arguments import checked, integer
from plait._files import AnyPath, naming, parsing
from plait._outputs import replacing
from plait._progress import report
from plait.sparse._io import npz, text
from plait.sparse._tensor import Tensor

_ENDINGS = (".mtx", ".tns", ".mtx.gz", ".tns.gz", ".npz")
_STRETCH_MIB = 128


def ending_of(path: Path) -> str:
    for ending in _ENDINGS:
        if path.name.lower().endswith(ending):
            return ending
    raise ValueError(f"the name must end in {', '.join(_ENDINGS[:-1])} or {_ENDINGS[-1]}")


def _contents(path: Path) -> bytes:
    """Unpacked, if it is gzip, whatever its name says."""
    with path.open("rb") as file:
        if not file.peek(2).startswith(b"\x1f\x8b"):
            return file.read()
        text, size = io.BytesIO(), path.stat().st_size
        # The limit holds for each stretch, so the time to a refusal does not grow with the file.
        places = deque([0], maxlen=_STRETCH_MIB + 1)
        with gzip.GzipFile(fileobj=file) as packed:
            while len(places) <= _STRETCH_MIB or places[-1] - places[0] >= 1 << 20:
                with parsing("gzip"):
                    if not text.write(packed.read(1 << 20)):
                        return text.getvalue()
                places.append(file.tell())
                report(places[-1], size)
    raise ValueError(
        f"1 MiB of it unpacks to over {_STRETCH_MIB} MiB; if that is right, gunzip it first"
    )


def from_file(path: AnyPath, index_base: int = 1) -> Tensor:
    path = Path(path)
    index_base = checked("Tensor.from_file: index_base", integer, index_base)
    with naming("Tensor.from_file", path):
        if index_base not in (0, 1):
            raise ValueError(f"index_base must be 0 or 1, got {index_base}")
        ending = ending_of(path)
        if ending == ".npz":
            return npz.read(path)
        if ending.startswith(".mtx"):
            return text.read_matrix_market(_contents(path), index_base)
        return text.read_frostt(_contents(path), index_base)


def write(tensor: Tensor, file: BinaryIO, ending: str) -> None:
    tensor = tensor.to("cpu")
    if ending == ".npz":
        npz.write(tensor, file)
        return
    is_matrix = ending.startswith(".mtx")
    pieces = (text.matrix_market_text if is_matrix else text.frostt_text)(tensor)
    if ending.endswith(".gz"):
        with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
            packed.writelines(pieces)
    else:
        file.writelines(pieces)


def to_file(tensor: Tensor, path: AnyPath) -> None:
    path = Path(path)
    with naming("Tensor.to_file", path):
        ending = ending_of(path)
        with replacing(path) as file:
            write(tensor, file, ending)
