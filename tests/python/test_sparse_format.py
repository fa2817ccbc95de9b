import random as randoms

import numpy as np
import pytest
from sparse_reference import coordinate, extent, random_format_of_any_kind

from plait.sparse import Dimension, LevelExpr, TensorFormat, is_ordered, is_unique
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
        ([i], {i: (C, False)}, "expected a LevelProperty"),
        ([i, j], {j - i: C, i: (F.RANGE, 1)}, "True or False"),
        ([i], {i: F.STRUCTURED}, "STRUCTURED takes a count"),
        ([i], {i: (F.STRUCTURED, 0)}, "STRUCTURED takes a count"),
        ([i], {i: (F.STRUCTURED, 2**31)}, "STRUCTURED takes a count"),
        ([i], {i: (F.STRUCTURED, P.UNORDERED)}, "STRUCTURED takes a count"),
        ([i], {i // 2: D, i % 2: (F.STRUCTURED, 3)}, "more children than the divisor"),
        ([i, j], {i: (F.STRUCTURED, 1), j: F.SINGLETON}, "must follow"),
        ([i], {i: (F.CONST_OFFSET, -1)}, "not negative"),
        ([i], {i: (F.CONST_OFFSET, P.ORDERED)}, "no property"),
        ([i], {i: (F.VAR_OFFSET, 1)}, "only DELTA"),
        ([i], {i: (F.VAR_OFFSET, P.NONUNIQUE)}, "no property"),
        ([i, j], {i: F.VAR_OFFSET, j: D}, "may follow"),
        ([i, j], {i: (F.CONST_OFFSET, 0), j: C}, "may follow"),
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
    assert N.DIAICompact != N.DIAI
    assert N.Structured(1, 4) != N.Structured(2, 4)
    assert N.ConstJagged(2) != N.ConstJagged(2, 1)


def test_a_padded_range_has_two_spellings_and_one_printed_form():
    made = TensorFormat([i, j], {j - i: C, i: (F.RANGE, True)})
    assert (made, made.levels, str(made)) == (N.DIAI, N.DIAI.levels, str(N.DIAI))
    assert str(N.DIAICompact).endswith("i: (<LevelFormat.RANGE>, False))")


def test_indices_map_between_dimensions_and_levels():
    random = randoms.Random(0)
    for _ in range(300):
        made = random_format_of_any_kind(random, random.randint(1, 4))
        point = {d.name: random.choice([0, 1, 5, 11, 2**61]) for d in made.dimensions}
        indices = list(point.values())
        assert made.dim2lvl(indices) == [coordinate(level, point) for level in made.levels]
        assert made.dim2lvl(indices, as_size=True) == [extent(e, point) for e in made.levels]
        assert made.lvl2dim(made.dim2lvl(np.array(indices))) == indices, made
    assert N.DIAJ.lvl2dim([3, 1]) == [-2, 1]  # a slot outside the matrix
    assert N.Scalar.dim2lvl([]) == N.Scalar.lvl2dim([]) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: N.CSR.dim2lvl([1]), r"2 integers.*got \[1\]"),
        (lambda: N.CSR.dim2lvl([1, -1]), "none negative"),
        (lambda: N.SkewDIAI.dim2lvl([2**62, 2**62]), "overflows"),
        (lambda: N.BlockVector(2).lvl2dim([1]), "2 integers"),
        (lambda: N.BlockVector(2).lvl2dim([1, 2]), "out of range at level 1"),
        (lambda: N.BlockVector(2).lvl2dim([2**62, 0]), "overflow"),
        (lambda: N.DIAI.lvl2dim([2**62, 2**62]), "overflow"),
    ],
)
def test_bad_indices(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_property_is_ordered_and_unique_unless_it_says_otherwise():
    for holds, opposite in [(is_ordered, P.UNORDERED), (is_unique, P.NONUNIQUE)]:
        assert [p for p in P if not holds(p)] == [opposite]
        assert not any(map(holds, [[P.UNIQUE, opposite], (C, (opposite,))]))
        assert all(map(holds, [None, [], True, F(opposite), (F.DELTA, int(opposite))]))


def test_expressions_are_public():
    block, diagonal = i // 2, j - i
    assert (block.expression1, block.operator, block.expression2) == (i, "//", 2)
    assert (diagonal.expression1, diagonal.operator, diagonal.expression2) == (j, "-", i)
    assert [isinstance(level, LevelExpr) for level in N.DIAI.levels] == [True, False]
    with pytest.raises(TypeError, match="apply .* to a Dimension"):
        LevelExpr()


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
        N.Structured(N=2, M=4),
        N.ConstJagged(dim=3, offset=1),
        N.VarJagged(dim=2),
    ]
    assert " ".join(tensor_format.name for tensor_format in built) == (
        "BlockVector2 BSRRight2x3 BSRLeft2x3 BSCRow2x3 BSCCol2x3 BSR31x2x3 BSRRight2x3-b1-d2 "
        "BSCRight2x3-b1-d2 CSR-b1-d2 CSC-b1-d2 COO3 CSF3 Dense3Left Dense3Right Delta5 "
        "Structured2:4 Const3Jagged1 Var2Jagged"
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
        ("[i, j] -> (j - i: compressed, i: (<LevelFormat.RANGE>, True))", N.DIAI),
        ("[i, j] -> (j - i: compressed, i: range(false))", N.DIAICompact),
        ("[i, j] -> (i: dense, j // 4: dense, j % 4: structured(2))", N.Structured(2, 4)),
        ("[i, j] -> (i: dense, j: const_offset)", N.ConstJagged(2)),
        ("[i, j] -> (i: dense, j: const_offset(5000000000))", N.ConstJagged(2, 5 * 10**9)),
        ("[i, j] -> (i: dense, j: var_offset)", N.VarJagged(2)),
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
        ("[i] -> (i: compressed(false))", ValueError, "LevelProperty"),
        ("[i] -> (i: const_offset(-1))", TypeError, "not negative"),
        ("[i] -> (i // 4: dense, i % 4: structured(2, 4))", ValueError, "takes one argument"),
        ("[i, j] -> (i + j: compressed, i: range(0))", ValueError, "True or False at column 40"),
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
        lambda: N.Structured(0, 4),
        lambda: N.Structured(5, 4),
        lambda: N.ConstJagged(1, -1),
        lambda: N.VarJagged(33),
    ],
)
def test_bad_builder_arguments(call):
    with pytest.raises(TypeError):
        call()
