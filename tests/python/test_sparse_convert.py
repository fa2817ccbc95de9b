"""Conversion: recorded layouts, random formats, other libraries' bug reports, and limits."""

import json
import random as randoms
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sparse_reference import (
    build,
    dense_tensor,
    entries_of,
    layout,
    random_format,
    random_format_of_any_kind,
)

from plait.sparse import LevelFormat, Tensor, TensorFormat
from plait.sparse import NamedFormats as N

RECORDED = json.loads((Path(__file__).parents[1] / "data/named_formats.json").read_text())
DTYPES = ["float16", "float32", "float64", "complex64", "complex128", "int32", "int64"]


def coo(on, shape, entries, index_type=np.int32, dtype=np.float32):
    coordinates = np.array([entry[:-1] for entry in entries], index_type).reshape(-1, len(shape))
    return Tensor.from_coo(on(coordinates), on([entry[-1] for entry in entries], dtype), shape)


def test_recorded_layouts(on):
    matched = 0
    for case in RECORDED["cases"]:
        named = getattr(N, case["format"])
        named = named if case["args"] is None else named(*case["args"])
        assert (named.name, str(named)) == (case["name"], case["printed"])
        assert TensorFormat.parse(case["printed"]) == named
        assert named._native.text() == case["printed"]
        given = RECORDED["inputs"][case["input"]]
        array = np.array(given["dense"], np.float32).reshape(given["shape"])
        expected = build(named, array.shape, entries_of(array))
        if expected is None:
            with pytest.raises(ValueError, match="BatchedCSR"):
                dense_tensor(on, array).convert(named)
            continue
        tensor = dense_tensor(on, array).convert(tensor_format=named)
        assert layout(on, tensor) == expected, case
        assert np.array_equal(on.host(tensor.to_dense()), array)
        if "error" in case or case.get("repeats_coordinates"):
            continue
        pos, crd, val = expected
        assert all(a == b or (a, b) == ([0], []) for a, b in zip(pos, case["pos"], strict=True))
        assert (crd, val, tensor.levels) == (case["crd"], case["val"], case["levels"])
        matched += 1
    assert matched == 241


@pytest.mark.parametrize("seed", range(10))
def test_random_formats(on, seed):
    make_format = random_format if seed < 5 else random_format_of_any_kind
    random, numbers = randoms.Random(seed), np.random.default_rng(seed)
    for _ in range(60 if on.device == "cpu" else 15):
        rank = random.choice([1, 2, 2, 3, 3, 4])
        shape = [random.choice([0] + [1, 2, 3, 4, 5, 9 - rank] * 5) for _ in range(rank)]
        mask = numbers.random(shape[random.random() < 0.4 :]) < random.choice([0, 0.1, 0.4, 0.4, 1])
        array = (numbers.integers(1, 99, shape) * mask).astype(random.choice(DTYPES))
        tensor = dense_tensor(on, array)
        for _ in range(4):
            target = make_format(random, rank)
            story = f"{tensor.tensor_format} to {target}, {shape}"
            assert TensorFormat.parse(str(target)) == target
            assert target._native.text() == str(target)
            expected = build(target, shape, entries_of(array))
            if expected is None:
                with pytest.raises(ValueError, match="equal counts|has too many|lies before"):
                    tensor.convert(target)
                continue
            types = random.choice([None, "int32", "int64"]), random.choice([None, None, *DTYPES])
            tensor = tensor.convert(target, *types)
            assert layout(on, tensor) == expected, story
            levels = range(tensor.num_levels)
            arrays = [tensor.pos(n) for n in levels], [tensor.crd(n) for n in levels], tensor.val
            view = Tensor.from_levels(target, shape, *arrays)
            assert np.array_equal(on.host(view.to_dense()), array), story
            if array.size:
                index = tuple(random.randrange(extent) for extent in shape)
                assert (view.get_value(index) or 0) == array[index], story


def test_copy_none_keeps_a_tensor_that_would_not_change(on):
    csr = coo(on, (2, 3), [(0, 1, 5), (1, 2, 0)]).convert(N.CSR)
    for copy in (None, False):
        assert csr.convert(copy=copy) is csr
        assert csr.convert(N.CSRd(), np.int32, "f4", copy=copy) is csr
        assert csr.convert(N.CSC, copy=copy).tensor_format == N.CSC
        assert csr.convert(index_type="int64", copy=copy).index_type == "int64"
        assert csr.convert(dtype="float64", copy=copy).dtype == "float64"
        assert csr.convert(drop_zeros=True, copy=copy).nse == 1
    for twin in (csr.convert(), csr.convert(N.CSR, copy=True)):
        twin.val[:] = 7
        assert layout(on, csr)[2] == [5, 0]
    with pytest.raises(TypeError, match="dtype"):
        csr.convert(dtype="real", copy=None)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("duplicates", ["sum", "min", "max", "last"])
def test_duplicates_become_one_entry(on, duplicates, dtype):
    if "complex" in dtype and duplicates in ("min", "max"):
        with pytest.raises(TypeError, match=f"must be real .* got {dtype}"):
            Tensor.from_coo(on([[0]]), on([1], dtype), (1,), duplicates=duplicates)
        return
    merge = {"sum": sum, "min": min, "max": max, "last": lambda values: values[-1]}[duplicates]
    random = np.random.default_rng(0)
    for count, side in [(0, 3), (1, 3), (60, 6), (5000, 1), (9000, 90)]:
        places, values = random.integers(side, size=(count, 2)), random.integers(-9, 10, count)
        groups = {}
        for place, value in zip(places.tolist(), values.tolist(), strict=True):
            groups.setdefault(tuple(place), []).append(value)
        tensor = Tensor.from_coo(on(places), on(values, dtype), (side, side), duplicates=duplicates)
        expected = {place: merge(group) for place, group in groups.items()}
        assert layout(on, tensor) == build(N.COO, (side, side), expected)


def test_the_extremes_of_duplicates_are_exact(on):
    def merged(values, duplicates):
        places = on(np.zeros((len(values), 1), np.int32))
        return Tensor.from_coo(places, on(values), (1,), duplicates=duplicates).get_value([0])

    for values in ([2**62, 2**62 + 1], [-(2**63), 2**63 - 1], [-np.inf, 5e-324, np.inf]):
        assert (merged(values, "min"), merged(values, "max")) == (values[0], values[-1])
    for values in ([np.nan, 1], [-np.inf, -np.nan, np.inf]):
        assert np.isnan([merged(values, "min"), merged(values, "max")]).all()
    assert [merged([True, True, False], how) for how in ("min", "max", "last")] == [0, 1, 0]
    with pytest.raises(ValueError, match="duplicates must be .*last.*first"):
        merged([1], "first")


def test_blocks_come_in_order(on):  # pytorch#90910
    tensor = coo(on, (2, 4), [(0, 3, 1), (1, 0, 2)]).convert(N.CSR).convert(N.BSRRight((2, 2)))
    assert layout(on, tensor) == (
        [[], [0, 2], [], []],
        [[], [0, 1], [], []],
        [0, 0, 2, 0, 0, 1, 0, 0],
    )


def test_chained_conversions_keep_the_matrix(on):  # pytorch#95814
    tensor = dense_tensor(on, np.array([[0, 7], [8, 9]]))
    for target in (N.CSR, N.COO, N.CSC, N.COO, N.CSR):
        tensor = tensor.convert(target)
    assert layout(on, tensor) == ([[], [0, 1, 3]], [[], [1, 0, 1]], [7, 8, 9])


def test_batches_may_differ_in_count(on):  # pytorch#104193
    tensor = dense_tensor(on, np.array([[[5, 0]], [[6, 7]]]))
    assert layout(on, tensor.convert(N.BatchedCSR)) == (
        [[], [], [0, 1, 3]],
        [[], [], [0, 0, 1]],
        [5, 6, 7],
    )
    with pytest.raises(ValueError, match="BatchedCSR"):
        tensor.convert(N.CSRd(1))


def test_batched_csr_to_coo(on):  # pytorch#104868
    pos, crd = {2: on([[0, 1], [0, 1]])}, {2: on([[1], [0]])}
    tensor = Tensor.from_levels(N.CSRd(1), (2, 1, 2), pos, crd, on([[3.0], [4.0]]))
    assert layout(on, tensor.convert(N.COOd(3)))[1:] == ([[0, 1], [0, 0], [1, 0]], [3, 4])
    again = tensor.convert(N.CSRd(1))
    assert (again.pos(2).shape, again.crd(2).shape, tensor.val.shape) == ((2, 2), (2, 1), (2,))


def test_zero_matrix_to_diagonals(on):  # scipy#512
    tensor = dense_tensor(on, np.zeros((2, 3))).convert(N.CSR).convert(N.DIAJ)
    assert layout(on, tensor) == ([[0, 0], []], [[], []], [])


def test_duplicates_are_summed(on):  # scipy#20670
    tensor = coo(on, (1, 3), [(0, 2, 1), (0, 0, 5), (0, 2, 3)]).convert(N.CSR)
    assert layout(on, tensor) == ([[], [0, 2]], [[], [0, 2]], [5, 4])


def test_an_extent_must_fit_the_index_type(on):  # cupy#9490
    tensor = coo(on, (1, 3_000_000_000), [(0, 2_999_999_999, 1)], np.int64)
    assert layout(on, tensor.convert(N.CSR))[1] == [[], [2_999_999_999]]
    with pytest.raises(ValueError, match="3000000000, overflows the index type int32"):
        tensor.convert(N.CSR, index_type="int32")


@pytest.mark.large
def test_a_count_must_fit_the_index_type():  # cupy#9490
    ones = dense_tensor(np.asarray, np.ones((46341, 46341), np.float16))
    with pytest.raises(ValueError, match="2147488281, overflows the index type int32"):
        ones.convert(N.CSR, index_type="int32")


def test_shapes_past_64_bits(on):
    top = 2**61
    entries = [(0, top, 5, 1), (top, 0, top, 2), (top, 2**33, 0, 3)]
    tensor = coo(on, (top + 1,) * 3, entries[::-1], np.int64)
    mixed = "[i, j, k] -> (k // 3: compressed, j: compressed, k % 3: dense, i: compressed)"
    for target in (N.CSFd(3), TensorFormat.parse(mixed)):
        converted = tensor.convert(target)
        assert layout(on, converted) == build(target, tensor.shape, {e[:3]: e[3] for e in entries})
        assert layout(on, converted.convert(N.COOd(3))) == layout(on, tensor)
        assert converted.get_value((top, 2**33, 0)) == 3
    with pytest.raises(MemoryError, match="needs"):
        tensor.to_dense()


def test_padding_that_cannot_fit_is_refused(on):
    size = 2**24
    coordinates = np.random.default_rng(0).integers(size, size=(20000, 2))
    tensor = Tensor.from_coo(on(coordinates), on(np.ones(20000, np.float32)), (size, size))
    with pytest.raises(MemoryError, match=r"needs 1\.3 TB"):
        tensor.convert(N.DIAI)
    with pytest.raises(MemoryError):
        coo(on, (1, 2**62), [(0, 2**61, 1)], np.int64).convert(N.DELTA(1))
    assert tensor.convert(N.DCSC).nse == 20000


@pytest.mark.parametrize("dtype", DTYPES[:5])
def test_which_zeros_are_entries(on, dtype):
    tensor = coo(on, (1, 5), [(0, 0, 0), (0, 1, -0.0), (0, 2, np.nan), (0, 3, 1)], dtype=dtype)
    assert layout(on, tensor.convert(N.CSC))[0][1] == [0, 1, 2, 3, 4, 4]
    assert layout(on, tensor.convert(N.CSR, drop_zeros=True))[1][1] == [2, 3]
    blocks = tensor.convert(N.BSRRight((1, 2)))
    assert (blocks.nse, blocks.convert(blocks.tensor_format).nse) == (4, 2)
    dense = tensor.convert(N.DenseMatrixLeft)
    assert layout(on, dense.convert(N.CSR))[1][1] == [2, 3]
    tiled = TensorFormat.parse("[i, j] -> (j // 2: dense, i: dense, j % 2: dense)")
    for target in (N.DenseMatrixRight, tiled):
        assert np.signbit(on.host(dense.convert(target).to_dense()).real[0, :2]).tolist() == [0, 1]


def test_casts(on):
    values = np.array([1e-30, 1 + 2**-11 + 2**-40, -(1 + 2**-11), 65520, -2.7, 2**-25 + 2**-60])
    halves = dense_tensor(on, values).convert(N.SparseVector, dtype="float16", validate=False)
    with np.errstate(over="ignore"):
        assert layout(on, halves)[2] == values.astype(np.float16).tolist()  # an underflow stays
    assert layout(on, dense_tensor(on, values).convert(dtype="int32"))[2] == [
        0,
        1,
        -1,
        65520,
        -2,
        0,
    ]
    long = dense_tensor(on, np.array([2**62 + 1]))
    assert long.convert(N.SparseVector).get_value([0]) == 2**62 + 1
    for bad, dtype in [(2**31, "int32"), (np.nan, "int64"), (2.0**63, "int64"), (1j, "float64")]:
        with pytest.raises(ValueError, match=f"must fit dtype {dtype}"):
            dense_tensor(on, np.array([bad])).convert(dtype=dtype)
    assert (
        dense_tensor(on, np.array([2j])).convert(N.SparseVector, dtype="complex64").get_value([0])
        == 2j
    )


def test_an_unchecked_cast(on):
    dense = dense_tensor(on, np.array([0, 2 + 1j]))
    for tensor in (dense, dense.convert(N.SparseVector)):
        with pytest.raises(ValueError, match="imaginary"):
            tensor.convert(dtype="float32")
        assert tensor.convert(dtype="float32", validate=False).get_value([1]) == 2


def test_numpy_gets_bfloat16_without_an_import():
    pytest.importorskip("ml_dtypes")
    code = (
        "import numpy, plait.sparse;"
        "print(plait.sparse.Tensor.from_package(numpy.ones(1)).convert(dtype='bfloat16').val.dtype)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "bfloat16\n"


def test_bfloat16(device):
    import torch

    values = torch.tensor([1.5, -0.0, 2, 3], dtype=torch.bfloat16, device=device)
    coordinates = torch.tensor([[1, 0], [0, 0], [0, 1], [1, 0]], device=device)
    tensor = Tensor.from_coo(coordinates, values, (2, 2)).convert(N.CSC, drop_zeros=True)
    assert (tensor.val.dtype, tensor.val.tolist()) == (torch.bfloat16, [4.5, 2])
    exact = torch.tensor([2**60 + 2**52 + 1], device=device)  # just above a tie
    rounded = Tensor.from_coo(coordinates[:1], exact, (2, 2)).convert(dtype=torch.bfloat16)
    assert rounded.get_value((1, 0)) == 2**60 + 2**53


def test_slots_outside_the_matrix_are_ignored(on):
    stripes = on([[np.nan, 1, 2], [3, np.nan, np.nan]])
    tensor = Tensor.from_levels(N.DIAJ, (2, 3), {0: on([0, 2])}, {0: on([1, -1])}, stripes)
    assert layout(on, tensor.convert(N.CSR)) == ([[], [0, 1, 3]], [[], [1, 0, 2]], [1, 3, 2])
    assert tensor.get_value((1, 0)) == 3
    ragged = Tensor.from_levels(N.BlockVector(2), (3,), {0: on([0, 1])}, {0: on([1])}, on([4, 5]))
    assert on.host(ragged.to_dense()).tolist() == [0, 0, 4]


def test_repeated_and_unordered_levels(on):
    pos, crd = {0: on([0, 2])}, {0: on([0, 0]), 1: on([1, 1])}
    hybrid = Tensor.from_levels(N.COOd(2, 1), (1, 2, 3), pos, crd, on([0, 2, 5, 1, 4, -5]))
    assert layout(on, hybrid.convert(N.COOd(3)))[1:] == ([[0, 0], [1, 1], [0, 1]], [1, 6])
    assert hybrid.get_value((0, 1, 1)) == 6
    loose = TensorFormat.parse("[i, j] -> (i: dense, j: compressed(unordered))")
    tensor = Tensor.from_levels(loose, (1, 3), {1: on([0, 2])}, {1: on([2, 0])}, on([1, 2]))
    assert layout(on, tensor.convert())[1:] == ([[], [0, 2]], [2, 1])


@pytest.mark.parametrize(("bits", "name"), [(8, "uint8"), (9, "uint16"), (17, "uint32")])
def test_gaps_have_the_narrowest_type(on, bits, name):
    tensor = coo(on, (1, 2**18), [(0, 3, 1), (0, 4 + 2**bits, 2)]).convert(N.DELTA(bits))
    assert next(reversed(tensor.tensor_format.levels.values())) == (LevelFormat.DELTA, bits)
    assert on.host(tensor.crd(1)).dtype == name
    assert layout(on, tensor)[1:] == ([[], [3, 2**bits - 1, 0]], [1, 0, 2])


def test_fillers_bridge_long_gaps(on):
    tensor = coo(on, (1, 30), [(0, 3, 1), (0, 8, 2), (0, 23, 3)]).convert(N.DELTA(2))
    assert layout(on, tensor) == ([[], [0, 7]], [[], [3, 3, 0, 3, 3, 3, 2]], [1, 0, 2, 0, 0, 0, 3])
