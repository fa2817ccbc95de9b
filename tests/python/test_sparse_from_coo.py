"""from_coo on enough entries for a GPU to sort them by their leading bits, and then rank runs."""

import numpy as np
import pytest

from plait.sparse import Tensor

COUNT = 150_000
SIDE = 2**20


def in_rows(random, lengths, columns=SIDE):
    """Distinct places in rows of these lengths."""
    rows = np.repeat(np.sort(random.choice(SIDE, len(lengths), replace=False)), lengths)
    return np.c_[rows, random.choice(columns, len(rows), replace=False)]


def short_rows(random):
    return in_rows(random, random.integers(1, 40, COUNT // 20)), (SIDE, SIDE)


def rows_around_the_longest_run(random):
    lengths = np.full(COUNT, 2)
    lengths[[0, 3000, 3001, 70_000, -1]] = 1024, 1023, 1025, 600, 1024
    return in_rows(random, lengths), (SIDE, SIDE)


def one_longest_run(random):
    return in_rows(random, [1] * 7167 + [1024] + [1] * COUNT), (SIDE, SIDE)


def one_place_many_times(random):
    places, shape = short_rows(random)
    return np.r_[places, np.repeat(places[[0, -1]], 1500, axis=0)], shape


def one_repeat(random):
    places, shape = short_rows(random)
    return np.r_[places, places[-1:]], shape


def many_repeats(random):
    places, shape = short_rows(random)
    return places[random.integers(len(places) // 4, size=COUNT)], shape


def long_rows(random):
    return in_rows(random, [COUNT // 10] * 10), (SIDE, SIDE)


def three_axes(random):
    shape = 700, 1, 3000, 50
    return random.integers(shape, size=(COUNT, 4)), shape


def long_axes(random):
    shape = 2**40, 2**21
    return random.integers(shape, size=(COUNT, 2)), shape


def expect_sorted(on, places, values, shape, index_type):
    """The last of each place's values shows that the sort is stable."""
    order = np.lexsort(places.T[::-1])
    lasts = order[np.append((np.diff(places[order], axis=0) != 0).any(axis=1), True)]
    tensor = Tensor.from_coo(on(places, index_type), on(values), shape, duplicates="last")
    np.testing.assert_array_equal(on.host(tensor.coordinates()[0]), places[lasts])
    np.testing.assert_array_equal(on.host(tensor.val), values[lasts], strict=True)


@pytest.mark.parametrize(
    "draw",
    [
        short_rows,
        rows_around_the_longest_run,
        one_longest_run,
        one_place_many_times,
        one_repeat,
        many_repeats,
        long_rows,
        three_axes,
        long_axes,
    ],
)
def test_entries_come_out_sorted_and_distinct(on, draw):
    random = np.random.default_rng(0)
    places, shape = draw(random)
    values = np.arange(len(places), dtype=np.float32)
    index_type = np.int32 if max(shape) < 2**31 else np.int64
    expect_sorted(on, random.permutation(places), values, shape, index_type)
    expect_sorted(on, places, values, shape, index_type)


@pytest.mark.parametrize("dtype", ["float16", "int64", "complex128"])
def test_values_of_every_width_follow_their_entries(on, dtype):
    random = np.random.default_rng(0)
    places, shape = one_place_many_times(random)
    values = random.integers(256, size=(len(places), np.dtype(dtype).itemsize), dtype=np.uint8)
    values = (values & 0x3F).view(dtype).ravel()  # which are finite
    expect_sorted(on, random.permutation(places), values, shape, np.int64)


@pytest.mark.parametrize("draw", [short_rows, long_rows])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_coordinate_outside_the_shape_is_found_and_named(on, draw, axis):
    """A GPU compares the coordinates as it ranks them, after they have moved."""
    places = np.random.default_rng(0).permutation(draw(np.random.default_rng(0))[0])
    shape, values = (SIDE + 5, SIDE + 900), on(np.ones(len(places), np.float32))
    places[777, axis] = shape[axis] - 1
    assert Tensor.from_coo(on(places, np.int32), values, shape).nse == len(places)
    for outside in shape[axis], -1, 2**30:
        places[777, axis] = outside
        with pytest.raises(ValueError, match=rf"entry 777, .*{outside}.* is out of range"):
            Tensor.from_coo(on(places, np.int32), values, shape)
