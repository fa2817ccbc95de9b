"""The formats and their arrays, beside those of nvmath-python, which converts on the CPU."""

import random as randoms
from collections import Counter

import numpy as np
import pytest
from sparse_reference import (
    build,
    dense_tensor,
    entries_of,
    kinds_of,
    layout,
    random_format_of_any_kind,
)

from plait.sparse import LevelFormat as F
from plait.sparse import NamedFormats as N
from plait.sparse import TensorFormat, is_unique

ust = pytest.importorskip("nvmath.sparse.ust")
pytestmark = pytest.mark.filterwarnings("ignore:wrap_operand")  # nvmath warns of its own calls


def translated(tensor_format):
    def word(given):
        if isinstance(given, list | tuple):
            return type(given)(map(word, given))
        return getattr(ust, type(given).__name__)(given) if hasattr(given, "name") else given

    dimensions = {d.name: ust.Dimension(dimension_name=d.name) for d in tensor_format.dimensions}
    levels = {eval(repr(e), {}, dimensions): word(kind) for e, kind in tensor_format.levels.items()}
    return ust.TensorFormat(list(dimensions.values()), levels)


def their_layout(array, tensor_format):
    tensor = ust.Tensor.from_package(array).convert(tensor_format=tensor_format)

    def flat(given):
        return [] if given is None else np.ravel(getattr(given, "tensor", given)).tolist()

    levels = range(tensor.num_levels)
    return (
        [flat(tensor.pos(n)) for n in levels],
        [flat(tensor.crd(n)) for n in levels],
        flat(tensor.val),
    )


def assert_same_arrays(ours, theirs, story):
    """Under no parents, nvmath's pos is empty. Before its first child, that of an offset level
    above another is -1, with which nvmath itself misreads the tensor."""
    pos = [[] if row == [0] else row for row in ours[0]]
    their_pos = [
        [0 if (x, y) == (0, -1) else y for x, y in zip(row, other, strict=True)]
        if row
        else [x for x in other if x]
        for row, other in zip(pos, theirs[0], strict=True)
    ]
    assert (pos, *ours[1:]) == (their_pos, *theirs[1:]), story


def nvmath_can_build(tensor_format):
    """It builds no BATCH level, and no STRUCTURED level but the last. It
    gives a NONUNIQUE level a position for each value, which is ours only without a dense end."""
    kinds = kinds_of(tensor_format)
    stored = [kind for kind, _ in kinds]
    repeats = not is_unique(kinds)
    return (
        F.BATCH not in stored
        and F.STRUCTURED not in stored[:-1]
        and not (repeats and stored[-1] in (F.DENSE, F.RANGE))
    )


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((name, None) for name in ("DIAI", "DIAICompact", "DIAJCompact", "CSR", "COO")),
        *((name, None) for name in ("SkewDIAJ", "SkewDIAICompact", "SkewDIAJCompact")),
        *(("Structured", pair) for pair in [(2, 4), (3, 3), (4, 6)]),
        *(("ConstJagged", pair) for pair in [(2,), (2, 1), (3, 1)]),
        *(("VarJagged", (rank,)) for rank in (2, 3, 4)),
    ],
    ids=str,
)
def test_named_formats(on, name, arguments):
    ours, theirs = getattr(N, name), getattr(ust.NamedFormats, name)
    if arguments:
        ours, theirs = ours(*arguments), theirs(*arguments)
    assert ours.name == theirs.name
    assert str(ours) == str(theirs).replace("(<LevelFormat.RANGE>, True)", "<LevelFormat.RANGE>")
    assert TensorFormat.parse(str(theirs)) == ours
    shape = (3, 4, 5, 12)[-ours.num_dimensions :]
    array = np.random.default_rng(0).integers(-9, 9, shape).clip(0).astype("f4")
    array[..., ::2] = array[..., 0, :] = 0
    assert_same_arrays(
        layout(on, dense_tensor(on, array).convert(ours)), their_layout(array, theirs), name
    )


@pytest.mark.parametrize("seed", range(3))
def test_random_formats(on, seed):
    random, numbers, seen = randoms.Random(seed), np.random.default_rng(seed), Counter()
    for _ in range(300):
        ours = random_format_of_any_kind(random, random.choice([1, 2, 2, 3, 3]))
        if not nvmath_can_build(ours):
            continue
        theirs = translated(ours)
        # nvmath needs blocks that divide the shape.
        blocks = {
            e.expression1: e.expression2 for e in ours.levels if getattr(e, "operator", "") == "%"
        }
        shape = [
            blocks[d] * random.randint(1, 3) if d in blocks else random.randint(2, 6)
            for d in ours.dimensions
        ]
        mask = numbers.random(shape) < random.choice([0, 0.1, 0.1, 0.3, 0.6])
        array = (numbers.integers(1, 99, shape) * mask).astype("f4")
        story = f"{ours}, {array.tolist()}"
        index = [random.randrange(extent) for extent in shape]
        assert ours.dim2lvl(index) == theirs.dim2lvl(index)
        assert ours.dim2lvl(shape, as_size=True) == theirs.dim2lvl(shape, as_size=True)
        if build(ours, shape, entries_of(array)) is None:
            with pytest.raises(AssertionError, match="Not structured|out of range for constant"):
                their_layout(array, theirs)
            continue
        assert_same_arrays(
            layout(on, dense_tensor(on, array).convert(ours)), their_layout(array, theirs), story
        )
        seen.update(kind if extra is not False else "compact" for kind, extra in kinds_of(ours))
    assert min(seen[kind] for kind in (*set(F) - {F.BATCH}, "compact")) >= 1
