"""What docs/limits.md promises: each refusal comes before memory is spent on what was declared."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import re
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from fcs_writer import fcs

HUGE = 10**12


def npy(shape, descr="<f4", body=bytes(64)):
    file = io.BytesIO()
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + body


def npz(declared=None, **members):
    """Bytes are a member as it is. `declared` replaces each size that the archive gives."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in members.items():
            with archive.open(f"{name}.npy", "w") as member:
                member.write(value) if isinstance(value, bytes) else np.save(member, value)
        for member in archive.infolist():
            member.file_size = declared or member.file_size
    return file.getvalue()


def model(**changes):
    square = np.eye(4, 2, dtype=np.float32)
    arrays = {"landmarks": square, "layout": square, "channels": ["A", "B"]}
    return npz(version=1, arcsinh=0.0, compensate=False, **arrays | changes)


def pcd(data, points=HUGE, count=1, body=bytes(12)):
    fields = f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 {count}\n"
    return f"{fields}POINTS {points}\nDATA {data}\n".encode() + body


def ply(encoding, vertices=HUGE, more="", body=bytes(12)):
    axes = "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat {encoding} 1.0\nelement vertex {vertices}\n{axes}{more}end_header\n"
    return header.encode() + body


def las(place, layout, value, compress=False, point_format=6):
    """Ten points, with a number replaced. `place` may depend on where the points and a LAZ file's
    table of chunks begin."""
    import laspy

    cloud = laspy.create(point_format=point_format, file_version="1.4")
    cloud.X = cloud.Y = cloud.Z = np.arange(10)
    file = io.BytesIO()
    cloud.write(file, do_compress=compress, laz_backend=laspy.LazBackend.Lazrs)
    content = bytearray(file.getvalue())
    (points,) = struct.unpack_from("<I", content, 96)
    (table,) = struct.unpack_from("<q", content, points)
    struct.pack_into(layout, content, place(points, table) if callable(place) else place, value)
    return bytes(content)


def mtx(kind, sizes):
    return f"%%MatrixMarket matrix {kind}\n{sizes}\n1 1 1\n".encode()


BINARY = "binary_little_endian"
CORNERS = "element face {}\nproperty list uint int vertex_indices\n"
POSE = b"0 0 0\n" * 4 + b"1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
BOMB = gzip.compress(b"1 1\n" * 2**20)  # 4 MiB in 4 kB
TOP = 2**32 - 1
POINTS, TABLE = "plait.io.read_points(path)", "plait.io.read_table(path)"
SPARSE, MODEL = "Tensor.from_file(path)", "Model.load(path)"

# The file's name: the call, the file's content, and words of the message.
FILES = {
    "rows.npy": (POINTS, lambda: npy((HUGE, 3)), "not a valid npy"),
    "overflow.npy": (TABLE, lambda: npy((2**40, 2**40)), "not a valid npy"),
    "wide.npy": (TABLE, lambda: npy((0, HUGE)), "at most 100000 columns"),
    "field.npy": (POINTS, lambda: npy((0,), [("x", "u1", (2**30,))]), "at most 100000 columns"),
    "hollow.npy": (TABLE, lambda: npy((HUGE, 3), "|V0"), "not a valid npy"),
    "text.pcd": (POINTS, lambda: pcd("ascii", body=b"1 2 3\n"), f"declares {HUGE} points"),
    "binary.pcd": (POINTS, lambda: pcd("binary"), f"declares {HUGE} points"),
    "count.pcd": (POINTS, lambda: pcd("binary", 0, HUGE), "at most 100000 columns"),
    "points.pcd": (
        POINTS,
        lambda: pcd("binary_compressed", body=struct.pack("<IIB12x", 13, 12, 11)),
        f"declares {HUGE} points",
    ),
    "packed.pcd": (
        POINTS,
        lambda: pcd("binary_compressed", TOP // 12, body=struct.pack("<II4x", 4, TOP // 12 * 12)),
        "bytes packed in 4",
    ),
    "header.pcd": (POINTS, lambda: b"#\n" * 2**19 + pcd("binary", 1), "first 1048576 bytes"),
    "text.ply": (POINTS, lambda: ply("ascii", body=b"1 2 3\n"), f"declares {HUGE} points"),
    "binary.ply": (POINTS, lambda: ply(BINARY), f"declares {HUGE} of 'vertex'"),
    "faces.ply": (POINTS, lambda: ply(BINARY, 1, CORNERS.format(HUGE)), "of 'face'"),
    "list.ply": (
        POINTS,
        lambda: ply(BINARY, 1, "property list uint int a\n", bytes(12) + b"\xff\xff\xff\x0f"),
        "not a valid PLY",
    ),
    "points.las": (POINTS, lambda: las(247, "<Q", HUGE), f"declares {HUGE} points"),
    "records.las": (POINTS, lambda: las(100, "<I", TOP), f"declares {TOP} records"),
    "offset.las": (POINTS, lambda: las(96, "<I", TOP), f"from byte {TOP}"),
    "points.laz": (POINTS, lambda: las(247, "<Q", HUGE, True), "chunks do not hold"),
    "pointwise.laz": (POINTS, lambda: las(247, "<Q", HUGE, True, 1), "not a valid LAZ"),
    "chunks.laz": (POINTS, lambda: las(lambda _, at: at + 4, "<I", TOP, True), f"{TOP} chunks"),
    "layer.laz": (POINTS, lambda: las(lambda at, _: at + 42, "<I", TOP, True), "chunks do not"),
    "grid.ptx": (POINTS, lambda: b"%d\n1\n" % HUGE + POSE, f"declares {HUGE} points"),
    "count.pts": (POINTS, lambda: b"%d\n1 2 3\n" % HUGE, f"declares {HUGE} rows"),
    "wide.csv": (TABLE, lambda: b"1," * 100_000 + b"1\n", "at most 100000 columns"),
    "events.fcs": (TABLE, lambda: fcs(keywords={"$TOT": HUGE}), "truncated"),
    "channels.fcs": (TABLE, lambda: fcs(keywords={"$PAR": HUGE}), f"{HUGE} channels"),
    "bits.fcs": (TABLE, lambda: fcs(keywords={"$DATATYPE": "I", "$P1B": HUGE}), "from 1 to 64"),
    "span.fcs": (TABLE, lambda: fcs(keywords={"$TOT": 0}, header=None, text=(0, HUGE)), "trunc"),
    "spill.fcs": (
        "plait.io.read_table(path, compensate=True)",
        lambda: fcs(keywords={"SPILL": "999999999,A,1"}),
        "for '999999999' channels",
    ),
    "entries.mtx": (SPARSE, lambda: mtx("coordinate real general", f"9 9 {HUGE}"), "truncated"),
    "array.mtx": (SPARSE, lambda: mtx("array real symmetric", "999999 999999")[:-5], "truncated"),
    "overflow.mtx": (SPARSE, lambda: mtx("array real general", f"{HUGE} {HUGE}"), "no file can"),
    "extent.mtx": (SPARSE, lambda: mtx("coordinate real general", f"{2**63} 1 1"), "expected the"),
    "rank.tns": (SPARSE, lambda: b"1 " * 34, "1 to 32 indices"),
    "bomb.tns.gz": (SPARSE, lambda: BOMB * 5000, "unpack it first"),
    "late.tns.gz": (SPARSE, lambda: gzip.compress(b"#" * 2**25, 0) + BOMB * 999, "unpack it first"),
    "bomb.csv.xz": (TABLE, lambda: lzma.compress(b"1 1\n" * 2**20, preset=0) * 999, "it first"),
    "bomb.xyz.bz2": (POINTS, lambda: bz2.compress(b"\n" * 2**22) * 999, "it first"),
    "array.npz": (SPARSE, lambda: npz(version=npy((HUGE,))), "declares float32"),
    "archive.npz": (SPARSE, lambda: npz(2**62, version=npy((HUGE,))), "declares float32"),
    "stripes.npz": (
        SPARSE,
        lambda: npz(format="dia", shape=[10**9] * 2, data=np.ones((1, 2)), offsets=[0]),
        "too short for the shape",
    ),
    "rank.npz": (
        SPARSE,
        lambda: npz(format="coo", shape=[2], data=[], coords=npy((HUGE, 0), "<i8")),
        "do not make a coo array",
    ),
    "rows.npz": (
        SPARSE,
        lambda: npz(format="csr", shape=[HUGE, 2], data=[1.0], indptr=[0, 1], indices=[0]),
        str(HUGE + 1),
    ),
    "landmarks.model": (MODEL, lambda: model(landmarks=npy((HUGE, 2))), "declares float32"),
    "names.model": (MODEL, lambda: model(channels=npy((HUGE,), "<U0")), "declares <U0"),
    "table.model": (MODEL, lambda: model(channels=npy((HUGE, 0), "<U1")), "cannot be <U1"),
}

CALLS = {
    "plait.arg_sort_coordinates(np.zeros((1, 9), np.int32))": "1 to 8 dimensions",
    "plait.kernel_offsets(9, 3)": "from 1 to 8",
    "plait.kernel_offsets(8, 1001)": "over 2\\^63 offsets",
    "plait.curve_keys(np.zeros((1, 3), np.int32), 22)": "from 1 to 21",
    "plait.curve_keys(np.zeros((1, 2), np.int32), 32)": "from 1 to 31",
    "plait.TensorPermutation([1] * 65, range(65), range(65))": "at most 64",
    "plait.SpaceFillingCurve([1] * 65)": "at most 64",
    "plait.SpaceFillingCurve([2**32] * 2)": "63 bits",
    "plait.voxelize(ones(1, 3), 1e-10)": "does not fit int32",
    "plait.window_outputs(np.zeros((1, 3), np.int32), 3, 2**31)": "int32",
    "plait.permute(np.lib.stride_tricks.as_strided(np.ones(1), [2], [2**46]), [0])": "2\\^46",
    "plait.TensorPermutation([2**40] * 2, 'ab', 'ba')": "overflows",
    "plait.knn(ones(1, 1), ones(2**31, 1), 1)": "at most 2147483647 rows",
    "plait.knn(ones(1, 2**30), ones(1, 2**30), 1)": "1 to 1073741823 dimensions",
    "plait.knn(ones(9, 1), ones(9, 1), 2**40)": "MemoryError",
    "plait.knn(ones(1, 1), ones(999, 1), 257, algorithm='bitonic')": "256",
    "plait.knn(ones(1, 16385), ones(1, 16385), 1, algorithm='filter')": "1 to 16384",
    "plait.knn(ones(1, 4), ones(1, 4), 1, algorithm='spatial')": "1 to 3",
    "plait.train_som(ones(9, 2), (1024, 1025))": "at most 1048576 landmarks",
    "plait.embedsom(ones(1, 2), ones(2**30, 2), ones(2**30, 2))": "under 2\\^30 rows",
    "plait.ConvPlan(np.zeros((2**20 + 1, 0), np.int32), 1)": "1 to 1048576 offsets",
    "plait.ConvPlan(np.zeros((1, 1), np.int32), 2**31)": "num_sources must be from 0 to 21474",
    "plait.sparse_conv(ones(1, 2**20 + 1), ones(1, 2**20 + 1, 1), plait.ConvPlan("
    "np.zeros((1, 1), np.int32), 1))": "at most 1048576",
    "NamedFormats.COOd(33)": "to 32",
    "NamedFormats.DELTA(33)": "1 to 32 bits",
    "TensorFormat.parse('[' + 'i' * 2**20)": "at most 1048576 bytes",
    "TensorFormat.parse('[' + 'i,' * 9999)": "at most 32",
    "Tensor.from_coo([[0, 0]], [1.0], (2**40, 2**40)).convert(NamedFormats.CSR)": "MemoryError",
    "Tensor.from_coo([[0, 0]], [1.0], (2**20, 2**20)).to_dense()": "MemoryError",
}

CAPPED = """
import pickle, resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120,) * 2)  # so that an endless loop fails
import numpy as np, plait
from plait.cytometry import Model
from plait.sparse import NamedFormats, Tensor, TensorFormat
def ones(*shape):
    return np.broadcast_to(np.float32(1), shape)
for name, call in pickle.load(sys.stdin.buffer).items():
    path = Path(name)
    try:
        eval(call)
        print("accepted", flush=True)
    except Exception as error:
        print(ascii(error), flush=True)
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """What each case raises. One process runs them all, so each shows that the next call works."""
    for package in ("laspy", "laszip", "lazrs", "pandas", "pypcd4"):
        pytest.importorskip(package)
    folder = tmp_path_factory.mktemp("limits")
    for name, (_, content, _) in FILES.items():
        Path(folder, name).write_bytes(content())
    calls = {name: call for name, (call, *_) in FILES.items()} | {call: call for call in CALLS}
    # Each thread's stack counts against the cap.
    threads = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    options = {"input": pickle.dumps(calls), "cwd": folder, "env": os.environ | threads}
    lines = subprocess.check_output([sys.executable, "-c", CAPPED], **options).decode()
    return dict(zip(calls, lines.splitlines(), strict=True))


@pytest.mark.parametrize("name", FILES)
def test_a_small_file_that_declares_much_is_refused(outcomes, name):
    assert outcomes[name].startswith("ValueError")
    assert name in outcomes[name]
    assert FILES[name][2] in outcomes[name].replace("\\'", "'")


@pytest.mark.parametrize("call", CALLS)
def test_a_call_past_a_limit_is_refused(outcomes, call):
    assert outcomes[call].startswith(("ValueError", "TypeError", "MemoryError"))
    assert re.search(CALLS[call], outcomes[call])


# The printed lines, 80 MB, grow in the standard strings of several threads, and are no array.
STARVED = """
import os, resource
import numpy as np
from plait import _core
coordinates, values = np.zeros((2_000_000, 10), np.int64), np.full(2_000_000, 1 / 3)
with open("/proc/self/statm") as sizes:
    used = int(sizes.read().split()[0]) * os.sysconf("SC_PAGESIZE")
resource.setrlimit(resource.RLIMIT_AS, (used + 40 * 10**6,) * 2)
try:
    _core.format_lines(coordinates, values)
except MemoryError as error:
    print(error)
print(_core.format_lines(coordinates[:1, :2], values[:1]))
"""


def test_a_call_that_runs_out_of_host_memory_is_named():
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    lines = subprocess.check_output([sys.executable, "-c", STARVED], env=environment, text=True)
    assert lines.splitlines() == [
        "to_file: the scratch does not fit in the memory of cpu",
        r"b'1 1 0.3333333333333333\n'",
    ]
