"""The Python contract of the coordinate functions. tests/cpp holds them to references at size."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import plait
from bench.workloads.clouds import WORKLOADS

query = plait.query_sorted_index_with_offsets
ROWS = [[1, 0], [0, 5], [-1, 7], [0, 5], [0, -2]]


@st.composite
def clouds(draw):
    dtype = draw(st.sampled_from([np.int32, np.int64]))
    limits = np.iinfo(dtype)
    values = st.integers(-2, 2) | st.sampled_from([limits.min, limits.max - 1, limits.max])
    dims = draw(st.integers(1, 8))
    rows = draw(arrays(dtype, (draw(st.integers(0, 30)), dims), elements=values))
    offsets = draw(arrays(dtype, (draw(st.integers(0, 6)), dims), elements=values))
    cuts = draw(st.lists(st.integers(0, len(rows)), max_size=3))
    return rows, offsets, [0, *sorted(cuts), len(rows)]


@given(clouds())
def test_sort_and_map_equal_plain_python(on, drawn):
    rows, offsets, cuts = drawn
    keys = [(b, *rows[i].tolist()) for b in range(len(cuts) - 1) for i in range(*cuts[b : b + 2])]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    assert on.host(plait.arg_sort_coordinates(on(rows), cuts)).tolist() == order

    keys.sort()
    last = {key: i for i, key in enumerate(keys)}
    expected = [
        [last.get(tuple(map(sum, zip(key, (0, *offset), strict=True))), -1) for key in keys]
        for offset in offsets.tolist()
    ]
    assert (
        on.host(query(on(rows[order]), on(rows[order]), offsets, cuts, cuts)).tolist() == expected
    )


@pytest.mark.parametrize("coordinates", [np.int32, np.int64])
@pytest.mark.parametrize("batch", [None, np.int32, np.int64])
def test_result_types_are_minuets(on, coordinates, batch):
    rows = on(sorted(ROWS), coordinates)
    cuts = batch and on([0, 2, 5], batch)
    assert on.host(plait.arg_sort_coordinates(rows, cuts)).dtype == (batch or np.int32)
    assert on.host(plait.arg_sort_coordinates(rows, cuts, "int16")).dtype == np.int16
    assert on.host(plait.build_sorted_index(rows, cuts)).dtype == np.int64
    assert on.host(query(rows, rows, [[0, 0]], cuts, cuts)).dtype == (batch or coordinates)
    assert on.host(query(rows, rows, [[0, 0]], cuts, cuts, index_dtype=np.int32)).dtype == np.int32
    assert on.host(plait.unique_coordinates(rows, cuts).inverse).dtype == (batch or np.int64)


def test_unique_inverse_gives_the_new_batch_dims(on):
    rows, inverse = plait.unique_coordinates(on([[1], [1], [2], [2], [2]], np.int32), [0, 3, 5])
    assert on.host(rows).tolist() == [[1], [2], [2]]
    assert on.host(inverse).tolist() == [0, 0, 1, 2, 2, 3]


def test_downsample_rounds_down(on):
    result = plait.downsample(on([[3, -1], [-1, 4], [2, -3]], np.int32), (2, 3))
    assert on.host(result.coordinates).tolist() == [[-2, 3], [2, -3]]
    assert on.host(result.inverse).tolist() == [1, 0, 1]
    assert result.batch_dims is None


def test_voxelize_leaves_out_non_finite_points(on):
    points = on([[0.1, 0.9], [np.nan, 0], [-0.1, 0.2], [0.4, 0.1], [0, np.inf]], np.float32)
    voxels = plait.voxelize(points, (0.5, 1), features=on([[1], [9], [2], [4], [9]], np.float16))
    assert on.host(voxels.coordinates).tolist() == [[-1, 0], [0, 0]]
    assert on.host(voxels.features).tolist() == [[2], [2.5]]
    assert on.host(voxels.inverse).tolist() == [1, -1, 0, 1, -1]
    assert on.host(voxels.counts).tolist() == [1, 2]
    assert [on.host(part).dtype for part in voxels[:4]] == ["int32", "float16", "int64", "int64"]
    assert voxels.batch_dims is None


def test_voxelize_lists_the_first_points(on):
    points = on([[5.0], [0.0], [5.1], [9.0], [5.2], [10.0]])
    features = on([[1], [2], [3], [4], [5], [6]], np.uint8)
    voxels = plait.voxelize(
        points, 1, features=features, crop=(0, 10), reduce="none", max_points=2, max_voxels=2
    )
    assert on.host(voxels.features).tolist() == [[[2], [0]], [[1], [3]]]
    assert on.host(voxels.inverse).tolist() == [1, 0, 1, -1, -1, -1]


def test_maximum_keeps_nan(on):
    values = on([[1, np.nan], [np.nan, 2], [3, 1]], np.float32)
    voxels = plait.voxelize(on([[0.0]] * 3), 1, features=values, reduce="max")
    assert np.isnan(on.host(voxels.features)).tolist() == [[True, True]]


def test_survey_coordinates_keep_their_centimetres(on):
    points = on([[6259242.785], [6259242.795], [6259242.799]])
    assert on.host(plait.voxelize(points, 0.01).coordinates).tolist() == [[625924278], [625924279]]


def test_kernel_offsets():
    cube = [list(taps) for taps in itertools.product((-1, 0, 1), repeat=3)]
    assert plait.kernel_offsets(3, 3).tolist() == cube
    assert plait.kernel_offsets(3, 3).dtype == np.int32
    for layout in ("minkowski", "torchsparse"):
        assert plait.kernel_offsets(3, 3, layout=layout)[:, ::-1].tolist() == cube
    assert plait.kernel_offsets(2, 2, layout="torchsparse").tolist() == [
        [0, 0],
        [0, 1],
        [1, 0],
        [1, 1],
    ]
    assert plait.kernel_offsets(1, 4, stride=2, dilation=3).tolist() == [[-6], [0], [6], [12]]
    assert plait.kernel_offsets(2, (1, 2), dilation=[5, 7]).tolist() == [[0, 0], [0, 7]]


HITS = {
    "kitti": (346_221, 847_345),
    "kitti_x8": (2_793_458, 6_865_772),
    "indoor": (205_823, 576_935),
    "shell_1m": (8_891_582, 24_724_818),
    "random_1m": (1_404_334, 2_919_908),
    "shell_10m": (89_009_351, 247_498_703),
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.large] if n == "shell_10m" else []) for n in HITS]
)
def test_workloads_give_their_known_hits_and_the_cpus_bits(on, name, data):
    rows, cuts = WORKLOADS[name]()
    order = plait.arg_sort_coordinates(rows, cuts)
    assert np.array_equal(on.host(plait.arg_sort_coordinates(on(rows), cuts)), order)
    rows = rows[order]
    for size, hits in zip((3, 5), HITS[name], strict=True):
        found = 0
        for offsets in np.split(plait.kernel_offsets(3, size), 1 if size == 3 else 5):
            answer = on.host(query(on(rows), on(rows), offsets, cuts, cuts))
            assert np.array_equal(answer, query(rows, rows, offsets, cuts, cuts))
            found += np.count_nonzero(answer >= 0)
        assert found == hits


@pytest.mark.large
def test_a_map_of_over_two_billion_entries(on):
    count, taps = 1 << 20, 2050
    rows = on(np.arange(count)[:, None], np.int32)
    answer = query(rows, rows, np.arange(taps)[:, None])
    for k in (0, 2047, 2048, 2049):
        assert on.host(answer[k]).tolist() == [*range(k, count), *[-1] * k]


GOOD = np.array([[0, 0], [0, 1]], np.int32)
POINTS = GOOD.astype(np.float32)
BAD_CALLS = {
    "sources must be sorted": lambda a: query(a(GOOD[::-1]), a(GOOD), GOOD),
    "targets must be sorted": lambda a: query(a(GOOD), a(GOOD[::-1]), GOOD),
    "coordinates must be sorted": lambda a: plait.unique_coordinates(a(GOOD[::-1])),
    "source_batch_dims must start at 0": lambda a: query(
        a(GOOD), a(GOOD), GOOD, a([1, 2]), a([0, 2])
    ),
    "target_batch_dims must end": lambda a: query(a(GOOD), a(GOOD), GOOD, a([0, 2]), a([0, 3])),
    "batch_dims must not decrease": lambda a: plait.voxelize(
        a(POINTS), 1, batch_dims=a([0, 2, 1, 2])
    ),
    "batch_dims must end": lambda a: plait.downsample(a(GOOD), 2, batch_dims=[0, 1]),
    "or neither": lambda a: query(a(GOOD), a(GOOD), GOOD, [0, 2]),
    "number of clouds": lambda a: query(a(GOOD), a(GOOD), GOOD, [0, 2], [0, 1, 2]),
    "same dimensions": lambda a: query(a(GOOD), a(GOOD[:, :1]), GOOD),
    "offsets must have the coordinates' 2": lambda a: query(a(GOOD), a(GOOD), [[1]]),
    "rows have one length": lambda a: query(a(GOOD), a(GOOD), [[1], [1, 2]]),
    "1 to 8 dimensions": lambda a: plait.arg_sort_coordinates(a(np.zeros((2, 9), np.int32))),
    r"shape \[N, D\]": lambda a: plait.arg_sort_coordinates(a(GOOD[0])),
    "within bounds": lambda a: plait.arg_sort_coordinates(a(GOOD), bounds=([0, 0], [0, 0])),
    "low <= high": lambda a: plait.arg_sort_coordinates(a(GOOD), bounds=(1, 0)),
    "must be a pair": lambda a: plait.arg_sort_coordinates(a(GOOD), bounds=5),
    "must fit int64": lambda a: plait.arg_sort_coordinates(a(GOOD), bounds=(0, 2**63)),
    "stride must be at least 1": lambda a: plait.downsample(a(GOOD), 0),
    "voxel_size must be positive and finite, got 0": lambda a: plait.voxelize(a(POINTS), 0),
    "voxel_size .* got -1": lambda a: plait.voxelize(a(POINTS), [1, -1]),
    "voxel_size .* got nan": lambda a: plait.voxelize(a(POINTS), np.nan),
    "each of the 2 axes": lambda a: plait.voxelize(a(POINTS), [1, 1, 1]),
    "cell of point 1.*int32": lambda a: plait.voxelize(a(POINTS), 1e-10),
    "needs max_points": lambda a: plait.voxelize(a(POINTS), 1, reduce="none"),
    "reduce must be one of": lambda a: plait.voxelize(a(POINTS), 1, reduce="median"),
    "max_voxels must be at least 1": lambda a: plait.voxelize(a(POINTS), 1, max_voxels=0),
    "a row for each": lambda a: plait.voxelize(a(POINTS), 1, features=a(POINTS[:1])),
    "layout must be one of": lambda a: plait.kernel_offsets(3, 3, layout="spconv"),
    "offsets must fit int32": lambda a: plait.kernel_offsets(1, 3, dilation=2**31),
}
BAD_TYPES = {
    "coordinates must be int32 or int64, got float32": lambda a: plait.arg_sort_coordinates(
        a(POINTS)
    ),
    "offsets must be int32 or int64": lambda a: query(a(GOOD), a(GOOD), POINTS),
    "must have one type": lambda a: query(a(GOOD), a(GOOD, np.int64), GOOD),
    "index_dtype must be int32": lambda a: query(a(GOOD), a(GOOD), GOOD, index_dtype="int8"),
    "stride must be an integer": lambda a: plait.downsample(a(GOOD), 1.5),
    "voxel_size must be a number": lambda a: plait.voxelize(a(POINTS), "1"),
    "features must be floating": lambda a: plait.voxelize(a(POINTS), 1, features=a(GOOD)),
    "JAX array, got list": lambda a: plait.arg_sort_coordinates(ROWS),
}
TOO_LARGE = {
    "does not fit in the memory": lambda a: query(
        a(GOOD), a(np.zeros((1 << 20, 2), np.int32)), np.zeros((1 << 20, 2), np.int32)
    ),
    "over 2.63 offsets": lambda a: plait.kernel_offsets(8, 1001),
}


@pytest.mark.parametrize("words", BAD_CALLS | BAD_TYPES | TOO_LARGE)
def test_bad_input_is_named_and_the_next_call_works(on, words):
    error = ValueError if words in BAD_CALLS else TypeError if words in BAD_TYPES else MemoryError
    with pytest.raises(error, match=words):
        (BAD_CALLS | BAD_TYPES | TOO_LARGE)[words](on)
    assert on.host(query(on(GOOD), on(GOOD), GOOD)).tolist() == [[0, 1], [1, -1]]
