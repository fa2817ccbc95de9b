"""Writes FCS 3.1: list mode, with scale values as little-endian float32."""

import math
import re
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from plait import _core
from plait._files import AnyPath
from plait._outputs import Output, replacing
from plait._progress import pieces
from plait.io._fcs_scale import Scale, scale_of, to_scale_values
from plait.io._fcs_text import HEADER_BYTES, MOST_IN_HEADER, Keywords
from plait.io._spillover import Spillover, spillover_of
from plait.io._table import STATE, Table, checked_table

WRITER = "plait_version"  # the keyword that marks a file as written here

_DELIMITERS = "/\f" + "".join(map(chr, range(14, 28)))
# The standard's keywords that describe the sample, and so keep their "$".
_DESCRIPTIVE = re.compile(
    r"abrt|btim|cells|com|cyt|cytsn|date|etim|exp|fil|inst|lost|op|plateid|platename|proj|smno|src"
    r"|sys|tr|vol|wellid|p\d+([flopstv]|calibration)"
)
# Those that describe how the old file was stored, or gates on its stored values.
_OUTDATED = re.compile(
    r"(begin|end)(data|stext|analysis)|byteord|datatype|mode|nextdata|par|tot|timestep|unicode|comp"
    r"|spill(over)?|originality|last_modifie[dr]|gate|gating|cs(mode|vbits|v\d+flag)|pkn?\d+"
    r"|p\d+([bdegnr]|datatype)|g\d+[efnprstv]|r\d+[iw]|\$.*"
)


def _range_keywords(n: int, extremes: NDArray[Any], keywords: Keywords, scale: Scale) -> Keywords:
    """Channel n's $PnR, which covers its values and its old range, and any hint for display."""
    low, high = extremes.tolist()
    try:
        steps = 10**scale.decades if scale.decades else float(keywords[f"p{n}r"]) / scale.gain
        declared = math.ceil(steps * scale.factor)
    except (KeyError, ValueError, OverflowError):
        declared = 0
    found = {f"$P{n}R": str(max(declared, math.floor(high) + 1))}
    if scale.decades:
        found[f"$P{n}D"] = f"Logarithmic,{scale.decades:g},{scale.factor:g}"
    elif f"p{n}d" in keywords and scale == Scale():
        found[f"$P{n}D"] = keywords[f"p{n}d"]
    elif low < 0 and f"p{n}r" not in keywords:
        found[f"$P{n}D"] = f"Linear,{math.floor(low)},{math.floor(high) + 1}"
    return found


def _matrix_keywords(table: Table, spillover: Spillover | None) -> Keywords:
    """$SPILLOVER. A matrix that cannot be applied to the values is kept under another name."""
    if spillover is None and table.metadata.get(STATE) != "compensated":
        try:
            spillover = spillover_of(table.names, table.metadata)
        except ValueError:
            spillover = None
    if spillover is None:
        return {
            "UNUSED_SPILLOVER": table.metadata.get("spillover", table.metadata.get("spill", ""))
        }
    names = [table.names[column] for column in spillover.columns]
    if any("," in name or table.names.count(name) > 1 for name in names):
        names = [str(column + 1) for column in spillover.columns]
    numbers = map(repr, spillover.matrix.ravel().tolist())
    return {"$SPILLOVER": ",".join([str(len(names)), *names, *numbers])}


def _text(keywords: Keywords) -> bytes:
    """A TEXT segment. Its delimiter is in no key and at no value's end, where doubling it would
    be ambiguous."""
    pairs = [(key, value) for key, value in keywords.items() if value]
    awkward = set("".join(key + value[0] + value[-1] for key, value in pairs))
    for mark in (mark for mark in _DELIMITERS if mark not in awkward):
        words = (word.replace(mark, 2 * mark) for pair in pairs for word in pair)
        return mark.join(["", *words, ""]).encode(errors="replace")
    raise ValueError("the keywords leave no character free to stand between them")


def _head(keywords: Keywords, size: int) -> bytes:
    """The HEADER and TEXT of a data set whose DATA, of `size` bytes, follows at once."""
    first = 0
    while True:  # the offsets' own digits move DATA
        span = (first, first + size - 1) if size else (0, 0)
        text = _text({"$BEGINDATA": str(span[0]), "$ENDDATA": str(span[1])} | keywords)
        if first == HEADER_BYTES + len(text):
            break
        first = HEADER_BYTES + len(text)
    if first > MOST_IN_HEADER:
        raise ValueError(f"the keywords take over {MOST_IN_HEADER} bytes")
    offsets = (HEADER_BYTES, first - 1, *(span if span[1] <= MOST_IN_HEADER else (0, 0)), 0, 0)
    return ("FCS3.1    " + "".join(f"{offset:8}" for offset in offsets)).encode() + text


def write_data_set(
    file: BinaryIO,
    table: Table,
    added: Mapping[str, NDArray[Any]],
    spillover: Spillover | None = None,
) -> None:
    """Writes a whole FCS file.

    Args:
        file: The open file.
        table: The events and their keywords. Stored values are turned into scale values.
        added: Further channels, each [N], by name.
        spillover: A matrix in place of the table's own.
    """
    old, names = table.metadata, [*table.names, *added]
    is_fcs, width = "par" in old, len(table.names)
    events = np.empty((len(table.values), len(names)), "<f4")
    extremes = np.zeros((2, len(names)), np.float32)
    for rows in pieces(len(events), max((1 << 18) // len(names), 1)):
        values, block = table.values[rows], events[rows]
        with np.errstate(over="raise", invalid="ignore"):
            try:
                if is_fcs and STATE not in old:
                    to_scale_values(values := values.astype(np.float64), old)
                block[:, :width] = values
            except FloatingPointError:
                raise ValueError("a value is too large for the float32 of an FCS file") from None
        for place, column in enumerate(added.values(), width):
            block[:, place] = column[rows]
        finite = np.where(np.isfinite(block), block, 0)
        extremes[:] = np.minimum(extremes[0], finite.min(0)), np.maximum(extremes[1], finite.max(0))

    keywords = dict.fromkeys(
        ("$BEGINANALYSIS", "$ENDANALYSIS", "$BEGINSTEXT", "$ENDSTEXT", "$NEXTDATA"), "0"
    )
    keywords |= {"$BYTEORD": "1,2,3,4", "$DATATYPE": "F", "$MODE": "L"}
    keywords |= {"$PAR": str(len(names)), "$TOT": str(len(events))}
    for n, name in enumerate(names, 1):
        keywords |= {f"$P{n}N": name or str(n - 1), f"$P{n}B": "32", f"$P{n}E": "0,0"}
        scale = scale_of(old, n) if is_fcs and n <= width else Scale()
        keywords |= _range_keywords(n, extremes[:, n - 1], old if n <= width else {}, scale)
    keywords["$TIMESTEP"] = "1" if "timestep" in old else ""
    keywords["$ORIGINALITY"] = "DataModified" if is_fcs else ""
    for key, value in old.items():
        channel = re.match(r"p(\d{1,9})[a-z]", key)
        if not _OUTDATED.fullmatch(key) and not (channel and int(channel[1]) > width):
            keywords["$" * bool(_DESCRIPTIVE.fullmatch(key)) + key.upper()] = value
    keywords |= {key: text for key, text in _matrix_keywords(table, spillover).items() if text}
    keywords[WRITER.upper()] = _core.version
    file.write(_head(keywords, events.nbytes))
    file.write(events.reshape(-1).data)
    file.write(b"0" * 8)  # the standard's mark for no checksum


def write_fcs(path: AnyPath, table: Table) -> None:
    """Writes a table as FCS 3.1, with its scale values as float32.

    Args:
        path: The file. It replaces an older one only once it is whole.
        table: The events, the channels' names, and keywords as `read_table` gives them, so that
            channel n's label is "p{n}s". Keywords about how the values were stored are renewed.

    Examples:
        >>> import numpy as np, pathlib, tempfile
        >>> from plait.io import Table, read_table
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "sample.fcs")
        ...     write_fcs(path, Table(np.eye(2), ["FITC-A", "PE-A"], {"p1s": "CD3"}))
        ...     read_table(path).metadata["p1s"]
        'CD3'
    """
    table = checked_table("write_fcs: the table", table)
    with replacing(Output(path, ".fcs")) as file:
        write_data_set(file, table, {})
