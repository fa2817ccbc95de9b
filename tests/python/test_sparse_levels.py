"""STRUCTURED, the offset levels and the compact RANGE: arrays, checks, limits and pictures."""

import itertools
import random as randoms
import re
from collections import Counter

import numpy as np
import pytest
from sparse_reference import build, dense_tensor, entries_of, layout, random_format_of_any_kind

from plait.sparse import Matmul, Tensor, TensorFormat, matmul
from plait.sparse import NamedFormats as N

M = np.array(
    [[0, 1, 0, 2, 0, 0, 0, 0], [3, 0, 0, 0, 0, 0, 4, 5], [0] * 8, [0, 0, 6, 0, 0, 7, 0, 0]], "f4"
)
NAMED = [N.DIAICompact, N.DIAJCompact, N.SkewDIAICompact, N.SkewDIAJCompact]
NAMED += [N.Structured(2, 4), N.ConstJagged(2), N.VarJagged(2)]
ELL = TensorFormat.parse("[i, j] -> (i: dense, j: structured(3))")


def test_the_arrays_of_each_kind(on):
    def arrays(tensor_format):
        return layout(on, dense_tensor(on, M).convert(tensor_format))

    pos, crd, val = arrays(N.DIAICompact)
    assert (crd[0], pos[1], len(val)) == ([-1, 1, 2, 3, 5, 6], [-1, 3, 7, 11, 15, 18], 20)
    assert arrays(N.Structured(2, 4))[1][2] == [1, 3, 0, 1, 0, 1, 2, 3, 0, 1, 0, 1, 0, 2, 0, 1]
    assert arrays(N.ConstJagged(2))[:2] == ([[], [0, 4, 12, 12, 18]], [[], []])
    assert arrays(N.VarJagged(2))[:2] == ([[], [0, 3, 11, 11, 15]], [[], [1, 0, 0, 2]])


@pytest.mark.parametrize("tensor_format", [*NAMED, ELL], ids=range(8))
def test_every_library_converts_and_multiplies(kind, tensor_format):
    tensor = dense_tensor(kind, M).convert(N.CSR).convert(tensor_format)
    assert layout(kind, tensor.clone()) == build(tensor_format, M.shape, entries_of(M))
    assert layout(kind, tensor.convert(N.CSR))[2] == [1, 2, 3, 4, 5, 6, 7]
    x = np.arange(8, dtype="f4")
    assert np.array_equal(kind.host(tensor @ kind(x)), M @ x)
    assert np.array_equal(kind.host(kind(x[:4]) @ tensor), x[:4] @ M)
    with pytest.raises(TypeError, match="convert to one of"):
        tensor.to_package()


def test_only_an_element_without_a_slot_is_none(on):
    def row(tensor_format):
        tensor = dense_tensor(on, M).convert(tensor_format)
        return [tensor.get_value((3, column)) for column in range(8)]

    assert row(N.Structured(2, 4)) == [0, None, 6, None, 0, 7, None, None]
    assert row(N.ConstJagged(2)) == [0, 0, 6, 0, 0, 7, None, None]
    assert row(N.VarJagged(2)) == [None, None, 6, 0, 0, 7, None, None]
    assert row(N.DIAJCompact) == [None, None, 6, None, 0, 7, 0, None]


def test_products_over_random_formats(on):
    random, numbers, multiplied = randoms.Random(0), np.random.default_rng(0), 0
    for _ in range(200 if on.device == "cpu" else 50):
        shape = [random.randrange(1, 7) for _ in range(random.choice([2, 2, 3]))]
        array = numbers.integers(1, 9, shape) * (numbers.random(shape[-2:]) < 0.3) * 1.0
        tensor_format = random_format_of_any_kind(random, len(shape))
        if build(tensor_format, shape, entries_of(array)) is None:
            continue
        a, transpose = dense_tensor(on, array).convert(tensor_format), random.random() < 0.5
        left = array.swapaxes(-1, -2) if transpose else array
        b = numbers.integers(1, 9, (left.shape[-1], 3)) * 1.0
        shortest = np.where(left != 0, left, np.inf)[..., None] + b
        product = matmul(a, on(b), transpose_a=transpose, semiring="min_plus")
        assert np.array_equal(on.host(product), shortest.min(-2)), a
        plan = Matmul(a, on(b), transpose_a=transpose)
        a.val *= 2
        assert np.array_equal(on.host(plan.execute()), 2 * left @ b), a
        multiplied += 1
    assert multiplied > 30


@pytest.mark.parametrize("index_type", ["int32", "int64"])
@pytest.mark.parametrize(
    "tensor_format",
    [
        *NAMED,
        N.ConstJagged(2, 3),
        N.Structured(3, 7),
        TensorFormat.parse("[i, j] -> (i: dense, j: structured(60))"),
        TensorFormat.parse("[i, j] -> (j: dense, i: var_offset)"),
        TensorFormat.parse("[i, j] -> (i: dense, j // 4: dense, j % 4: var_offset)"),
    ],
    ids=range(12),
)
def test_padding_takes_no_part_in_a_product(on, tensor_format, index_type):
    numbers = np.random.default_rng(0)
    array = numbers.integers(1, 9, (150, 200)) * (numbers.random((150, 200)) < 0.4) * 1.0
    array[:, np.arange(200) % 4 < 3] = array[:2] = array[40:90] = array[100:, 11:] = array[-1] = 0
    a = dense_tensor(on, array).convert(tensor_format, index_type)
    for transpose, columns in itertools.product([False, True], [(), (3,), (20,)]):
        left = array.T if transpose else array
        b = numbers.integers(1, 9, (left.shape[1], *columns)) * 1.0
        expected = left @ b
        b[~left.any(axis=0)] = np.nan
        assert np.array_equal(on.host(matmul(a, on(b), transpose_a=transpose)), expected)


def test_entries_that_a_level_cannot_hold_are_named(on):
    with pytest.raises(ValueError, match=r"room for 1 non-zeros .* entry at \[0, 1\] has too many"):
        dense_tensor(on, M).convert(N.Structured(1, 4))
    with pytest.raises(ValueError, match=r"coordinate 1, but the entry at \[1, 0\] lies before"):
        dense_tensor(on, M).convert(N.ConstJagged(2, 1))


def test_explicit_zeros_take_no_structured_slot(on):
    pruned = dense_tensor(on, np.ones((1, 4))).convert(N.CSR)
    pruned.val = on([0.0, 5, 0, 6])
    assert layout(on, pruned.convert(N.Structured(2, 4)))[1:] == ([[], [], [1, 3]], [5, 6])


def test_structured_slots_outside_the_tensor_are_ignored(on):
    narrow = Tensor.from_levels(ELL, (1, 2), {}, {1: on([0, 1, 2])}, on([4, 5, np.nan]))
    edge = Tensor.from_levels(N.Structured(2, 4), (1, 2), {}, {2: on([1, 3])}, on([5, np.nan]))
    assert [layout(on, t.convert(N.CSR))[2] for t in (narrow, edge)] == [[4, 5], [5]]
    assert [on.host(t @ on([1.0, 1])).tolist() for t in (narrow, edge)] == [[9], [5]]


BATCHED = TensorFormat.parse(
    "[b, k, i, j] -> (b: batch, k: dense, j - i: compressed, i: range(false))"
)


@pytest.mark.parametrize(
    ("tensor_format", "shape", "pos", "crd", "nse", "message"),
    [
        (N.Structured(2, 4), (1, 4), {}, {2: [0, 1, 2]}, 2, "crd of level 2 must have 2 elements"),
        (N.Structured(2, 4), (1, 4), {}, {2: [0, 1]}, 3, "val must have 2 elements"),
        (N.Structured(2, 4), (1, 4), {2: [0, 2]}, {2: [0, 1]}, 2, "STRUCTURED level has none"),
        (N.Structured(2, 4), (1, 4), {}, {2: [0, 4]}, 2, "0 to 3, but is out of range at place 1"),
        (N.Structured(2, 4), (1, 4), {}, {2: [2, 1]}, 2, "must be sorted"),
        (N.Structured(2, 4), (1, 4), {}, {2: [1, 1]}, 2, "must be unique"),
        (N.ConstJagged(2), (2, 3), {1: [0, 2]}, {}, 2, "pos of level 1 must have 3 elements"),
        (N.ConstJagged(2), (1, 3), {1: [0, 2]}, {1: [0]}, 2, "CONST_OFFSET level has none"),
        (N.ConstJagged(2), (2, 3), {1: [0, 3, 2]}, {}, 2, "never descend"),
        (N.ConstJagged(2), (2, 3), {1: [0, 1, 2]}, {}, 3, "end at the number of slots"),
        (N.ConstJagged(2), (0, 3), {}, {}, 3, "end at the number of slots"),
        (N.ConstJagged(2, 1), (2, 3), {1: [0, 2, 5]}, {}, 5, "1 to 2, but those of parent 1"),
        (N.ConstJagged(3), (1, 2, 2), {1: [0, 2], 2: [0, 1]}, {}, 1, "pos of level 1 must end"),
        (N.VarJagged(2), (2, 3), {1: [0, 1, 2]}, {1: [0]}, 2, "crd of level 1 must have 2"),
        (N.VarJagged(2), (2, 3), {1: [0, 1, 3]}, {1: [0, 2]}, 3, "parent 1 are out of range"),
        (N.VarJagged(2), (1, 3), {1: [0, 1]}, {1: [-1]}, 1, "parent 0 are out of range"),
        (N.VarJagged(2), (1, 3), {1: [0, 2]}, {1: [2**63 - 1]}, 2, "parent 0 are out of range"),
        (N.DIAICompact, (2, 2), {0: [0, 1]}, {0: [0]}, 2, "pos of level 1 must have 1 elements"),
        (N.DIAICompact, (2, 2), {0: [0, 1], 1: [0]}, {0: [2]}, 0, "from -1 to 1"),
        (N.DIAICompact, (2, 2), {0: [0, 1], 1: [0]}, {0: [1]}, 2, "have 1 slots .* has 2"),
        (N.DIAICompact, (2, 2), {0: [0, 1], 1: [0]}, {0: [-1]}, 1, "start less its first"),
        (
            N.DIAICompact,
            (2**62, 2**62),
            {0: [0, 3], 1: [0] * 3},
            {0: [0, 1, 2]},
            1,
            "or more slots",
        ),
        (BATCHED, (2, 1, 3, 3), {2: [0, 1] * 2, 3: [0, 1]}, {2: [0, 2]}, 4, "in every batch"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arrays_are_refused(on, tensor_format, shape, pos, crd, nse, message):
    pos, crd = ({level: on(array) for level, array in given.items()} for given in (pos, crd))
    with pytest.raises(ValueError, match=message):
        Tensor.from_levels(tensor_format, shape, pos, crd, on(np.ones(nse)))


def test_damaged_arrays_are_refused_or_read_in_one_way(on):
    random, numbers, outcomes = randoms.Random(1), np.random.default_rng(1), Counter()
    for _ in range(400):
        shape = [random.randint(1, 4) for _ in range(random.choice([1, 2, 2, 3]))]
        array = numbers.integers(1, 9, shape) * (numbers.random(shape[-2:]) < 0.3)
        tensor_format = random_format_of_any_kind(random, len(shape))
        pos, crd, val = build(tensor_format, shape, entries_of(array)) or ([], [], [])
        if not any(pos + crd) or "DELTA" in str(tensor_format):
            continue
        damaged = random.choice([row for row in pos + crd if row])
        damaged[random.randrange(len(damaged))] += random.choice([-1, 1, 1, 2, 2**62])
        arrays = [[on(row, np.int64) for row in rows] for rows in (pos, crd)]
        try:
            tensor = Tensor.from_levels(tensor_format, shape, *arrays, on(val, np.int64))
        except ValueError:
            outcomes["refused"] += 1
            continue
        found = [tensor.get_value(index) or 0 for index in np.ndindex(*shape)]
        assert on.host(tensor.to_dense()).ravel().tolist() == found, tensor
        outcomes["read"] += 1
    assert len(outcomes) == 2


def test_indices_must_have_one_integer_type(on):
    with pytest.raises(TypeError, match="crd must be int32 or int64"):
        Tensor.from_levels(ELL, (1, 3), {}, {1: on([0.0, 1, 2])}, on([1, 2, 3]))
    with pytest.raises(TypeError, match="crd of level 1 must be int64"):
        Tensor.from_levels(N.VarJagged(2), (1, 3), {1: on([0, 1])}, {1: on([0], "i4")}, on([1]))


def test_stripes_may_come_in_any_order(on):
    pos, crd = {0: on([0, 2]), 1: on([0, 1])}, {0: on([1, -1])}
    tensor = Tensor.from_levels(N.DIAICompact, (2, 3), pos, crd, on([1, 2, 3]))
    assert on.host(tensor.to_dense()).tolist() == [[0, 1, 0], [3, 0, 2]]
    assert tensor.get_value((1, 0)) == 3


def test_a_view_follows_its_arrays():
    crd, val = np.array([1]), np.array([5.0, 6])
    view = Tensor.from_levels(N.VarJagged(2), (1, 4), {1: np.array([0, 2])}, {1: crd}, val)
    crd[0] = 2
    assert view.to_dense().tolist() == [[0, 0, 5, 6]]
    crd[0] = 3
    with pytest.raises(ValueError, match="out of range"):
        view.to_dense()


def test_memory_follows_the_result_and_not_the_shape(on):
    side = 2**61
    corner = Tensor.from_coo(on([[0, side - 2], [1, side - 1]]), on([1.0, 2]), (side, side))
    assert layout(on, corner.convert(N.DIAJCompact)) == (
        [[0, 1], [2 - side]],
        [[side - 2], []],
        [1, 2],
    )
    wide = Tensor.from_coo(on([[0, side - 2], [7, side - 1]]), on([1.0, 2]), (8, side))
    assert layout(on, wide.convert(N.VarJagged(2)).convert(N.COO)) == layout(on, wide)
    for tensor_format in (N.ConstJagged(2), N.Structured(1, 2)):
        with pytest.raises(MemoryError, match=r"needs \S+ TB"):
            wide.convert(tensor_format)


def test_a_count_past_int32_is_refused_if_int32_was_asked_for(on):
    rows = on([[0, 2**30], [1, 2**30]], np.int32)
    tensor = Tensor.from_coo(rows, on([1, 2], np.float16), (2, 2**30 + 1))
    with pytest.raises(ValueError, match="2147483650, overflows the index type int32"):
        tensor.convert(N.ConstJagged(2), "int32")


@pytest.mark.large
def test_a_count_past_int32_widens_the_indices():
    rows = np.array([[0, 2**30], [2, 2**30]], np.int32)
    tensor = Tensor.from_coo(rows, np.array([1, 2], np.float16), (3, 2**30 + 1))
    wide = tensor.convert(
        TensorFormat.parse("[i, j] -> (i: compressed(nonunique), j: const_offset)")
    )
    assert (wide.index_type, wide.crd(0).dtype, wide.crd(0).tolist()) == ("int64", "int64", [0, 2])
    assert (wide.pos(1).tolist(), wide.get_value((2, 2**30))) == ([0, 2**30 + 1, 2**31 + 2], 2)


@pytest.mark.parametrize("tensor_format", [N.VarJagged(32), N.ConstJagged(32)])
def test_the_highest_rank(on, tensor_format):
    places = np.random.default_rng(0).integers(2, size=(9, 32))
    coo = Tensor.from_coo(on(places), on(np.arange(1, 10)), (2,) * 32)
    tensor = coo.convert(tensor_format)
    entries = {tuple(place): value for value, place in enumerate(places.tolist(), 1)}
    assert layout(on, tensor) == build(tensor_format, coo.shape, entries)
    assert layout(on, tensor.convert(coo.tensor_format)) == layout(on, coo)


def test_the_storage_is_drawn(on, tmp_path):
    pytest.importorskip("matplotlib")

    def drawn(tensor, path=None):
        (axes,) = tensor.draw_storage(path).axes
        texts = [text for text in axes.texts if text.get_va() == "center"]
        return {
            label.get_text(): " ".join(t.get_text() for t in texts if t.get_position()[1] == line)
            for line, label in enumerate(axes.get_yticklabels())
        }

    assert drawn(dense_tensor(on, M[2:]).convert(N.VarJagged(2)), tmp_path / "a.svg") == {
        "i: dense": "extent 2, no array",
        "j: var_offset  pos(1)": "0 0 4",
        "j: var_offset  crd(1)": "0 2",
        "val": "6 0 0 7",
    }
    assert "<svg" in (tmp_path / "a.svg").read_text()
    assert re.fullmatch("0 1 .* 15 … 985 .* 999", drawn(dense_tensor(on, np.arange(1000)))["val"])
    assert drawn(dense_tensor(on, np.array(2.5))) == {"val": "2.5"}
    assert (
        drawn(dense_tensor(on, M[:0]).convert(N.COO))["i: compressed(nonunique)  crd(0)"] == "empty"
    )
    labels = dense_tensor(on, M).convert(N.Structured(2, 4)).draw().axes[0].texts
    assert [label.get_text() for label in labels] == list("1234567")
