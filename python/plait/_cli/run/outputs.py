"""What `plait run` writes: the outputs' names, and labelled points as PLY, CSV or npz."""

import json
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._cli.run import las
from plait._files import kind_of, without_compression
from plait._outputs import Output, csv_cell, replacing_all
from plait._progress import pieces
from plait.io import PointCloud

ENDINGS = (".ply", ".las", ".laz", ".csv", ".npz")
FORMAT_VERSION = 1
_LAS = (".las", ".laz")
_PLY_TYPES = {
    **{"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"},
    **{"f4": "float", "f8": "double"},
}


class Labelled(NamedTuple):
    """A scan with each point's class, or -1, and with the name and the code of each class."""

    path: Path
    cloud: PointCloud
    classes: NDArray[np.int32]
    names: Sequence[str]
    codes: Sequence[int]

    def labels(self) -> NDArray[np.int32]:
        """Each point's code, or -1."""
        return np.array([*self.codes, -1], np.int32)[self.classes]


def is_folder(scans: list[Path], target: str) -> bool:
    """Returns whether `target`, the value of -o, names a folder for the outputs of the `scans`."""
    return len(scans) > 1 or target.endswith(os.sep) or Path(target).is_dir()


def planned(scans: list[Path], target: str | None, kind: str | None) -> list[Output | None]:
    """Returns the output of each of the `scans`, for the values of -o and --format."""
    if target is None:
        if kind:
            raise ValueError("--format needs -o")
        return [None] * len(scans)
    if not is_folder(scans, target):
        try:
            return [Output(target, *([f".{kind}"] if kind else ENDINGS))]
        except ValueError as error:
            raise ValueError(f"-o {error}") from None
    if Path(target).is_file() or Path(target).suffix.lower() in ENDINGS:
        raise ValueError(f"-o must be a folder for several scans, got {target}")
    outputs: list[Output | None] = []
    for scan in scans:
        ending = f".{kind}" if kind else kind_of(scan) if kind_of(scan) in ENDINGS else ".ply"
        outputs.append(Output(Path(target, without_compression(scan).stem + ending), ending))
    return outputs


@contextmanager
def opened(output: Output | None) -> Iterator[Any]:
    """Opens an `output`. It may replace only labelled points, and so never a user's own scan."""
    if output and output.ending in (".ply", *_LAS) and output.path.is_file():
        with output.path.open("rb") as file:
            start = file.read(100)
        if start and las.SOFTWARE.encode() not in start:
            raise ValueError(
                f"cannot write {output}: it exists and plait run did not write it; "
                "choose another name, or delete it first"
            )
    with replacing_all(output) as (file,):
        yield file


def needs_fields(scan: Path, output: Output | None) -> bool:
    """Returns whether the `output` is written from the fields that are read of the `scan`."""
    return output is not None and not (kind_of(scan) in _LAS and output.ending in _LAS)


def _fields(scan: Labelled, *taken: str, plain: bool = False) -> dict[str, NDArray[Any]]:
    """The scan's fields. One whose name the output needs, such as a true label, is renamed."""
    fields: dict[str, NDArray[Any]] = {}
    for name, values in scan.cloud.fields.items():
        free = re.sub(r"[^!-~]", "_", name) or "_" if plain else name
        while free.lower() in ("x", "y", "z", *taken) or free in fields:
            free = "input_" + free
        fields[free] = values
    return fields


def _numeric(fields: dict[str, NDArray[Any]], kind: str) -> dict[str, NDArray[Any]]:
    numeric = {name: values for name, values in fields.items() if values.dtype.kind in "biuf"}
    if text := [name for name in fields if name not in numeric]:
        message = f"{kind} holds no text, so the fields {text} are left out; CSV would keep them"
        warnings.warn(message, stacklevel=1)
    return numeric


def _in_ply_type(name: str, values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.str[1:] in _PLY_TYPES:
        return values
    if values.dtype.kind in "iu" and (values.astype(np.float64) >= 2.0**53).any():
        warnings.warn(f"PLY has no 64-bit integers, so {name} is rounded", stacklevel=1)
    return values.astype(np.uint8 if values.dtype == bool else np.float64)


def _write_ply(file: BinaryIO, scan: Labelled) -> None:
    columns = {
        **dict(zip("xyz", scan.cloud.points.T, strict=True)),
        **_numeric(_fields(scan, "label", plain=True), "PLY"),
        "label": scan.labels(),
    }
    columns = {name: _in_ply_type(name, values) for name, values in columns.items()}
    lines = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment {las.SOFTWARE}",
        *(
            f"comment label {c} {json.dumps(n)}"
            for c, n in zip(scan.codes, scan.names, strict=True)
        ),
        f"element vertex {len(scan.classes)}",
        *(f"property {_PLY_TYPES[v.dtype.str[1:]]} {name}" for name, v in columns.items()),
        "end_header\n",
    ]
    file.write("\n".join(lines).encode())
    layout = [(name, values.dtype.newbyteorder("<")) for name, values in columns.items()]
    for piece in pieces(len(scan.classes), 1 << 18):
        records = np.empty(len(scan.classes[piece]), layout)
        for name, values in columns.items():
            records[name] = values[piece]
        file.write(records.tobytes())


def _cells(values: NDArray[Any]) -> list[str]:
    """Numbers get the fewest digits that give them back."""
    if values.dtype.kind in "biuf":
        return [*(values.astype(np.uint8) if values.dtype == bool else values).astype(str).tolist()]
    return ["" if value is None else csv_cell(str(value)) for value in values.tolist()]


def _write_csv(file: BinaryIO, scan: Labelled) -> None:
    fields = _fields(scan, "label", "class")
    file.write((",".join(["label,class,x,y,z", *map(csv_cell, fields)]) + "\n").encode())
    pairs = zip(scan.codes, scan.names, strict=True)
    starts = np.array([*(f"{code},{csv_cell(name)}" for code, name in pairs), "-1,"], object)
    for piece in pieces(len(scan.classes), 1 << 15):
        columns = [_cells(values[piece]) for values in (*scan.cloud.points.T, *fields.values())]
        rows = zip(starts[scan.classes[piece]], *columns, strict=True)
        file.write("".join(",".join(row) + "\n" for row in rows).encode())


def _write_npz(file: BinaryIO, scan: Labelled) -> None:
    arrays: dict[str, Any] = {
        "version": FORMAT_VERSION,
        "points": scan.cloud.points,
        "labels": scan.labels(),
        "classes": np.array(scan.names),
        "codes": np.array(scan.codes),
    }
    for name, values in scan.cloud.fields.items():  # an array of objects would be a pickle
        arrays[f"field_{name}"] = values.astype(str) if values.dtype == object else values
    np.savez(file, **arrays)


def write(file: BinaryIO, ending: str, scan: Labelled) -> None:
    """Writes the labelled `scan` to the `file`, in the format of `ending`."""
    if ending not in _LAS:
        {".ply": _write_ply, ".csv": _write_csv, ".npz": _write_npz}[ending](file, scan)
        return
    labels, highest, compressed = scan.labels(), max(scan.codes), ending == ".laz"
    if kind_of(scan.path) in _LAS:
        las.copy_las(file, compressed, scan.path, labels, highest)
    else:
        cloud = PointCloud(scan.cloud.points, _numeric(_fields(scan, plain=True), "LAS"))
        las.write_las(file, compressed, cloud, labels, highest)
