"""Tensors in files. The name's ending decides the kind."""

from __future__ import annotations

import codecs
import gzip
import importlib
from pathlib import Path
from typing import BinaryIO

from plait._arguments import checked, integer
from plait._files import COMPRESSIONS, AnyPath, as_utf8, kind_of, naming, unix_lines, unpacked
from plait._outputs import Output, replacing
from plait.sparse._constructors import T
from plait.sparse._io import npz, text
from plait.sparse._storage import BaseTensor

_TEXT_ENDINGS = [kind + packing for kind in (".mtx", ".tns") for packing in ("", *COMPRESSIONS)]


def ending_of(path: Path) -> str:
    """Returns the ending of `path` in lower case, such as ".mtx.gz". Other kinds are refused."""
    for ending in (*_TEXT_ENDINGS, ".npz"):
        if path.name.lower().endswith(ending):
            return ending
    raise ValueError(
        f"the name must end in .mtx or .tns, which {' or '.join(COMPRESSIONS)} may follow, or .npz"
    )


def output_of(path: Path) -> Output:
    """Returns `path` as an output of the kind that its ending names."""
    return Output(path, ending_of(path))


def _text_of(path: Path) -> bytes:
    """Returns the file's text, with ASCII's bytes for its numbers and line feeds between lines."""
    content = unpacked(path)
    if content.startswith(b"\x1f\x8b"):
        raise ValueError("it is compressed with gzip; add .gz to its name")
    # Comments are skipped unread, so of the usual encodings only UTF-16 has to be decoded.
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = as_utf8(content)
    return unix_lines(content.removeprefix(codecs.BOM_UTF8))


def from_file(cls: type[T], path: AnyPath, index_base: int = 1) -> T:
    """Returns the tensor that `Tensor.from_file` promises."""
    path = Path(path)
    index_base = checked("Tensor.from_file: index_base", integer, index_base)
    with naming("Tensor.from_file", path):
        if index_base not in (0, 1):
            raise ValueError(f"index_base must be 0 or 1, got {index_base}")
        if ending_of(path) == ".npz":
            return npz.read(cls, path)
        read = text.read_matrix_market if kind_of(path) == ".mtx" else text.read_frostt
        return read(cls, _text_of(path), index_base)


def write(tensor: BaseTensor, file: BinaryIO, ending: str) -> None:
    """Writes `tensor` to the open `file`, as the kind that `ending` names."""
    if ending == ".npz":
        npz.write(tensor, file)
        return
    kind, packing = ending[:4], ending[4:]
    pieces = (text.matrix_market_text if kind == ".mtx" else text.frostt_text)(tensor)
    if not packing:
        file.writelines(pieces)
        return
    with (
        gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)  # with no name and no date
        if packing == ".gz"
        else importlib.import_module(COMPRESSIONS[packing]).open(file, "wb")
    ) as packed:
        packed.writelines(pieces)


def to_file(tensor: BaseTensor, path: AnyPath) -> None:
    """Does what `Tensor.to_file` promises."""
    path = Path(path)
    with naming("Tensor.to_file", path):
        output = output_of(path)
        with replacing(output) as file:
            write(tensor, file, output.ending)
