import numpy as np
import pytest

from plait.sparse import Dimension, TensorFormat
from plait.sparse import LevelFormat as F
from plait.sparse import LevelProperty as P
from plait.sparse import NamedFormats as N

i, j, k = N.i, N.j, N.k
D, C = F.DENSE, F.COMPRESSED


@pytest.mark.parametrize(
    ("dimensions", "levels", "rule"),
    [
        ([i, i], {i: D}, "distinct"),
        ([i], {i: D, j: D}, "not a declared"),
        ([i, j], {i: D}, "j is not"),
        ([i, j], {(i + j) // 2: D}, "do not nest"),
        ([i], {i + 1: C}, "not a declared"),
        ([i, j], {i // j: D}, "integer above 0"),
        ([i], {i // 0: D, i % 0: D}, "integer above 0"),
        ([i], {i // 2: D}, "later %"),
        ([i], {i % 2: D}, "earlier //"),
        ([i], {i % 2: D, i // 2: D}, "earlier //"),
        ([i], {i // 2: D, i % 3: D}, "same divisor"),
        ([i], {i // 2: D, i // 4: D, i % 2: D, i % 4: D}, "at most once"),
        ([i, j], {j - i: C, i: D}, "exactly one later RANGE"),
        ([i, j], {j - i: C, i: F.RANGE, j: F.RANGE}, "exactly one later RANGE"),
        ([i, j], {i: F.RANGE, j - i: C}, "earlier"),
        ([i], {i - i: C, i: F.RANGE}, "at most one"),
        ([i, j, k], {j - i: C, k - i: C, i: F.RANGE}, "at most one"),
        ([i, j], {j - i: D, i: F.RANGE}, "must be COMPRESSED"),
        ([i, j], {j - i: C, i: (F.RANGE, P.UNIQUE)}, "no property"),
        ([i, j, k], {i: D, j: F.BATCH, k: D}, "come first"),
        ([i, j], {j: F.BATCH, i: D}, "dimension n"),
        ([i, j], {i: F.BATCH, j: C}, "must be DENSE"),
        ([i], {i: F.BATCH}, "must be DENSE"),
        ([i], {i: (C, [P.UNIQUE, P.NONUNIQUE])}, "opposite"),
        ([i, j], {i: C, j: F.SINGLETON}, "must follow"),
        ([i], {i: F.SINGLETON}, "must follow"),
        ([i, j], {i: (F.DELTA, 4), j: D}, "last level"),
        ([i], {i: F.DELTA}, "1 to 32"),
        ([i], {i: (F.DELTA, 33)}, "1 to 32"),
        ([i], {i: (F.DELTA, P.UNORDERED)}, "1 to 32"),
        ([i], {i: (C, 0)}, "only DELTA"),
        ([i], {i: "dense"}, "expected a LevelFormat"),
        (["i"], {"i": D}, "list of Dimension"),
        ({i, j}, {i: D, j: D}, "list of Dimension"),
    ],
)
def test_broken_rules(dimensions, levels, rule):
    with pytest.raises(TypeError, match=rule):
        TensorFormat(dimensions, levels)


def test_equality_is_structural():
    row, column = Dimension("row"), Dimension("column")
    mine = TensorFormat([row, column], {row: D, column: (C, P.UNIQUE)}, name="CSC")
    assert mine == N.CSR == N.CSRd()
    assert hash(mine) == hash(N.CSR)
    assert len({N.CSR, N.CSC, N.DELTA(2), N.DELTA(3), N.BSRRight((2, 3)), N.BSRRight((3, 2))}) == 6
    assert TensorFormat([i, j], {i: D, j: (C, P.UNORDERED)}) != N.CSR


def test_numpys_integers_print_as_plain_ones():
    four = np.int64(4)
    made = TensorFormat([i], {i // four: C, i % four: (F.DELTA, four)})
    assert str(made) == str(TensorFormat([i], {i // 4: C, i % 4: (F.DELTA, 4)}))


def test_builders_take_nvmaths_keywords():
    hybrid = {"batch_dim": 1, "dense_dim": 2}
    built = [
        N.BlockVector(blocksize=2),
        *(build(blocksize=(2, 3)) for build in (N.BSRRight, N.BSRLeft, N.BSCRight, N.BSCLeft)),
        N.BSR3(blocksize=(1, 2, 3)),
        *(build(blocksize=(2, 3), **hybrid) for build in (N.BSRRightd, N.BSCRightd)),
        *(build(**hybrid) for build in (N.CSRd, N.CSCd)),
        N.COOd(sparse_dim=3, dense_dim=0),
        *(build(dim=3) for build in (N.CSFd, N.DensedLeft, N.DensedRight)),
        N.DELTA(delta=5),
    ]
    assert " ".join(tensor_format.name for tensor_format in built) == (
        "BlockVector2 BSRRight2x3 BSRLeft2x3 BSCRow2x3 BSCCol2x3 BSR31x2x3 BSRRight2x3-b1-d2 "
        "BSCRight2x3-b1-d2 CSR-b1-d2 CSC-b1-d2 COO3 CSF3 Dense3Left Dense3Right Delta5"
    )


def test_properties():
    assert [f.is_identity for f in (N.CSR, N.CSC, N.BlockVector(1))] == [True, False, False]
    assert (N.COO.is_unique, N.Scalar.is_unique, N.COO.is_ordered) == (True, False, True)
    assert N.DIAJ.levels == {j - i: C, j: F.RANGE}
    assert (N.BatchedCSR.dimensions, N.BSR3((1, 2, 3)).num_levels) == ([N.b, i, j], 6)
    assert N.CSCd(batch_dim=1, dense_dim=2).name == "CSC-b1-d2"


@pytest.mark.parametrize(
    "properties", [[P.NONUNIQUE, P.UNORDERED], (P.NONUNIQUE, P.UNORDERED), (P.UNORDERED,)]
)
def test_lists_of_properties_print_and_parse(properties):
    made = TensorFormat([i], {i: (C, properties)})
    assert str(made) == f"[i] -> (i: (<LevelFormat.COMPRESSED>, {properties}))"
    assert TensorFormat.parse(str(made)) == TensorFormat.parse(made._native.text()) == made
    assert not made.is_ordered


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[i,j]->(i:dense,j:compressed)", N.CSR),
        (" [r, c] ->\r\n (r: Compressed(nonunique),\tc: SINGLETON,)\n", N.COO),
        ("[größe, j] -> (größe: dense, j: delta(4))", N.DELTA(4)),
        ("[i] -> ((i // 3): LevelFormat.COMPRESSED, i % 3: dense)", N.BlockVector(3)),
        ("[] -> ()", N.Scalar),
    ],
)
def test_short_forms(text, expected):
    assert TensorFormat.parse(text) == expected


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("", ValueError, r"'\[' at column 1"),
        ("[i] -> (i: dense", ValueError, "column 17, got the end"),
        ("[é] -> (é: sparse)", ValueError, "DENSE, BATCH.* at column 12, got 'sparse"),
        ("[i] -> (i: dense) x", ValueError, "end of the text at column 19"),
        ("[i] -> (i: dense)\0", ValueError, "column 18"),
        ("[i] -> (i // x: dense)", ValueError, "an integer at column 14"),
        ("[i] -> (i // 99999999999999999999: dense)", ValueError, "smaller integer"),
        ("[i] -> (i: compressed(sorted))", ValueError, "LevelProperty"),
        ("[i] -> (j: dense)", TypeError, "declared dimension at column 9"),
        ("[i] -> ((i // 2) % 2: dense)", TypeError, "do not nest"),
        ("[i] -> (i: dense, i: dense)", TypeError, "only once"),
        ("[i] -> (i // 2: dense)", TypeError, r"level 0, \(i // 2\)"),
        pytest.param("[" + "i, " * 10**5, TypeError, "at most 32", id="long"),
    ],
)
def test_bad_text(text, error, message):
    with pytest.raises(error, match=message):
        TensorFormat.parse(text)


@pytest.mark.parametrize(
    "call",
    [
        lambda: N.BSRRight(4),
        lambda: N.BSRRight({2, 4}),
        lambda: N.BSRRight((4, 0)),
        lambda: N.BSRRightd((4, 4, 1)),
        lambda: N.BlockVector(1.5),
        lambda: N.DELTA(2**32 + 1),
        lambda: N.COOd(0),
        lambda: N.CSFd(10**9),
        lambda: N.CSRd(-1),
    ],
)
def test_bad_builder_arguments(call):
    with pytest.raises(TypeError):
        call()
