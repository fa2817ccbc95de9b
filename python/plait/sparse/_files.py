"""Tensors in files. The name's ending decides the kind."""

from __future__ import annotations

import gzip
from pathlib import Path
from typing import BinaryIO

from plait import _exchange
from plait._files import AnyPath, naming, parsing, replacing
from plait.sparse import _files_npz, _files_text
from plait.sparse._tensor import Tensor

_ENDINGS = (".mtx", ".tns", ".mtx.gz", ".tns.gz", ".npz")


def ending_of(path: Path) -> str:
    for ending in _ENDINGS:
        if path.name.lower().endswith(ending):
            return ending
    raise ValueError(f"the name must end in {', '.join(_ENDINGS[:-1])} or {_ENDINGS[-1]}")


def from_file(path: AnyPath, index_base: int = 1) -> Tensor:
    path = Path(path)
    with naming("Tensor.from_file", path):
        if _exchange.integer(index_base) not in (0, 1):
            raise ValueError(f"index_base must be 0 or 1, got {index_base}")
        ending = ending_of(path)
        if ending == ".npz":
            return _files_npz.read(path)
        text = path.read_bytes()
        if text.startswith(b"\x1f\x8b"):
            with parsing("gzip"):
                text = gzip.decompress(text)
        if ending.startswith(".mtx"):
            return _files_text.read_matrix_market(text, int(index_base))
        return _files_text.read_frostt(text, int(index_base))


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
