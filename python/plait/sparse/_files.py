"""Tensors in files. The name's ending decides the kind."""

from __future__ import annotations

import gzip
import io
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

from plait._files import AnyPath, integer_option, most_expansion, naming, parsing, replacing
from plait._progress import report
from plait.sparse import _files_npz, _files_text
from plait.sparse._tensor import Tensor

_ENDINGS = (".mtx", ".tns", ".mtx.gz", ".tns.gz", ".npz")


def ending_of(path: Path) -> str:
    for ending in _ENDINGS:
        if path.name.lower().endswith(ending):
            return ending
    raise ValueError(f"the name must end in {', '.join(_ENDINGS[:-1])} or {_ENDINGS[-1]}")


def _contents(path: Path) -> bytes:
    """Unpacked, if it is gzip, whatever its name says."""
    size = path.stat().st_size
    with path.open("rb") as file:
        packed = file.peek(2).startswith(b"\x1f\x8b")
        source = gzip.GzipFile(fileobj=file) if packed else file
        text = io.BytesIO()
        while not packed or text.tell() <= most_expansion(size):
            with parsing("gzip") if packed else nullcontext():
                if not text.write(source.read(1 << 22)):
                    return text.getvalue()
            if packed and size:
                report(file.tell(), size)
    raise ValueError(
        f"its {size} bytes unpack to over {most_expansion(size)}; if that is right, gunzip it first"
    )


def from_file(path: AnyPath, index_base: int = 1) -> Tensor:
    path = Path(path)
    index_base = integer_option("Tensor.from_file", "index_base", index_base)
    with naming("Tensor.from_file", path):
        if index_base not in (0, 1):
            raise ValueError(f"index_base must be 0 or 1, got {index_base}")
        ending = ending_of(path)
        if ending == ".npz":
            return _files_npz.read(path)
        if ending.startswith(".mtx"):
            return _files_text.read_matrix_market(_contents(path), index_base)
        return _files_text.read_frostt(_contents(path), index_base)


def write(tensor: Tensor, file: BinaryIO, ending: str) -> None:
    tensor = tensor.to("cpu")
    if ending == ".npz":
        _files_npz.write(tensor, file)
        return
    is_matrix = ending.startswith(".mtx")
    pieces = (_files_text.matrix_market_text if is_matrix else _files_text.frostt_text)(tensor)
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
