"""Seeded damage to good input. A parser gives a sound result or a clear error, and nothing else.

PLAIT_FUZZ multiplies the number of rounds.
"""

import os
import random
import re

import numpy as np
import pytest
from fcs_writer import VALUES, fcs

import plait
from plait._cli.convert import parse_format
from plait.io import read_points, read_table
from plait.sparse import NamedFormats, Tensor, TensorFormat

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*several data sets")

SCRAPS = [
    *(bytes([mark]) for mark in b'\0\t\n\r "#%,;|/-+.:()[]<>*$_0139eEdx\x0c\x1c\x7f\xb5\xff'),
    *(text.encode() for text in ("\u00e9", "\u0663", "\u00b2", "\u2028", "\ufeff", "\u00a0")),
    *b"// -> nan inf NA 1e999 1e-999 -1 0 65 2147483648 9223372036854775807".split(),
    b"9" * 25,
    b"9" * 5000,
]
# What Python or a library says when a parser of ours has let something through.
LEAKS = re.compile(
    "invalid literal|could not convert|to unpack|empty sequence|iterable argument|broadcast|"
    "reshape|incompatible function|zip\\(\\)|codec can|Exceeds the limit|std::|is too big|"
    "negative dim|Maximum allowed|need at least one|not a table of numbers"
)


def damaged(samples, rounds):
    chance = random.Random(0)
    for _ in range(rounds * int(os.environ.get("PLAIT_FUZZ", "1"))):
        parts = re.findall(rb"[\w.]+|.", chance.choice(samples), re.DOTALL)
        places = [place for place, part in enumerate(parts) if part.strip(b" ")] or [0]
        for _ in range(chance.choice((1, 1, 2, 4))):
            place = chance.choice(places) % len(parts)
            old, scrap, other = parts[place], chance.choice(SCRAPS), chance.choice(parts)
            # The last of these keeps a binary file's offsets.
            options = b"", scrap, old + scrap, scrap + old, other, scrap.ljust(len(old))[: len(old)]
            parts[place] = chance.choice(options)
        content = b"".join(parts)
        yield content[: chance.randrange(len(content) + 1)] if chance.random() < 0.1 else content


def survive(attempt, samples, rounds, errors=(ValueError,)):
    for sample in samples:
        attempt(sample)
    outcomes = set()
    for content in damaged(samples, rounds):
        try:
            attempt(content)
            message = None
        except errors as error:
            message = str(error) if type(error) in errors else f"{error!r}\n"
        except Exception as error:
            error.args = (*error.args, content.rstrip(b" ")[:600])
            raise
        outcomes.add(message is None)
        if message is not None:
            assert re.fullmatch(".{20,}", message), content
            assert not LEAKS.search(message), content
    assert outcomes == {True, False}


def text_of(content):
    return content.decode(errors="surrogateescape")


def test_format_text():
    def attempt(content):
        parsed = parse_format(text_of(content))
        assert TensorFormat.parse(str(parsed)) == parsed

    named = NamedFormats.BSRRight((2, 3)), NamedFormats.DIAI, NamedFormats.COO
    samples = [str(tensor_format).encode() for tensor_format in named]
    samples += [b"[i, j] -> (i: dense, j: delta(4))", b"BSRRight(4,4)", b"CSFd(3)"]
    samples += [b"[a, b] -> (a: compressed(nonunique), b: singleton)"]
    survive(attempt, samples, 5000, (ValueError, TypeError))


def test_axes_text():
    array = np.arange(24).reshape(1, 2, 3, 4)

    def attempt(content):
        axes = text_of(content.replace(b"|", b""))
        result = plait.permute(array, axes)
        np.testing.assert_array_equal(result, np.einsum(axes, array))

    survive(attempt, [b"n|c|h|w->n|h|w|c", b"a b c D -> D c b a"], 3000, (ValueError, TypeError))


TABLES = [
    b"x,y,z,name\n1.5,2,3,a\n4,5,-6e2,b\n7,8,,c\n",
    b'Title\n\n"X (m)";Y;Z\r\n1,5;2;3\r\n4;5,25;6\r\n;;\r\n',
    b"# x y z i\n2\n1.5 2 3 9\n4 5 6 9\n",
    b',0,1,2\n"a\nb",1.5,2,3\n"c",4,5,6\n',
    b"1\t2\t3\n",
]
PCD = b"FIELDS x y z a\nSIZE 4 4 8 1\nTYPE F F F U\nCOUNT 1 1 1 2\nWIDTH 2\nHEIGHT 1\nDATA "
PLY = (
    b"ply\nformat %b 1.0\nelement vertex 2\nproperty float x\nproperty float y\nproperty int z\n"
    b"element face 1\nproperty list uchar int vertex_indices\nend_header\n"
)
POSE = b"1 2 3\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n1 2 3 1\n"
CLOUDS = {
    "a.bin": [(np.arange(240) % 6 * 1.5).astype("<f4").tobytes(), bytes(16)],
    "a.ptx": [b"2\n1\n%b1.5 2 3 0.5 7 8 9\n0 0 0 0.5\n1\n1\n%b4 5 6 0.5\n" % (POSE, POSE)],
    "a.csv": TABLES,
    "a.pcd": [PCD + b"ascii\n1 2 3 4 5\n6.5 7 8 9 10\n", PCD + b"binary\n" + bytes(36)],
    "a.ply": [
        PLY % b"ascii" + b"1 2 3\n4.5 5 6\n3 0 1 0\n",
        PLY % b"binary_big_endian" + bytes(24) + b"\3" + bytes(12),
    ],
}


@pytest.mark.parametrize("name", CLOUDS)
def test_point_clouds(tmp_path, name):
    def attempt(content):
        (tmp_path / name).write_bytes(content)
        points, fields = read_points(tmp_path / name)
        assert points.shape[1:] == (3,)
        assert all(values.shape == (len(points),) for values in fields.values())

    survive(attempt, CLOUDS[name], 500)


def fcs_samples():
    spill = {"SPILL": "2,A,B,1,0.5,0,1"}
    short = {"$DATATYPE": "I", "$P1B": 8, "$P2B": 16, "$P3B": 24, "$TOT": None}
    free = {"$DATATYPE": "A", "$P1B": "*", "$P2B": "*", "$P3B": "*", "$TOT": 1}
    bodies = (None, {}), (VALUES[:2].tobytes(), short), (b"1,2,3", free)
    return [fcs(keywords=spill | keywords, body=body) for body, keywords in bodies]


@pytest.mark.parametrize(
    ("name", "samples"), [("a.csv", TABLES), ("a.fcs", fcs_samples())], ids=["text", "FCS"]
)
def test_tables(tmp_path, name, samples):
    def attempt(content):
        (tmp_path / name).write_bytes(content)
        values, names, _ = read_table(tmp_path / name, compensate=name == "a.fcs")
        assert values.shape[1:] == (len(names),)

    survive(attempt, samples, 800)


BANNER = b"%%MatrixMarket matrix "
SPARSE = {
    "a.mtx": [
        BANNER + b"coordinate real symmetric\n% note\n3 3 3\n1 1 1.5\n3 1 -2D1\n3 2 4\n",
        BANNER + b"coordinate complex hermitian\n2 2 1\n2 1 1 2\n",
        BANNER + b"coordinate pattern general\n2 3 2\n2 3\n1 1\n",
        BANNER + b"array integer skew-symmetric\n3 3\n1\n2\n3\n",
        BANNER + b"array real general\n0 2\n",
    ],
    "a.tns": [b"# note\n1 2 3 1.5\n2 1 1 -4\n", b"7 1\n"],
}


@pytest.mark.parametrize("name", SPARSE)
def test_sparse_files(tmp_path, name):
    def attempt(content):
        (tmp_path / name).write_bytes(content)
        tensor = Tensor.from_file(tmp_path / name)
        levels = range(tensor.num_levels)
        arrays = [tensor.pos(n) for n in levels], [tensor.crd(n) for n in levels]
        Tensor.from_levels(tensor.tensor_format, tensor.shape, *arrays, tensor.val)  # checks it

    survive(attempt, SPARSE[name], 800)
