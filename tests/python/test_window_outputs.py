import itertools

import numpy as np
import pytest

import plait


def reference(rows, size, stride, padding, dilation, shape):
    axes = list(zip(size, stride, padding, dilation, strict=True))
    cells = set()
    for row in rows.tolist():
        choices = [
            [(c + p - r * d) // s for r in range(k) if (c + p - r * d) % s == 0]
            for c, (k, s, p, d) in zip(row, axes, strict=True)
        ]
        cells.update(itertools.product(*choices))
    if shape is not None:
        ends = [
            (n + 2 * p - d * (k - 1) - 1) // s + 1
            for n, (k, s, p, d) in zip(shape, axes, strict=True)
        ]
        cells = [c for c in cells if all(0 <= i < n for i, n in zip(c, ends, strict=True))]
    return [list(cell) for cell in sorted(cells)]


def test_the_window_rule_with_and_without_an_extent(kind):
    points = kind([[7], [1], [4]], np.int32)
    cells, batch_dims = plait.window_outputs(points, 3, 2, padding=1, shape=10)
    assert (kind.host(cells).ravel().tolist(), batch_dims) == ([0, 1, 2, 3, 4], None)
    cells = plait.window_outputs(points, 3, 2, padding=1, shape=8).coordinates
    assert kind.host(cells).ravel().tolist() == [0, 1, 2, 3]
    assert kind.host(plait.window_outputs(points, 4, 2).coordinates).ravel().tolist() == [
        -1,
        0,
        1,
        2,
        3,
    ]


def test_random_windows_equal_a_loop_over_taps(on):
    random = np.random.default_rng(0)
    for trial in range(150):
        ndim, dtype = random.integers(1, 5), (np.int32, np.int64)[trial % 2]
        size, stride, dilation = random.integers(1, 9 - ndim, (3, ndim)).tolist()
        padding = random.integers(0, 5, ndim).tolist()
        shape = random.integers(1, 30, ndim).tolist() if trial % 3 else None
        bounds = np.cumsum([0, *random.choice([0, 1, 25], 3)])
        rows = random.integers(0 if shape else -20, shape or 20, (bounds[-1], ndim), dtype)
        cells, found = plait.window_outputs(
            on(rows),
            size,
            stride,
            padding=padding,
            dilation=dilation,
            shape=shape,
            batch_dims=on(bounds),
        )
        clouds = [
            reference(c, size, stride, padding, dilation, shape)
            for c in np.split(rows, bounds[1:-1])
        ]
        assert on.host(cells).dtype == dtype
        assert on.host(cells).tolist() == [cell for cloud in clouds for cell in cloud]
        assert on.host(found).tolist() == np.cumsum([0, *map(len, clouds)]).tolist()


def test_many_rows_equal_their_shifted_copies(on):
    rows = np.random.default_rng(1).integers(-60, 60, (30000, 3), np.int32)
    halves = np.concatenate(
        [(rows + step) // 2 for step in (np.indices((2, 2, 2)).reshape(3, -1).T)]
    )
    cells = plait.window_outputs(on(rows), 3, 2, padding=1).coordinates
    np.testing.assert_array_equal(on.host(cells), np.unique(halves, axis=0))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_ends_of_the_type_are_exact_or_refused(on, dtype):
    limits = np.iinfo(dtype)
    rows = np.array([[limits.min], [limits.max]], dtype)
    for k, s, p, d in [
        (1, 1, 0, 1),
        (3, 2, 1, 1),
        (9, 3, 4, 2),
        (3, 2**31 - 1, 2**31 - 1, 2**30 - 1),
    ]:
        cells = plait.window_outputs(on(rows), k, s, padding=p, dilation=d).coordinates
        assert on.host(cells).tolist() == reference(rows, [k], [s], [p], [d], None)
    for padding in (0, 1):
        with pytest.raises(ValueError, match=f"does not fit {limits.dtype}"):
            plait.window_outputs(on(rows), 2, 1, padding=padding)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel_size": 0}, "kernel_size must be at least 1"),
        ({"stride": (1, 2, 3)}, "one for each of the 2 axes"),
        ({"padding": -1}, "padding must be at least 0"),
        ({"dilation": 2**31}, "must fit int32"),
        ({"shape": (9, 5)}, "within shape .* row 1"),
        ({"shape": 2**40}, "do not fit int32"),
        ({"batch_dims": [0, 3]}, "batch_dims"),
    ],
)
def test_bad_arguments_are_named(on, options, message):
    with pytest.raises(ValueError, match=f"window_outputs: .*{message}"):
        plait.window_outputs(
            on([[0, 0], [2, 5]], np.int32), **{"kernel_size": 3, "stride": 2, **options}
        )
